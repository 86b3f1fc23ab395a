"""Measure how each channel's values are spread, in one pass over a sample's events.

Quantiles come from a histogram of all the events, so they depend neither on the order of the events nor on how many
digits an export keeps. Each factor of two is divided into eight buckets. A quantile is reported as the edge of its
bucket that is nearer to zero.

A channel's histogram has `BUCKETS` buckets for negative values, one for zero (at the index `BUCKETS`), `BUCKETS` for
positive values, and a last one for the values that are not finite.
"""

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import at, kernel
from cytodist.sample import Profile

FIRST_BUCKET, BUCKETS = (127 - 20) * 8, 64 * 8
"""A float32's exponent and first three mantissa bits give its bucket. The buckets cover sizes from 2^-20 to 2^44."""
WITHOUT_SIGN, INFINITY_BITS = 0x7FFFFFFF, 0x7F800000
"""The mask that clears a float32's sign bit, and the bits of infinity."""
CHUNK_ROWS = 64
STRAY_EVENTS, STRAY_SHARE, MAX_STRAY_SHARE = 19, 0.001, 0.01
"""Strays are the most extreme events at each end of a channel, which `Profile.low` and `Profile.high` ignore.

Each end has 19 strays, or a thousandth of the events if that is more, but at most 1% of the events.
"""
MIN_EVENTS_FOR_A_STRAY = 10
"""A sample with at least this many events has one stray at each end, even if that is more than 1% of its events."""
MAX_ABSURD_SHARE = 0.05
"""Events in the two outermost buckets, which no instrument reaches, are ignored if they are at most this share."""
POPULATION_EVENTS, POPULATION_BUCKETS, GAP_BUCKETS = 20, 16, 24
"""The test for a rare population: 20 events within a factor of 4 of each other, and 8 times above the other events.

Such events are not treated as strays.
"""
SUM, WEIGHT, LOWEST, HIGHEST, FRACTIONS = range(5)
"""The rows of `totals`, which has a column for each channel."""


@kernel
def _add_totals(block: Array, weights: Floats, totals: Floats) -> None:
    """Add a block to each channel's weighted sum, weight, minimum, maximum and count of values that are not whole.

    Only finite values count. If `weights` is empty, each event has the weight 1. Sixteen rows are then processed as one
    long row, so that the inner loop is long enough for SIMD even when there are few channels.
    """
    d, values = block.shape[1], block.reshape(-1)
    width = d if len(weights) else 16 * d
    sums, masses, fractions = np.zeros(width), np.zeros(width), np.zeros(width)
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    for start in range(0, len(values), width):
        weight = weights[start // d] if len(weights) else 1.0
        for k in range(min(width, len(values) - start)):
            value = np.float64(values[at(start + k)])
            finite = abs(value) < np.inf
            sums[k] += value * weight if finite else 0.0
            masses[k] += weight if finite else 0.0
            fractions[k] += 1.0 if value > np.floor(value) else 0.0
            lows[k] = value if finite & (value < lows[k]) else lows[k]
            highs[k] = value if finite & (value > highs[k]) else highs[k]
    for k in range(width):
        c = k % d
        totals[SUM, c] += sums[k]
        totals[WEIGHT, c] += masses[k]
        totals[LOWEST, c] = min(totals[LOWEST, c], lows[k])
        totals[HIGHEST, c] = max(totals[HIGHEST, c], highs[k])
        totals[FRACTIONS, c] += fractions[k]


@kernel
def _add_counts(block: Array, highest: Floats, counts: Ints, at_highest: Ints) -> None:
    """Add a block to each channel's histogram in `counts`, and count the values that equal `highest` in `at_highest`.

    Each chunk of rows takes three passes: convert the values to float32, find their buckets from the bits, and count.
    """
    d, values, size = block.shape[1], block.reshape(-1), 2 * BUCKETS + 2
    singles, indices = np.empty(CHUNK_ROWS * d, np.float32), np.empty(CHUNK_ROWS * d, np.int32)
    flat_counts = counts.reshape(-1)
    columns, bits = np.arange(CHUNK_ROWS * d) % d, singles.view(np.int32)
    starts, tops, equal = (columns * size).astype(np.int32), highest[columns], np.zeros(CHUNK_ROWS * d, np.int32)
    for start in range(0, len(values), CHUNK_ROWS * d):
        count = min(CHUNK_ROWS * d, len(values) - start)
        for k in range(count):
            value = np.float64(values[at(start + k)])
            singles[k] = min(max(value, -1e30), 1e30) if abs(value) < np.inf else np.inf
            equal[k] += 1 if value == tops[k] else 0
        for k in range(count):
            magnitude = bits[k] & WITHOUT_SIGN
            step = min(max((magnitude >> 20) - FIRST_BUCKET + 1, 0), BUCKETS)
            bucket = BUCKETS - step if bits[k] < 0 else BUCKETS + step
            indices[k] = starts[k] + (size - 1 if magnitude == INFINITY_BITS else bucket)
        for k in range(count):
            flat_counts[at(indices[k])] += 1
    for k in range(len(equal)):
        at_highest[columns[k]] += equal[k]


@kernel
def _edge(bucket: int, lowest: float, highest: float) -> float:
    """Return the value that represents a bucket, which is its edge nearer to zero.

    The two outermost buckets are unbounded, so the channel's lowest and highest values represent them.
    """
    step = abs(bucket - BUCKETS)
    size = 0.0 if step == 0 else (1 + (step - 1) % 8 / 8) * 2.0 ** ((step - 1) // 8 - 20)
    if step == BUCKETS:
        return lowest if bucket < BUCKETS else highest
    return -size if bucket < BUCKETS else size


@kernel
def _rare_population(counts: Ints, top: int) -> int:
    """Return the highest bucket of a rare population far above the bucket `top`, or `top` if there is none.

    The population must hold at least three quarters of all the events that lie `GAP_BUCKETS` or more above `top`.
    """
    first, end = max(top, BUCKETS) + GAP_BUCKETS, 2 * BUCKETS
    far = counts[first:end].sum()
    for last in range(end - 1, first - 1, -1):
        together = counts[max(first, last + 1 - POPULATION_BUCKETS) : last + 1].sum() if counts[last] else 0
        if together >= POPULATION_EVENTS and 4 * together >= 3 * far:
            return last
    return top


@kernel
def _quantiles(counts: Ints, lowest: Floats, highest: Floats) -> Floats:
    """Return a row of eight numbers for each channel.

    The first five are `Profile`'s low, p02, p25, p99 and high. Then come the number of finite values, the number that
    are not above zero, and the number of strays that are allowed at each end.
    """
    found = np.zeros((len(counts), 8))
    for c in range(len(counts)):
        events = counts[c, :-1].sum()
        at_most = max(MAX_STRAY_SHARE * events, 1 if events >= MIN_EVENTS_FOR_A_STRAY else 0)
        strays = int(min(max(STRAY_EVENTS, STRAY_SHARE * events), at_most))
        absurd_low, absurd_high = counts[c, 0], counts[c, 2 * BUCKETS]
        absurd_are_rare = absurd_low + absurd_high <= MAX_ABSURD_SHARE * events
        ignored_low, ignored_high = (strays + absurd_low, strays + absurd_high) if absurd_are_rare else (strays, strays)
        first, last = ignored_low, events - 1 - ignored_high
        ranks = first, max(int(0.02 * events), first), events // 4, min(int(0.99 * events), last), last
        bucket, seen = 0, counts[c, 0]
        for k in range(5 if events else 0):
            while seen <= ranks[k]:
                bucket += 1
                seen += counts[c, bucket]
            found[c, k] = _edge(_rare_population(counts[c], bucket) if k == 4 else bucket, lowest[c], highest[c])
        found[c, 5], found[c, 6], found[c, 7] = events, counts[c, : BUCKETS + 1].sum(), strays
    return found


def _profile(totals: list[float], quantiles: list[float], at_highest: int) -> Profile:
    """Make one channel's profile from its column of `totals` and its row from `_quantiles`."""
    low, p02, p25, p99, high, events, not_positive, strays = quantiles
    if not events:
        return Profile()
    return Profile(
        lowest=totals[LOWEST],
        highest=totals[HIGHEST],
        low=low,
        p02=p02,
        p25=p25,
        p99=p99,
        high=high,
        whole=totals[FRACTIONS] <= strays,
        share_not_positive=not_positive / events,
        share_at_highest=at_highest / events,
    )


class Profiler:
    """Builds each channel's mean and `Profile` from a sample's events, which are added a block at a time."""

    def __init__(self, channels: int) -> None:
        self._totals = np.zeros((5, channels))
        self._totals[LOWEST], self._totals[HIGHEST] = np.inf, -np.inf
        self._counts = np.zeros((channels, 2 * BUCKETS + 2), np.int32)
        self._at_highest = np.zeros(channels, np.int64)

    def add(self, block: Array, weights: Floats) -> None:
        """Add a block of events. `weights` is empty if they all weigh the same."""
        highest_before = self._totals[HIGHEST].copy()
        _add_totals(block, weights, self._totals)
        self._at_highest[self._totals[HIGHEST] > highest_before] = 0
        _add_counts(block, self._totals[HIGHEST], self._counts, self._at_highest)

    @property
    def has_non_finite(self) -> bool:
        return bool(self._counts[:, -1].any())

    def means(self) -> list[float | None]:
        """Return each channel's weighted mean, or None if it has no finite value."""
        sums, weights = self._totals[SUM].tolist(), self._totals[WEIGHT].tolist()
        return [total / weight if weight > 0 else None for total, weight in zip(sums, weights, strict=True)]

    def profiles(self) -> list[Profile]:
        """Return each channel's profile."""
        quantiles = _quantiles(self._counts, self._totals[LOWEST], self._totals[HIGHEST])
        return list(map(_profile, self._totals.T.tolist(), quantiles.tolist(), self._at_highest.tolist()))
