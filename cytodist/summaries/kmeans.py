"""k-means bins. Starting from the sum-of-squares bins makes them repeatable, and saves k-means++."""

import warnings

import numpy as np
from sklearn.cluster import KMeans as Lloyd

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.statistics import group_moments
from cytodist.specs.summaries import KMeans
from cytodist.summaries.binning import nearest
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.splits import grow

MAX_ROUNDS = 50


def partition(spec: KMeans, pool: PooledEvents) -> tuple[Bundle, Ints]:
    points, weights, _ = pool.cloud
    _, start = grow(points, weights, spec.bins, by_level=False)
    mass, means, _ = group_moments(points, weights, start, int(start.max()) + 1)
    middle, unit = np.clip(mass @ means / mass.sum(), pool.low, pool.high), (pool.high - pool.low).max() or 1.0
    lloyd = Lloyd(len(means), init=(means - middle) / unit, n_init=1, max_iter=MAX_ROUNDS, copy_x=False)
    with warnings.catch_warnings(action="ignore"):  # It warns of bins that end up empty, which are dropped below.
        lloyd.fit(((points - middle) / unit).astype(np.float32), sample_weight=weights)
    means = lloyd.cluster_centers_.astype(np.float64) * unit + middle
    used, bins = np.unique(nearest(points, means), return_inverse=True)
    return {"means": means[used]}, bins.astype(np.int32)


def assign(model: Bundle, points: Floats) -> Ints:
    return nearest(points, model["means"])
