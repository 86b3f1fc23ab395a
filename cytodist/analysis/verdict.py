"""What a sample's nearest neighbours say: is it like the library, and what would its metadata be?"""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cytodist.analysis.drift import Drift
from cytodist.analysis.library import Library
from cytodist.bundle import Bundle
from cytodist.metadata import as_numbers, as_text, repeated_subject_warnings
from cytodist.numeric.arrays import Floats
from cytodist.text.messages import Notice

FEW_MEMBERS = 5


def _fence(values: Floats) -> float:
    """Tukey's far fence, and at least 1.5 times the median. One odd member does not move it."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return float(max(high + 3 * (high - low), 1.5 * middle))


class OutlierLimits:
    """How far the library's own members are from each other, from its bins, and in each channel."""

    def __init__(self, library: Library) -> None:
        self.channels, self.drift = library.frozen.channels, Drift(library)
        self.nearest = library.nearest_distinct[np.isfinite(library.nearest_distinct)]
        self.distance_limit = _fence(self.nearest) if len(self.nearest) else np.nan
        self.usual_events = float(np.median([summary["counts"][0] for summary in library.summaries]))
        outside = [summary["outside"][-1] for summary in library.summaries if "outside" in summary]
        self.outside_limit = _fence(np.array(outside)) + 0.01 if outside else np.nan

    def strays(self, summary: Bundle) -> str | None:
        """Describe a sample's events far outside the frozen bins, if it has more than counting noise explains."""
        if "outside" not in summary or summary["outside"][-1] <= self.outside_limit + 3 / summary["counts"][0]:
            return None
        worst = self.channels[int(summary["outside"][:-1].argmax())]
        return f"{summary['outside'][-1]:.1%} of its events lie far outside the library's bins, most in {worst}"

    def _extra_noise(self, summary: Bundle) -> float:
        """Return the part of a sample's noise floor that comes from having fewer events than the usual member.

        It takes the variance to fall with the count, which is the fastest that it can, and so errs on the high side.
        """
        floor, shortfall = summary["noise_floor"][0], 1 - summary["counts"][0] / self.usual_events
        return float(floor * np.sqrt(shortfall)) if shortfall > 0 and np.isfinite(floor) else 0.0

    def judge(self, summary: Bundle, distance: float) -> dict[str, Any]:
        """Judge a sample whose nearest member is that far away. Its counting noise adds to a distance in squares."""
        noise, drift = self._extra_noise(summary), self.drift.of(summary)
        limit, usual = float(np.hypot(self.distance_limit, noise)), np.hypot(self.nearest, noise)
        is_far = distance > limit or np.isinf(distance)
        far = f"its nearest member is {distance:.3g} away, past the limit of {limit:.3g}" if is_far else None
        reasons = [reason for reason in (far, self.drift.reason(drift), self.strays(summary)) if reason]
        return {
            "unlike_any": bool(reasons),
            "reasons": reasons,
            "distance_limit": limit,
            "percentile": 100 * float((usual < distance).mean()) if len(usual) else None,
            "outside_share": summary["outside"][-1] if "outside" in summary else None,
            "drift": drift,
        }


_YARDSTICKS: WeakKeyDictionary[Library, OutlierLimits] = WeakKeyDictionary()


def yardstick_of(library: Library) -> OutlierLimits:
    """Return a library's yardstick, which is worked out once."""
    if library not in _YARDSTICKS:
        _YARDSTICKS[library] = OutlierLimits(library)
    return _YARDSTICKS[library]


def library_warnings(library: Library) -> list[Notice]:
    """Warn of what makes a library's limits less trustworthy."""
    warnings = [] if library.subject else repeated_subject_warnings(library.members)
    if library.subjects.max() + 1 < FEW_MEMBERS:
        message = f"With fewer than {FEW_MEMBERS} distinct members, the limit for 'unlike any' is a rough one."
        warnings.append(Notice(code="few_members", message=message))
    return warnings


def predict(values: Sequence[object]) -> dict[str, Any]:
    """Predict from the neighbours' values, nearest first: their mean, or the commonest, with ties to the nearest."""
    known = [value for value in values if value is not None]
    numbers = as_numbers(known)
    if numbers is not None:
        return {"prediction": float(numbers.mean()) if known else None}
    votes = Counter(map(as_text, known))
    winner = votes.most_common(1)[0][0]
    return {"prediction": next(value for value in known if as_text(value) == winner), "votes": dict(votes)}
