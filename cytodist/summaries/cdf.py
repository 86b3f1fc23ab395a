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
    """Return the cohort's bounding box. A constant channel gets a width of 1, so that the box has a volume."""
    return BoundingBox(pool.low, np.where(pool.high > pool.low, pool.high - pool.low, 1.0))


def in_unit_cube(spec: Cdf, box: BoundingBox, events: WeightedEvents) -> PointSet:
    """Return a draw of the events, rescaled so that the bounding box becomes the unit cube."""
    drawn = draw(events, spec.count, spec.seed)
    return distinct_events(drawn._replace(points=np.clip((drawn.points - box.low) / box.width, 0, 1)))


@vector_kernel
def _overlap(gaps: Floats, weights: Floats, other_gaps: Floats, other_weights: Floats) -> float:
    """Do the work of `overlap`, given each point's distances to the cube's upper faces.

    `gaps` has a row for each point of the first set. `other_gaps`, for the second set, has a row for each channel.
    """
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
    """Return the integral of the product of two distribution functions over the unit cube.

    It equals the volume that lies above both events of a pair, averaged over all pairs with one event from each sample.
    """
    return _overlap(1 - first.points, first.weights, np.ascontiguousarray(1 - second.points.T), second.weights)


@vector_kernel
def _below(columns: Floats, weights: Floats, nodes: Floats) -> Floats:
    """Do the work of `evaluate`. `columns` holds the events, with a row for each channel."""
    n = columns.shape[1]
    values, inside = np.zeros(len(nodes)), np.empty(n)
    for k in range(len(nodes)):
        for j in range(n):
            inside[j] = weights[j]
        for c in np.argsort(nodes[k]):  # The lowest bounds go first: the loop can stop once no event is left.
            bound, total = nodes[k, c], 0.0
            for j in range(n):
                inside[j] = inside[j] if columns[c, j] <= bound else 0.0
                total += inside[j]
            values[k] = total
            if total == 0:
                break
    return values


def evaluate(summary: PointSet, nodes: Floats) -> Floats:
    """Return the distribution function at each node: the share of events at or below the node in every channel."""
    return _below(np.ascontiguousarray(summary.points.T), summary.weights, nodes)
