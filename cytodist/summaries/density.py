"""Gaussian kernel densities, with one bandwidth for each channel across the cohort."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats
from cytodist.numeric.statistics import group_moments
from cytodist.numeric.weighted_events import WeightedEvents, draw
from cytodist.specs.summaries import Density
from cytodist.summaries.events import merged
from cytodist.summaries.pool import PooledEvents


def fit(spec: Density, pool: PooledEvents) -> Bundle:
    """Scott's rule on the spread within samples, with `count` in place of any sample's own event count."""
    points, weights, _ = pool.cloud
    d = points.shape[1]
    if spec.bandwidth != "auto":
        return {"bandwidth": np.full(d, spec.bandwidth, np.float64)}
    _, means, variances = group_moments(points, weights, pool.owners, int(pool.owners[-1]) + 1)
    within, between = np.sqrt(variances.mean(axis=0)), means.std(axis=0)
    spread = np.where(within > 1e-90, within, np.where(between > 1e-90, between, 1.0))
    return {"bandwidth": np.minimum(spread * spec.count ** (-1 / (d + 4)), 1e100)}


def summarise(spec: Density, model: Bundle, cloud: WeightedEvents) -> Bundle:
    cloud = draw(cloud, spec.count, spec.seed)
    return merged(cloud.points, weights=cloud.weights)


def log_density(summary: Bundle, bandwidth: Floats, where: Floats) -> Floats:
    """Return the log of a density at some points. One matrix product gives all the exponents of a block."""
    middle = summary["weights"] @ summary["points"]
    kernels, points = (summary["points"] - middle) / bandwidth, (where - middle) / bandwidth
    lifted = np.vstack([kernels.T, np.log(summary["weights"]) - 0.5 * (kernels**2).sum(axis=1)])
    rows = np.column_stack([points, np.ones(len(points))])
    logs, step = np.empty(len(points)), max(8, 2**16 // len(kernels))
    for start in range(0, len(points), step):
        exponents = rows[start : start + step] @ lifted
        largest = exponents.max(axis=1)
        exponents -= largest[:, None]
        np.maximum(exponents, -700, out=exponents)  # Results that underflow take a slow path.
        logs[start : start + step] = largest + np.log(np.exp(exponents, out=exponents).sum(axis=1))
    scale = float(np.log(bandwidth * np.sqrt(2 * np.pi)).sum())
    return np.asarray(logs - 0.5 * (points**2).sum(axis=1) - scale)


def log_overlap(first: Bundle, second: Bundle, bandwidth: Floats) -> float:
    """Return the log of the integral of two densities' product, which is a density of wider kernels."""
    logs = log_density(first, bandwidth * np.sqrt(2), second["points"])
    return float(logs.max() + np.log(second["weights"] @ np.exp(logs - logs.max())))


def sampled(spec: Density, summary: Bundle, bandwidth: Floats) -> Floats:
    """Return seeded draws from a density, spread evenly over its kernels."""
    reach = np.cumsum(summary["weights"])
    kernels = np.searchsorted(reach, (np.arange(spec.draws) + 0.4142) / spec.draws * reach[-1])
    noise = np.random.default_rng(spec.seed).standard_normal((spec.draws, len(bandwidth)))
    return np.asarray(summary["points"][kernels] + noise * bandwidth)
