"""Quick and repeatable k-means, for when the clusters need not be the best possible."""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.cut_trees import grow
from cytodist.numeric.nearest import nearest
from cytodist.numeric.statistics import group_moments


def _means(points: Floats, labels: Ints, min_events: int = 1) -> Floats:
    masses, means, _ = group_moments(points, np.ones(len(points)), labels, int(labels.max()) + 1)
    return means[masses >= min(min_events, masses.max())]


def first_centres(points: Floats, count: int) -> Floats:
    """Return the means of up to `count` sum-of-squares bins."""
    reordered = points.copy()
    return _means(reordered, grow(reordered, np.ones(len(points)), count, by_level=False)[1])


def improved_centres(points: Floats, centres: Floats, rounds: int, min_events: int = 1) -> Floats:
    """Run Lloyd's algorithm. A centre with fewer than `min_events` is dropped."""
    for _ in range(rounds):
        centres = _means(points, nearest(points, centres), min_events)
    return centres
