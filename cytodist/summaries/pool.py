"""The pooled events of a cohort, on which bins and bandwidths are fitted. The thesis calls this "the reference"."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import vector_kernel
from cytodist.numeric.weighted_events import WeightedEvents, draw
from cytodist.specs.summaries import CountedBins, SummarySpec

MAX_EVENTS = 2_000_000
MAX_VALUES = 40_000_000
"""If a cohort has more events or values than these two limits, only a draw of each sample's events is pooled."""
DRAWN_EVENTS = 2**18
DRAWN_EVENTS_PER_BIN = 512


class PooledEvents(NamedTuple):
    events: WeightedEvents
    owners: Ints
    """The index of each event's sample."""
    low: Floats
    high: Floats
    """`low` and `high` are each channel's minimum and maximum over all the samples' events, even those not drawn."""
    outcomes: Floats = np.empty((0, 0))
    """The outcomes that supervised bins should predict, with a row for each sample."""


class Contribution(Struct):
    """One sample's part of a pool."""

    events: WeightedEvents
    low: Floats
    high: Floats


def events_per_sample(spec: SummarySpec, event_counts: Sequence[int], channels: int) -> int | None:
    """Return how many events to draw from each sample, or None if the whole cohort is small enough to pool."""
    limit = min(MAX_EVENTS, MAX_VALUES // channels)
    if sum(event_counts) <= limit:
        return None
    wanted = max(DRAWN_EVENTS, DRAWN_EVENTS_PER_BIN * spec.bins) if isinstance(spec, CountedBins) else DRAWN_EVENTS
    return max(1, min(limit, wanted) // len(event_counts))


@vector_kernel
def _bounds(points: Floats) -> tuple[Floats, Floats]:
    """Return each column's minimum and maximum. NumPy is many times slower at this on a table with few columns."""
    low, high = points[0].copy(), points[0].copy()
    for i in range(len(points)):
        for c in range(points.shape[1]):
            low[c] = points[i, c] if points[i, c] < low[c] else low[c]
            high[c] = points[i, c] if points[i, c] > high[c] else high[c]
    return low, high


def contribution(events: WeightedEvents, count: int | None, seed: int) -> Contribution:
    """Draw `count` of a sample's events, or all of them if `count` is None. The draw has the sample's total weight."""
    drawn = events if count is None else draw(events, count, seed)
    if drawn is not events:
        drawn = drawn._replace(weights=drawn.shares * events.weights.sum())
    return Contribution(drawn, *_bounds(events.points))


def pooled(parts: Iterable[Contribution], max_events: int, channels: int, *, weigh_equally: bool) -> PooledEvents:
    """Join the samples' contributions into one pool, reading them one at a time to save memory.

    `max_events` must be at least their total number of events. With `weigh_equally`, every sample gets the same total
    weight.
    """
    points, weights, keys = np.empty((max_events, channels)), np.empty(max_events), np.empty(max_events, np.uint64)
    low, high, sizes, end = np.full(channels, np.inf), np.full(channels, -np.inf), [], 0
    for part in parts:
        own = part.events
        rows = slice(end, end := end + len(own.points))
        points[rows], weights[rows], keys[rows] = own.points, own.shares if weigh_equally else own.weights, own.keys
        low, high = np.minimum(low, part.low), np.maximum(high, part.high)
        sizes.append(len(own.points))
    weights = weights[:end]
    np.ldexp(weights, -np.frexp(weights.max())[1], out=weights)  # Scaling by a power of two loses no digits.
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return PooledEvents(WeightedEvents(points[:end], weights, keys[:end]), owners, low, high)


def pool_of_one(events: WeightedEvents, spec: SummarySpec, seed: int) -> PooledEvents:
    """Return a pool that holds a single sample."""
    count, channels = events.points.shape
    part = contribution(events, events_per_sample(spec, [count], channels), seed)
    return pooled([part], len(part.events.weights), channels, weigh_equally=False)
