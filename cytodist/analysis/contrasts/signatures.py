"""The signature of a feature: how all the features would change, if that one alone were the real change.

A marker that rises in one population carries cells from some of its clusters into others, and so changes their
abundances. A population that grows shifts the markers of all the populations that contain it.
"""

from typing import NamedTuple, Self

import numpy as np

from cytodist.analysis.contrasts.features import Features
from cytodist.analysis.contrasts.populations import LeafTotals
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.nearest import nearest
from cytodist.numeric.statistics import group_moments

MAX_EVENTS = 30_000


class Side(NamedTuple):
    """The average of the samples on one side of a comparison, by leaf."""

    shares: Floats
    sums: Floats

    @classmethod
    def of(cls, totals: list[LeafTotals], weights: Floats) -> Self:
        """Average the samples whose weights are positive."""
        weights = np.maximum(weights, 0) / np.maximum(weights, 0).sum()
        shares, sums = np.array([own.shares for own in totals]), np.array([own.sums for own in totals])
        return cls(weights @ shares, np.tensordot(weights, sums, 1))


class Signatures:
    """Works out signatures for one comparison, by undoing a change in the samples that have it.

    `weights` are the samples' weights in the comparison, and `drawn` holds some events of each.
    """

    def __init__(self, features: Features, totals: list[LeafTotals], drawn: list[Floats], weights: Floats) -> None:
        self._features, self._tree = features, features.tree
        self._high, self._low = Side.of(totals, weights), Side.of(totals, -weights)
        self._reach = 1 / float(np.maximum(weights, 0).sum())
        """How much of the whole effect lies between the two sides. That is less than 1 for a trend."""
        samples = np.flatnonzero(weights > 1e-9)
        step = sum(len(drawn[k]) for k in samples) // MAX_EVENTS + 1
        parts = [drawn[k][::step] for k in samples]
        points = np.concatenate(parts)
        masses = np.repeat(weights[samples] / list(map(len, parts)), list(map(len, parts)))
        leaves = nearest(points, self._tree.centres)
        order = np.argsort(leaves, kind="stable")
        self._points, self._masses, self._leaves = points[order], masses[order] / masses.sum(), leaves[order]
        self._drawn = self._added_up(self._points, self._masses, self._leaves)

    def _added_up(self, points: Floats, masses: Floats, leaves: Ints) -> Side:
        shares, means, _ = group_moments(points, masses, leaves, len(self._tree.centres))
        return Side(shares, np.nan_to_num(means) * shares[:, None])

    def _of_state(self, population: int, channel: int, effect: float) -> Floats:
        tree, before = self._tree, self._drawn
        own = slice(tree.starts[population], tree.ends[population])
        rows = slice(*np.searchsorted(self._leaves, [own.start, own.stop]))
        points = self._points[rows].copy()
        points[:, channel] -= effect
        shares, sums = self._added_up(points, self._masses[rows], nearest(points, tree.centres))
        is_outside = 1 - tree.membership[population]
        after = Side(shares + before.shares * is_outside, sums + before.sums * is_outside[:, None])
        return self._features.values(*before) - self._features.values(*after)

    def _of_abundance(self, population: int, effect: float) -> Floats:
        features, side, is_inside = (
            self._features,
            self._high if effect > 0 else self._low,
            self._tree.membership[population],
        )
        share = float(np.clip(side.shares @ is_inside, 1e-12, 1 - 1e-12))
        smaller = features.moved_share(population, share, -abs(effect))
        factors = np.where(is_inside, max(smaller / share, 1e-3), (1 - smaller) / (1 - share))
        shrunk = features.values(side.shares * factors, side.sums * factors[:, None])
        return np.asarray(np.sign(effect) * (features.values(*side) - shrunk))

    def of(self, feature: int, effect: float) -> Floats:
        population, channel = self._features.populations[feature], self._features.channels[feature]
        if self._features.is_abundance[feature]:
            return self._of_abundance(population, effect * self._reach) / self._reach
        return self._of_state(population, channel, effect * self._reach) / self._reach
