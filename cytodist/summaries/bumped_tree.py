"""Bumping: fit many trees on bootstrap draws with random channel costs, and keep the best."""

import numpy as np

from cytodist.arrays import Ints, sums_by
from cytodist.bundle import Bundle
from cytodist.ground import ground_distances
from cytodist.specs.summaries import BumpedTree
from cytodist.summaries.pool import Pool
from cytodist.summaries.splits import assign
from cytodist.summaries.statistics import group_moments
from cytodist.summaries.tree import regression_tree, unsuited
from cytodist.transport.shared import solve_pairs

__all__ = ["assign", "partition"]


def _error(spec: BumpedTree, pool: Pool, bins: Ints) -> float:
    """Judge a tree on all the pooled events: by its own predictions, or by those of each sample's neighbour."""
    points, weights, _ = pool.cloud
    samples, count = len(pool.outcomes), int(bins.max()) + 1
    table = sums_by(pool.owners * count + bins, weights, samples * count).reshape(samples, count)
    if spec.select == "error":  # What the bins' means leave of a sum of squares that is the same for every tree.
        return -float(((table.T @ pool.outcomes) ** 2 / table.sum(axis=0)[:, None]).sum())
    centres = group_moments(points, weights, bins, count)[1]
    firsts, seconds = np.triu_indices(samples, 1)
    distances = np.full((samples, samples), np.inf)
    masses = table / table.sum(axis=1, keepdims=True)
    solved = solve_pairs(ground_distances(centres, centres, 2), masses, firsts.copy(), seconds.copy())
    distances[firsts, seconds] = distances[seconds, firsts] = np.nan_to_num(solved, nan=0.0)
    return float(((pool.outcomes - pool.outcomes[distances.argmin(axis=1)]) ** 2).sum())


def partition(spec: BumpedTree, pool: Pool) -> tuple[Bundle, Ints]:
    points, weights, keys = pool.cloud
    rng, order = np.random.default_rng(spec.seed), np.argsort(keys, kind="stable")
    shares, d = pool.cloud.shares[order], points.shape[1]
    best: tuple[float, Bundle, Ints] | None = None
    for attempt in range(spec.trees):
        rows, drawn = order, weights[order]
        if attempt or len(order) > spec.count:  # The plain tree competes too.
            counts = rng.multinomial(min(spec.count, max(len(order), 1000)), shares)
            rows, drawn = order[counts > 0], counts[counts > 0].astype(np.float64)
        costs = np.exp(rng.standard_normal(d) * (0.5 if attempt else 0))
        rule = regression_tree(points[rows], drawn, pool.outcomes[pool.owners[rows]], costs, spec.complexity)
        if len(rule["cut"]) > 1:
            bins = assign(rule, points)
            error = _error(spec, pool, bins)
            best = (error, rule, bins) if best is None or error < best[0] else best
    if best is None:
        raise unsuited(spec)
    return best[1:]
