"""k-means bins. They start from the sum-of-squares bins, which makes them repeatable and is faster than k-means++."""

import warnings

import numpy as np

from cytodist.numeric.arrays import Ints
from cytodist.numeric.cut_trees import grow
from cytodist.numeric.nearest import nearest
from cytodist.numeric.statistics import group_moments
from cytodist.specs.summaries import KMeans
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.types import NearestMean

MAX_ROUNDS = 50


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
