"""The reference multiset: the cohort's events, on which bins and bandwidths are fitted."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import vector_kernel
from cytodist.numeric.weighted_events import WeightedEvents, draw

MAX_EVENTS = 2_000_000
MAX_VALUES = 40_000_000
DRAWN_EVENTS = 2**18
DRAWN_EVENTS_A_BIN = 512


class PooledEvents(NamedTuple):
    cloud: WeightedEvents
    owners: Ints
    """Each event's sample."""
    low: Floats
    high: Floats
    """The bounding box of all events, drawn or not."""
    outcomes: Floats = np.empty((0, 0))
    """One row for each sample."""


def quota(events: Sequence[int], channels: int, bins: int) -> int | None:
    """Return how many events to draw from each sample, or None if the whole cohort is small enough."""
    most = min(MAX_EVENTS, MAX_VALUES // channels)
    if sum(events) <= most:
        return None
    return max(1, min(most, max(DRAWN_EVENTS, DRAWN_EVENTS_A_BIN * bins)) // len(events))


@vector_kernel
def _box(points: Floats) -> Floats:
    low, high = points[0].copy(), points[0].copy()
    for i in range(len(points)):
        for c in range(points.shape[1]):
            low[c] = points[i, c] if points[i, c] < low[c] else low[c]
            high[c] = points[i, c] if points[i, c] > high[c] else high[c]
    return np.stack((low, high))


def contribution(cloud: WeightedEvents, count: int | None, seed: int) -> Bundle:
    """Return one sample's part of a pool: a draw that keeps its total weight, and its bounding box."""
    drawn = cloud if count is None else draw(cloud, count, seed)
    weights = drawn.weights if drawn is cloud else drawn.shares * cloud.weights.sum()
    return {"points": drawn.points, "weights": weights, "keys": drawn.keys, "box": _box(cloud.points)}


def pooled(parts: Iterable[Bundle], room: int, equal: bool) -> PooledEvents:
    """Join contributions of at most `room` events in all, one at a time. With `equal`, each sample weighs the same."""
    cloud, boxes, sizes, end = None, [], [], 0
    for part in parts:
        points, weights = part["points"], part["weights"]
        cloud = cloud or WeightedEvents(np.empty((room, points.shape[1])), np.empty(room), np.empty(room, np.uint64))
        rows = slice(end, end := end + len(points))
        cloud.points[rows], cloud.keys[rows] = points, part["keys"]
        cloud.weights[rows] = weights / weights.sum() if equal else weights
        boxes.append(part["box"])
        sizes.append(len(points))
    assert cloud
    weights = cloud.weights[:end]
    np.ldexp(weights, -np.frexp(weights.max())[1], out=weights)
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    corners = np.concatenate(boxes)
    return PooledEvents(
        WeightedEvents(cloud.points[:end], weights, cloud.keys[:end]), owners, corners.min(0), corners.max(0)
    )


def alone(cloud: WeightedEvents, bins: int, seed: int) -> PooledEvents:
    """Return the pool of one sample."""
    part = contribution(cloud, quota([len(cloud.weights)], cloud.points.shape[1], bins), seed)
    return pooled([part], len(part["weights"]), equal=False)
