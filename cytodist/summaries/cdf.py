"""Joint distribution functions over the cohort's bounding box, with the box scaled to the unit cube."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import vector_kernel
from cytodist.numeric.weighted_events import WeightedEvents, draw
from cytodist.specs.summaries import Cdf
from cytodist.summaries.events import merged
from cytodist.summaries.pool import PooledEvents


def fit(spec: Cdf, pool: PooledEvents) -> Bundle:
    """Note the box. A constant channel would give it no volume, so that one counts as a width of 1."""
    return {"low": pool.low, "width": np.where(pool.high > pool.low, pool.high - pool.low, 1.0)}


def summarise(spec: Cdf, model: Bundle, cloud: WeightedEvents) -> Bundle:
    cloud = draw(cloud, spec.count, spec.seed)
    return merged(np.clip((cloud.points - model["low"]) / model["width"], 0, 1), weights=cloud.weights)


@vector_kernel
def _overlap(rooms: Floats, weights: Floats, other_rooms: Floats, other_weights: Floats) -> float:
    d, m = other_rooms.shape
    total, volumes = 0.0, np.empty(m)
    for i in range(len(rooms)):
        for j in range(m):
            volumes[j] = other_weights[j]
        for c in range(d):
            room = rooms[i, c]
            for j in range(m):
                volumes[j] *= room if room < other_rooms[c, j] else other_rooms[c, j]
        for j in range(m):
            total += weights[i] * volumes[j]
    return total


def overlap(first: Bundle, second: Bundle) -> float:
    """Return the integral of two functions' product: the mean volume that lies above an event of each."""
    return _overlap(
        1 - first["points"], first["weights"], np.ascontiguousarray(1 - second["points"].T), second["weights"]
    )


@vector_kernel
def _below(columns: Floats, weights: Floats, nodes: Floats) -> Floats:
    n = columns.shape[1]
    values, inside = np.zeros(len(nodes)), np.empty(n)
    for k in range(len(nodes)):
        for j in range(n):
            inside[j] = weights[j]
        for c in np.argsort(nodes[k]):  # The tightest bounds first: they soon leave no event.
            bound, total = nodes[k, c], 0.0
            for j in range(n):
                inside[j] = inside[j] if columns[c, j] <= bound else 0.0
                total += inside[j]
            values[k] = total
            if total == 0:
                break
    return values


def evaluate(summary: Bundle, nodes: Floats) -> Floats:
    """Return the share of events at or below each node."""
    return _below(np.ascontiguousarray(summary["points"].T), summary["weights"], nodes)
