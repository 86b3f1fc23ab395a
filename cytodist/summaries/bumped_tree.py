"""Bumping: fit many trees on bootstrap draws with random channel costs, and keep the best."""

import numpy as np

from cytodist.numeric.arrays import Ints, sums_by
from cytodist.numeric.cut_trees import CutTree, assign
from cytodist.numeric.minkowski import ground_distances
from cytodist.numeric.statistics import group_moments
from cytodist.specs.summaries import BumpedTree
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.tree import regression_tree, unsuitable_outcome
from cytodist.transport.shared import solve_pairs
from cytodist.transport.solve import move_on_bins


def _error(spec: BumpedTree, pool: PooledEvents, bins: Ints) -> float:
    """Return a tree's squared error in predicting the outcomes, given the bin of each pooled event. Lower is better.

    If `spec.select` is "error", each event is predicted by its bin's mean outcome. Otherwise each sample is predicted
    by the outcome of its nearest neighbour, under the EMD on these bins.
    """
    points, weights, _ = pool.events
    samples, count = len(pool.outcomes), int(bins.max()) + 1
    table = sums_by(pool.owners * count + bins, weights, samples * count).reshape(samples, count)
    if spec.select == "error":  # The total sum of squares is the same for every tree, so it is left out.
        return -float(((table.T @ pool.outcomes) ** 2 / table.sum(axis=0)[:, None]).sum())
    centres = group_moments(points, weights, bins, count)[1]
    firsts, seconds = np.triu_indices(samples, 1)
    distances = np.full((samples, samples), np.inf)
    masses = table / table.sum(axis=1, keepdims=True)
    solved = solve_pairs(ground_distances(centres, centres, 2), masses, firsts.copy(), seconds.copy())
    for pair in np.flatnonzero(np.isnan(solved)):  # The general solver has further ways to prove a plan optimal.
        solved[pair] = move_on_bins(centres, masses[firsts[pair]], masses[seconds[pair]], 2).distance
    distances[firsts, seconds] = distances[seconds, firsts] = solved
    return float(((pool.outcomes - pool.outcomes[distances.argmin(axis=1)]) ** 2).sum())


def partition(spec: BumpedTree, pool: PooledEvents) -> tuple[CutTree, Ints]:
    """Fit `spec.trees` trees. Return the one with the least error, and the bin of each pooled event."""
    points, weights, keys = pool.events
    # Equal events of one sample are merged, so that the draws depend on neither row order nor sample size.
    _, order, where = np.unique(keys + pool.owners.astype(np.uint64), return_index=True, return_inverse=True)
    masses, d, rng = sums_by(where, weights), points.shape[1], np.random.default_rng(spec.seed)
    best: tuple[float, CutTree, Ints] | None = None
    for attempt in range(spec.trees):
        rows, drawn = order, masses
        # The first attempt is the plain tree: its channel costs are equal, and it uses all the events if they are few.
        if attempt or len(order) > spec.count:
            picks = np.sort(rng.random(min(spec.count, max(len(order), 1000)))) * masses.sum()
            picked, counts = np.unique(np.searchsorted(np.cumsum(masses)[:-1], picks), return_counts=True)
            rows, drawn = order[picked], counts.astype(np.float64)
        costs = np.exp(rng.standard_normal(d) * (0.5 if attempt else 0))
        rule = regression_tree(points[rows], drawn, pool.outcomes[pool.owners[rows]], costs, spec.complexity)
        if len(rule.cut) > 1:
            bins = assign(rule, points)
            error = _error(spec, pool, bins)
            best = (error, rule, bins) if best is None or error < best[0] else best
    if best is None:
        raise unsuitable_outcome(spec)
    return best[1:]
