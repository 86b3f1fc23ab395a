"""Joint distribution functions over the cohort's bounding box, with the box scaled to the unit cube."""

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import vector_kernel
from cytodist.numeric.weighted_events import WeightedEvents, draw
from cytodist.specs.summaries import Cdf
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.types import BoundingBox, PointSet
from cytodist.summaries.unfitted import distinct_events


def fit_box(pool: PooledEvents) -> BoundingBox:
    """Return the cohort's bounding box. A constant channel would leave it no volume, so that gets a width of 1."""
    return BoundingBox(pool.low, np.where(pool.high > pool.low, pool.high - pool.low, 1.0))


def in_unit_cube(spec: Cdf, box: BoundingBox, events: WeightedEvents) -> PointSet:
    """Return a draw of the events, with the box scaled to the unit cube."""
    drawn = draw(events, spec.count, spec.seed)
    return distinct_events(drawn._replace(points=np.clip((drawn.points - box.low) / box.width, 0, 1)))


@vector_kernel
def _overlap(gaps: Floats, weights: Floats, other_gaps: Floats, other_weights: Floats) -> float:
    """`gaps` are the points' distances to the cube's upper faces. `other_gaps` has a row for each channel."""
    d, m = other_gaps.shape
    total, volumes = 0.0, np.empty(m)
    for i in range(len(gaps)):
        for j in range(m):
            volumes[j] = other_weights[j]
        for c in range(d):
            gap = gaps[i, c]
            for j in range(m):
                volumes[j] *= gap if gap < other_gaps[c, j] else other_gaps[c, j]
        for j in range(m):
            total += weights[i] * volumes[j]
    return total


def overlap(first: PointSet, second: PointSet) -> float:
    """Return the integral of two functions' product: the mean volume that lies above an event of each."""
    return _overlap(1 - first.points, first.weights, np.ascontiguousarray(1 - second.points.T), second.weights)


@vector_kernel
def _below(columns: Floats, weights: Floats, nodes: Floats) -> Floats:
    n = columns.shape[1]
    values, inside = np.zeros(len(nodes)), np.empty(n)
    for k in range(len(nodes)):
        for j in range(n):
            inside[j] = weights[j]
        for c in np.argsort(nodes[k]):  # The tightest bounds come first, since they soon leave no event.
            bound, total = nodes[k, c], 0.0
            for j in range(n):
                inside[j] = inside[j] if columns[c, j] <= bound else 0.0
                total += inside[j]
            values[k] = total
            if total == 0:
                break
    return values


def evaluate(summary: PointSet, nodes: Floats) -> Floats:
    """Return the share of events at or below each node."""
    return _below(np.ascontiguousarray(summary.points.T), summary.weights, nodes)
