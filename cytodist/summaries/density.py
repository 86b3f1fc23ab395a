"""Gaussian kernel densities, with one bandwidth for each channel across the cohort."""

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.statistics import group_moments
from cytodist.numeric.weighted_events import STEP_OFFSET
from cytodist.specs.summaries import Density
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.types import Bandwidths, PointSet


def fit_bandwidths(spec: Density, pool: PooledEvents) -> Bandwidths:
    """Return the spec's bandwidths or, for "auto", apply Scott's rule to the spread within samples.

    The rule takes `spec.count` as the number of events, so all samples get the same bandwidths.
    """
    points, weights, _ = pool.events
    d = points.shape[1]
    if spec.bandwidth != "auto":
        return Bandwidths(np.full(d, spec.bandwidth, np.float64))
    _, means, variances = group_moments(points, weights, pool.owners, int(pool.owners[-1]) + 1)
    within, between = np.sqrt(variances.mean(axis=0)), means.std(axis=0)
    spread = np.where(within > 1e-90, within, np.where(between > 1e-90, between, 1.0))
    return Bandwidths(np.minimum(spread * spec.count ** (-1 / (d + 4)), 1e100))


def log_density(density: PointSet, bandwidth: Floats, where: Floats) -> Floats:
    """Return the log of a density at each point of `where`.

    The points are taken in blocks. One matrix product gives the exponent of every kernel at every point of a block.
    """
    middle = density.weights @ density.points
    kernels, points = (density.points - middle) / bandwidth, (where - middle) / bandwidth
    lifted = np.vstack([kernels.T, np.log(density.weights) - 0.5 * (kernels**2).sum(axis=1)])
    rows = np.column_stack([points, np.ones(len(points))])
    logs, block_rows = np.empty(len(points)), max(8, 2**16 // len(kernels))
    for start in range(0, len(points), block_rows):
        exponents = rows[start : start + block_rows] @ lifted
        largest = exponents.max(axis=1)
        exponents -= largest[:, None]
        np.maximum(exponents, -700, out=exponents)  # An exponential that underflows is slow.
        logs[start : start + block_rows] = largest + np.log(np.exp(exponents, out=exponents).sum(axis=1))
    scale = float(np.log(bandwidth * np.sqrt(2 * np.pi)).sum())
    return np.asarray(logs - 0.5 * (points**2).sum(axis=1) - scale)


def log_overlap(first: PointSet, second: PointSet, bandwidth: Floats) -> float:
    """Return the log of the integral of the product of two densities.

    The integral equals the first density, with kernels sqrt(2) times as wide, averaged over the second one's points.
    """
    logs = log_density(first, bandwidth * np.sqrt(2), second.points)
    return float(logs.max() + np.log(second.weights @ np.exp(logs - logs.max())))


def sampled(spec: Density, density: PointSet, bandwidth: Floats) -> Floats:
    """Return seeded draws from a density, spread evenly over its kernels."""
    cumulative = np.cumsum(density.weights)
    kernels = np.searchsorted(cumulative, (np.arange(spec.draws) + STEP_OFFSET) / spec.draws * cumulative[-1])
    noise = np.random.default_rng(spec.seed).standard_normal((spec.draws, len(bandwidth)))
    return np.asarray(density.points[kernels] + noise * bandwidth)
