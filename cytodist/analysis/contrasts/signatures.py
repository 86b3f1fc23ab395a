"""The signature of a feature: how all the features would change, if that one alone were the real change.

A marker that rises in one population carries cells from some of its clusters into others, and so changes their
abundances. A population that grows shifts the markers of all the populations that contain it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cytodist.analysis.contrasts.features import Features
from cytodist.analysis.contrasts.populations import LeafTotals, PopulationTree
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.nearest import nearest
from cytodist.numeric.statistics import group_moments

MAX_EVENTS, MIN_SHAPED_EVENTS = 30_000, 300
QUANTILES = (np.arange(50) + 0.5) / 50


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


def _added_up(points: Floats, masses: Floats, leaves: Ints, count: int) -> Side:
    shares, means, _ = group_moments(points, masses, leaves, count)
    return Side(shares, np.nan_to_num(means) * shares[:, None])


class _Cells:
    """Some events of the samples whose weights are positive, sorted by leaf."""

    def __init__(self, tree: PopulationTree, drawn: Sequence[Floats], weights: Floats) -> None:
        samples = np.flatnonzero(weights > 1e-9).tolist()
        step = sum(len(drawn[k]) for k in samples) // MAX_EVENTS + 1
        parts = [drawn[k][::step] for k in samples]
        points, sizes = np.concatenate(parts), list(map(len, parts))
        masses, leaves = np.repeat(weights[samples] / sizes, sizes), nearest(points, tree.centres)
        order = np.argsort(leaves, kind="stable")
        self._points, self._masses = points[order], masses[order] / masses.sum()
        self._rows = np.searchsorted(leaves[order], [tree.starts, tree.ends]).T
        self.totals = _added_up(self._points, self._masses, leaves[order], len(tree.centres))

    def of(self, population: int) -> tuple[Floats, Floats]:
        """Return a population's events and their masses."""
        start, end = self._rows[population]
        return self._points[start:end], self._masses[start:end]


def _quantiles(values: Floats, masses: Floats) -> Floats:
    order = np.argsort(values)
    return np.interp(QUANTILES, masses[order].cumsum() / masses.sum(), values[order])


class Signatures:
    """Works out signatures for one comparison, by undoing a change in the samples that have it.

    `weights` are the samples' weights in the comparison, and `drawn` holds some events of each.
    """

    def __init__(self, features: Features, totals: list[LeafTotals], drawn: Sequence[Floats], weights: Floats) -> None:
        self._features, self._tree = features, features.tree
        self._high, self._low = Side.of(totals, weights), Side.of(totals, -weights)
        self._high_cells, self._low_cells = _Cells(self._tree, drawn, weights), _Cells(self._tree, drawn, -weights)
        self._reach = 1 / float(np.maximum(weights, 0).sum())
        """How much of the whole effect lies between the two sides. That is less than 1 for a trend."""

    def _of_state(self, population: int, channel: int, effect: float) -> Floats:
        """A marker may rise in only part of a population, so each quantile is moved back by its own change.

        A change in all cells is taken to be the same in each, or it could pass for any change of state.
        """
        tree, before = self._tree, self._high_cells.totals
        (points, masses), (others, other_masses) = self._high_cells.of(population), self._low_cells.of(population)
        points = points.copy()
        if not population or min(len(points), len(others)) < MIN_SHAPED_EVENTS:
            points[:, channel] -= effect
        else:
            high, low = _quantiles(points[:, channel], masses), _quantiles(others[:, channel], other_masses)
            points[:, channel] -= np.interp(points[:, channel], high, high - low)
        shares, sums = _added_up(points, masses, nearest(points, tree.centres), len(tree.centres))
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
