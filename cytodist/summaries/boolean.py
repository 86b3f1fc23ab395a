"""Boolean gate data: a pattern's bits are its bin, so no reference is needed and empty bins take no room."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.errors import MeasureError
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs.summaries import Boolean


def summarise(spec: Boolean, model: Bundle, cloud: WeightedEvents) -> Bundle:
    positive = cloud.points == 1
    if np.count_nonzero(cloud.points) != np.count_nonzero(positive):
        raise MeasureError("The summary boolean needs values of 0 and 1. Make them with prepare.thresholds.")
    bits = np.arange(cloud.points.shape[1])
    codes = (cloud.points @ 2.0**bits).astype(np.int64) if len(bits) <= 52 else positive @ (1 << bits)
    if 1 << len(bits) <= 4 * len(codes):
        mass = np.bincount(codes, cloud.weights)
        bins = np.flatnonzero(mass)
        mass = mass[bins]
    else:
        bins, where = np.unique(codes, return_inverse=True)
        mass = np.bincount(where, cloud.weights)
    return {"bins": bins, "weights": mass / mass.sum(), "points": (bins[:, None] >> bits & 1).astype(np.float64)}
