"""A tree of populations: many small clusters as its leaves, joined step by step up to all cells."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats, Ints, Mask
from cytodist.numeric.clusters import first_centres, improved_centres
from cytodist.numeric.nearest import nearest
from cytodist.numeric.statistics import group_moments
from cytodist.numeric.weighted_events import WeightedEvents

MAX_LEAVES, EVENTS_PER_LEAF, MIN_LEAF_EVENTS = 112, 150, 15
ROUGH_EVENTS = 30_000
OUTLYING_SHARE, OUTLYING_LEAVES = 0.01, 16
"""The events that are furthest from their centres get leaves of their own, so that a rare population is not lost."""
ONE_MARKER_DISCOUNT = 0.75
"""In joining clusters, the marker that differs most counts this much less. Cells that differ in only one marker are
then joined early, as states of one population."""
MAIN_POPULATIONS = 10


class PopulationTree(Struct, dict=True):
    """Population 0 holds all cells, and each population comes before its children. It is a range of the leaves."""

    centres: Floats
    variances: Floats
    shares: Floats
    """These three describe the leaves in the pooled events."""
    starts: Ints
    ends: Ints
    parents: Ints
    is_main: Mask
    """Which populations are the main lineages. Each cell is in exactly one of them."""

    @cached_property
    def membership(self) -> Floats:
        """A row for each population, which is 1 in the columns of its leaves."""
        leaves = np.arange(len(self.centres))
        return np.asarray((self.starts[:, None] <= leaves) & (leaves < self.ends[:, None]), np.float64)

    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Return each population's share, and its mean and variance in each channel."""
        masses, middle = self.membership * self.shares, self.shares @ self.centres
        shares = masses.sum(axis=1)
        means = masses @ (self.centres - middle) / shares[:, None]
        squares = masses @ (self.variances + (self.centres - middle) ** 2) / shares[:, None]
        return shares, means + middle, np.maximum(squares - means**2, 0)


class LeafTotals(Struct):
    """One sample's events, added up by leaf."""

    shares: Floats
    sums: Floats
    """Each leaf's share times its mean in each channel."""
    events: float


def totals_of(events: WeightedEvents, leaves: Ints, count: int) -> LeafTotals:
    shares, means, _ = group_moments(events.points, events.shares, leaves, count)
    return LeafTotals(shares, np.nan_to_num(means) * shares[:, None], events.effective_events)


def medians_of(events: WeightedEvents, leaves: Ints, tree: PopulationTree, populations: Ints) -> Floats:
    """Return a row of medians for each of the populations, or of NaN if the sample has no such cells."""
    order = np.argsort(leaves, kind="stable")
    by_channel, weights = np.ascontiguousarray(events.points.take(order, axis=0).T), events.weights[order]
    bounds = np.searchsorted(leaves[order], [tree.starts[populations], tree.ends[populations]])
    medians, is_weighted = np.full((len(populations), len(by_channel)), np.nan), np.ptp(weights) > 0
    for row, (start, end) in zip(medians, bounds.T, strict=True):
        values, middle = by_channel[:, start:end], (end - start - 1) // 2
        if is_weighted and start < end:
            row[:] = np.quantile(values, 0.5, axis=1, weights=weights[start:end], method="inverted_cdf")
        elif start < end:
            parted = np.partition(values, middle, axis=1)
            row[:] = (parted[:, middle] + parted[:, (end - start) // 2 :].min(axis=1)) / 2
    return medians


def _leaf_centres(points: Floats) -> Floats:
    count = max(2, min(MAX_LEAVES, len(points) // EVENTS_PER_LEAF, 8 * points.shape[1] ** 2))
    some = np.ascontiguousarray(points[:: len(points) // ROUGH_EVENTS + 1])
    centres = improved_centres(some, first_centres(some, count), 4)
    offsets = points - centres[nearest(points, centres)]
    outlying = np.argsort(-np.einsum("ij,ij->i", offsets, offsets))[: int(OUTLYING_SHARE * len(points))]
    if extra := min(OUTLYING_LEAVES, len(outlying) // MIN_LEAF_EVENTS):
        far = points[outlying]
        centres = np.vstack([centres, improved_centres(far, first_centres(far, extra), 3)])
    return improved_centres(points, centres, 2, MIN_LEAF_EVENTS)


def _joins(centres: Floats, shares: Floats) -> list[tuple[int, int]]:
    """Join the clusters two at a time, in the manner of Ward. Each join makes a cluster with the next number."""
    centres, shares, numbers, joins = centres.copy(), shares.copy(), list(range(len(centres))), []

    def costs_from(k: int) -> Floats:
        squares = (centres - centres[k]) ** 2
        costs = (squares.sum(axis=1) - ONE_MARKER_DISCOUNT * squares.max(axis=1)) * shares / (shares + shares[k])
        return np.where((shares > 0) & (np.arange(len(shares)) != k), costs * shares[k], np.inf)

    costs = np.array(list(map(costs_from, numbers)))
    for number in range(len(centres), 2 * len(centres) - 1):
        a, b = divmod(int(costs.argmin()), len(centres))
        joins.append((numbers[a], numbers[b]))
        centres[a] += (centres[b] - centres[a]) * shares[b] / (shares[a] + shares[b])
        shares[a], shares[b], numbers[a] = shares[a] + shares[b], 0, number
        costs[b] = costs[:, b] = np.inf
        costs[a] = costs[:, a] = costs_from(a)
    return joins


def fit_tree(points: Floats) -> PopulationTree:
    """Find the populations in the pooled events."""
    centres = _leaf_centres(points)
    counts, centres, variances = group_moments(points, np.ones(len(points)), nearest(points, centres), len(centres))
    shares, centres, variances = (own[counts > 0] for own in (counts / len(points), centres, variances))
    joins, leaves = _joins(centres, shares), len(centres)
    leaf_order: list[int] = []
    rows: list[list[int]] = []  # Each population's start, end, parent and whether it is a main one.
    first_above_main = 2 * leaves - min(MAIN_POPULATIONS, leaves)

    def visit(cluster: int, parent: int, is_inside_main: bool) -> None:
        row, own = [len(leaf_order), 0, parent, cluster < first_above_main and not is_inside_main], len(rows)
        rows.append(row)
        if cluster < leaves:
            leaf_order.append(cluster)
        for child in joins[cluster - leaves] if cluster >= leaves else ():
            visit(child, own, cluster < first_above_main)
        row[1] = len(leaf_order)

    visit(2 * leaves - 2, -1, False)
    starts, ends, parents, is_main = np.array(rows).T.copy()
    return PopulationTree(
        centres[leaf_order], variances[leaf_order], shares[leaf_order], starts, ends, parents, is_main > 0
    )
