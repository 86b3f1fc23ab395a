"""k-means bins. They start from the sum-of-squares bins, which makes them repeatable and is faster than k-means++."""

import warnings

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.statistics import group_moments
from cytodist.specs.summaries import KMeans
from cytodist.summaries.cut_trees import grow
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.types import NearestMean

MAX_ROUNDS = 50


def nearest(points: Floats, centres: Floats) -> Ints:
    """Return the index of each point's nearest centre.

    The nearest centre to x is the c with the largest x.c - |c|^2 / 2. One matrix product gives that value for every
    centre and a whole block of points.
    """
    middle = centres.mean(axis=0)
    unit = np.abs(centres - middle).max() or 1.0
    centres = (centres - middle) / unit
    lifted = np.vstack([centres.T, -0.5 * (centres**2).sum(axis=1)])
    found, block_rows = np.empty(len(points), np.int32), max(16, 2**16 // len(centres))
    block = np.ones((block_rows, points.shape[1] + 1))
    for start in range(0, len(points), block_rows):
        rows = block[: len(points) - start]
        np.divide(points[start : start + block_rows] - middle, unit, out=rows[:, :-1])
        found[start : start + block_rows] = (rows @ lifted).argmax(axis=1)
    return found


def partition(spec: KMeans, pool: PooledEvents) -> tuple[NearestMean, Ints]:
    """Run Lloyd's k-means from the sum-of-squares bins. Return the means, and the bin of each pooled event."""
    from sklearn.cluster import KMeans as Lloyd  # Imported here, because the import takes a second.

    points, weights, _ = pool.events
    _, first_bins = grow(points, weights, spec.bins, by_level=False)
    masses, means, _ = group_moments(points, weights, first_bins, int(first_bins.max()) + 1)
    middle, unit = np.clip(masses @ means / masses.sum(), pool.low, pool.high), (pool.high - pool.low).max() or 1.0
    lloyd = Lloyd(len(means), init=(means - middle) / unit, n_init=1, max_iter=MAX_ROUNDS, copy_x=False)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns of empty bins, which are dropped below.
        lloyd.fit(((points - middle) / unit).astype(np.float32), sample_weight=weights)
    means = lloyd.cluster_centers_.astype(np.float64) * unit + middle
    used, bins = np.unique(nearest(points, means), return_inverse=True)
    return NearestMean(means[used]), bins.astype(np.int32)
