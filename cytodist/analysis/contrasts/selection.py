"""Report each change once, and control the false discovery rate over what is reported.

One change makes many features significant. The feature whose signature explains the most of all the effects is
reported, and the features that it explains are dropped. That is repeated on what is left. The feature that shows a
change most clearly does not always describe it best, so a finding is as strong as the strongest that it explains.

Benjamini and Hochberg's procedure grows more lenient with each discovery, so the dropped features would let false ones
in. Here only the reported ones count as discoveries, as in the focused procedure of Katsevich, Sabatti and Bogomolov.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from cytodist.analysis.contrasts.features import Features
from cytodist.analysis.contrasts.model import Tests
from cytodist.analysis.contrasts.signatures import Signatures
from cytodist.numeric.arrays import Floats, Ints

STATE_CANDIDATES, MIN_CANDIDATES_OF_A_CHANNEL = 240, 12
"""Only the strongest features of each channel are tried, since each one's signature takes a pass over the events."""
SIGNATURE_ERROR = 0.2
"""A signature is not expected to come closer than this share of an effect."""
MIN_UNEXPLAINED = 0.5
MOST_CELLS = 0.75
STAND_IN_P, STAND_IN_SHARE = 0.05, 0.03
"""A marker in all cells, or the abundance of a population with at least this share, may be reported in place of the
significant features that it explains, if its own p-value is below this."""
SIMPLER_BONUS = 1.1
"""To be chosen over a change in all cells, a change in one population must explain this many times as much."""


class Selected(NamedTuple):
    comparison: int
    feature: int
    q_value: float


class _Pursuit:
    """Chooses the features to report for one comparison. `scores` are the p-values divided by their weights."""

    def __init__(self, features: Features, tests: Tests, scores: Floats, signatures: Callable[[], Signatures]) -> None:
        self._features, self._tests, self._scores = features, tests, scores
        made_once = cache(signatures)
        self._signature = cache(lambda feature: made_once().of(feature, self._size(feature)))
        is_broad = ~features.is_state & (features.shares[features.populations] >= STAND_IN_SHARE)
        self._stand_ins = np.flatnonzero(is_broad & (tests.p_values(tests.effects) <= STAND_IN_P))

    def _size(self, feature: int) -> float:
        """Return the size of the change for a feature's signature, which is usually its effect.

        For a marker in all cells it is the median effect within populations, which the donors' mixes do not blur.
        """
        features, (effects, errors, _) = self._features, self._tests
        states = features.is_state & (features.channels == features.channels[feature]) & np.isfinite(errors)
        if features.is_marker[feature] and states.any():
            usual = np.quantile(effects[states], 0.5, weights=errors[states] ** -2.0, method="inverted_cdf")
            if usual / effects[feature] > MIN_UNEXPLAINED:
                return float(usual)
        return float(effects[feature])

    def _candidates(self, threshold: float) -> Ints:
        features, order = self._features, np.argsort(self._scores, kind="stable")
        order = order[self._scores[order] <= threshold]
        channels = np.unique(features.channels[order])
        each = max(MIN_CANDIDATES_OF_A_CHANNEL, STATE_CANDIDATES // max(len(channels), 1))
        states = [order[features.is_state[order] & (features.channels[order] == c)][:each] for c in channels]
        return np.concatenate([order[~features.is_state[order]], *states])

    def _best(self, tried: Ints, left: Ints, residuals: Floats) -> tuple[int, Floats, Ints]:
        """Return the tried feature that explains most, its signature, and the features in `left` that it explains."""
        effects, errors, _ = self._tests
        scales = np.hypot(errors, SIGNATURE_ERROR * effects)
        signatures = np.array([self._signature(k) * residuals[k] / effects[k] for k in tried.tolist()])
        misfits = np.log1p(((residuals - signatures) / scales) ** 2 / 4).sum(axis=1)
        gains = np.log1p((residuals / scales) ** 2 / 4).sum() - misfits
        gains *= np.where(self._features.is_marker[tried] & (gains > 0), SIMPLER_BONUS, 1)
        unexplained = (residuals[left] - signatures[:, left]) / effects[left]
        is_explained = (np.abs(unexplained) <= MIN_UNEXPLAINED) | (tried[:, None] == left)
        best = int(np.where(is_explained.any(axis=1), gains, -np.inf).argmax())
        return int(tried[best]), signatures[best], left[is_explained[best]]

    def chosen(self, threshold: float, weights: Floats) -> dict[int, float]:
        """Return the features to report, each with its score."""
        effects, stand_ins = self._tests.effects, self._stand_ins
        left, residuals = self._candidates(threshold), effects.copy()
        chosen: dict[int, float] = {}
        while len(left):
            best, signature, explained = self._best(np.union1d(left, stand_ins), left, residuals)
            chosen[best] = float(self._scores[explained].min())
            residuals -= signature
            left = np.setdiff1d(left, explained)
            is_significant = self._tests.p_values(residuals)[left] <= threshold * weights[left]
            left = left[is_significant & (residuals[left] / effects[left] > MIN_UNEXPLAINED)]
            stand_ins = stand_ins[(stand_ins != best) & (residuals[stand_ins] * effects[stand_ins] > 0)]
        return self._merged(chosen)

    def _merged(self, chosen: dict[int, float]) -> dict[int, float]:
        """If a marker goes the same way in populations that together hold most cells, report it once, for all cells."""
        features, effects = self._features, self._tests.effects
        for marker in self._stand_ins[features.is_marker[self._stand_ins]].tolist():
            is_alike = (features.channels == features.channels[marker]) & (effects * effects[marker] > 0)
            states = [k for k in chosen if is_alike[k] and features.is_state[k]]
            covered = features.tree.membership[features.populations[states]].any(axis=0)
            if len(states) > 1 and features.tree.shares @ covered >= MOST_CELLS:
                chosen[marker] = min(chosen.pop(k, np.inf) for k in (marker, *states))
        return chosen


def select(
    features: Features, tests: Tests, fdr: float, signatures: Sequence[Callable[[], Signatures]]
) -> list[Selected]:
    """Return the findings, strongest first. `signatures` has a function for each comparison."""
    weights = features.weights / len(tests.effects)
    scores = tests.p_values(tests.effects) / weights
    of_comparisons = (Tests(effects, errors, tests.freedom) for effects, errors in zip(*tests[:2], strict=True))
    pursuits = list(map(partial(_Pursuit, features), of_comparisons, scores, signatures))
    ordered = np.sort(scores, axis=None)
    discoveries = int(np.max(np.flatnonzero(ordered <= fdr * np.arange(1, ordered.size + 1)), initial=-1)) + 1
    found: list[tuple[float, int, int]] = []
    while discoveries:
        chosen = enumerate(pursuit.chosen(fdr * discoveries, weights) for pursuit in pursuits)
        found = sorted((score, comparison, k) for comparison, own in chosen for k, score in own.items())
        if len(found) >= discoveries:
            break
        discoveries = len(found)
    rates = np.array([score for score, *_ in found]) / np.arange(1, len(found) + 1)
    q_values = np.minimum.accumulate(rates[::-1])[::-1].tolist()
    return [Selected(comparison, k, q) for (_, comparison, k), q in zip(found, q_values, strict=True)]
