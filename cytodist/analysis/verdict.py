"""Judge from a sample's nearest neighbours whether it is like the library, and predict its metadata."""

from collections import Counter
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from cytodist.analysis.drift import DriftLimits
from cytodist.analysis.library import Library
from cytodist.metadata import as_numbers, as_text, repeated_subject_warnings
from cytodist.numeric.arrays import Floats
from cytodist.results.references import Prediction, Verdict
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.summaries.types import Histogram
from cytodist.text.messages import Notice

FEW_MEMBERS = 5


def _fence(values: Floats) -> float:
    """Return an upper limit for ordinary values, which one outlier among them does not move.

    The limit is Tukey's far fence (the third quartile plus three interquartile ranges), or 1.5 times the median if that
    is more.
    """
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return float(max(high + 3 * (high - low), 1.5 * middle))


def _outside_shares(sample: SummarisedSample) -> Floats | None:
    return sample.summary.outside_shares if isinstance(sample.summary, Histogram) else None


class OutlierLimits:
    """How far a sample may be from a library, learnt from how far its members are from each other."""

    def __init__(self, library: Library) -> None:
        self._channels = library.frozen.channels
        self._nearest = library.nearest_distinct[np.isfinite(library.nearest_distinct)]
        self._usual_events = float(np.median([member.report.events for member in library.summarised]))
        outside = [shares[-1] for shares in map(_outside_shares, library.summarised) if shares is not None]
        self._max_outside_share = _fence(np.array(outside)) + 0.01 if outside else np.nan
        self.max_distance = _fence(self._nearest) if len(self._nearest) else np.nan
        self.drift = DriftLimits.of(library)

    def outside_reason(self, sample: SummarisedSample) -> str | None:
        """Return a reason to flag a sample if too many of its events lie far outside the frozen bins, or else None.

        The limit comes from the members' own shares of such events, with a margin for counting noise.
        """
        shares, events = _outside_shares(sample), sample.report.events
        margin = 3 * np.sqrt(max(self._max_outside_share * events, 1)) / events
        if shares is None or shares[-1] <= self._max_outside_share + margin:
            return None
        worst = self._channels[int(shares[:-1].argmax())]
        return f"{shares[-1]:.1%} of its events lie far outside the library's bins, most in {worst}"

    def _extra_noise(self, sample: SummarisedSample) -> float:
        """Return the part of a sample's noise floor that comes from having fewer events than the median member.

        The noise's variance is taken to be inversely proportional to the event count. The true variance cannot fall
        faster than that, so the estimate errs on the high side.
        """
        floor, shortfall = sample.noise_floor, 1 - sample.report.events / self._usual_events
        return float(floor * np.sqrt(shortfall)) if shortfall > 0 and np.isfinite(floor) else 0.0

    def judge(self, sample: SummarisedSample, distance: float) -> Verdict:
        """Decide whether a sample is unlike any member. `distance` is its distance to the nearest member."""
        noise, outside = self._extra_noise(sample), _outside_shares(sample)
        limit, usual = float(np.hypot(self.max_distance, noise)), np.hypot(self._nearest, noise)  # Variances add up.
        drift = self.drift.drift_of(sample.levels) if self.drift and sample.levels else None
        is_far = distance > limit or np.isinf(distance)
        reasons = [
            f"its nearest member is {distance:.3g} away, past the limit of {limit:.3g}" if is_far else None,
            self.drift.reason(drift) if self.drift and drift else None,
            self.outside_reason(sample),
        ]
        return Verdict(
            unlike_any=any(reasons),
            reasons=[reason for reason in reasons if reason],
            distance_limit=limit,
            percentile=100 * (np.count_nonzero(usual < distance) / len(usual)) if len(usual) else None,
            outside_share=None if outside is None else outside[-1],
            drift=drift,
        )


_LIMITS: WeakKeyDictionary[Library, OutlierLimits] = WeakKeyDictionary()


def outlier_limits(library: Library) -> OutlierLimits:
    """Return a library's limits, which are worked out only once."""
    if library not in _LIMITS:
        _LIMITS[library] = OutlierLimits(library)
    return _LIMITS[library]


def library_warnings(library: Library) -> list[Notice]:
    """Warn if a library's limits are less reliable: it has few distinct members, or donors seem to repeat."""
    warnings = [] if library.subject else repeated_subject_warnings(library.members)
    if library.subjects.max() + 1 < FEW_MEMBERS:
        message = f"With fewer than {FEW_MEMBERS} distinct members, the limit for 'unlike any' is a rough one."
        warnings.append(Notice(code="few_members", message=message))
    return warnings


def predict(values: Sequence[object]) -> Prediction:
    """Predict a sample's metadata value from its neighbours' values, which are given nearest first.

    For numbers, the prediction is their mean. Otherwise it is the commonest value, and a tie goes to the value of the
    nearest neighbour.
    """
    known = [value for value in values if value is not None]
    numbers = as_numbers(known)
    if numbers is not None:
        return Prediction(prediction=float(numbers.mean()) if known else None)
    votes = Counter(map(as_text, known))
    winner = votes.most_common(1)[0][0]
    return Prediction(prediction=next(value for value in known if as_text(value) == winner), votes=dict(votes))
