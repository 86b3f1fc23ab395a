"""How each channel's values are spread, from one pass over a sample's events.

Quantiles come from a histogram of all the events, so neither their order nor the digits that an export keeps can
change them. Its buckets are an eighth of a doubling wide, and a quantile is the edge of its bucket that is nearer zero.
"""

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import at, kernel
from cytodist.sample import Profile

FIRST_BUCKET, BUCKETS = (127 - 20) * 8, 64 * 8
"""A float32's exponent and three leading bits number its bucket. These cover sizes from 2^-20 to 2^44."""
CHUNK_ROWS = 64
STRAY_EVENTS, STRAY_SHARE, MAX_STRAY_SHARE = 19, 0.001, 0.02
"""At each end of a channel 19 events may be wild, or a thousandth if that is more, but never more than 2%."""
MAX_ABSURD_SHARE = 0.05
POPULATION_EVENTS, POPULATION_BUCKETS, GAP_BUCKETS = 20, 16, 24
"""This many events within a factor of 4, and 8 times above the rest, are a rare population and not wild."""


@kernel
def _add_totals(block: Array, weights: Floats, totals: Floats) -> None:
    """Add a block to each column's weighted sum, finite weight, minimum, maximum and count of fractions.

    Sixteen rows are taken as one, so that the inner loop is long enough for SIMD on few channels.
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
        totals[0, c], totals[1, c] = totals[0, c] + sums[k], totals[1, c] + masses[k]
        totals[2, c], totals[3, c] = min(totals[2, c], lows[k]), max(totals[3, c], highs[k])
        totals[4, c] += fractions[k]


@kernel
def _add_counts(block: Array, highest: Floats, counts: Ints, at_highest: Ints) -> None:
    """Add a block to each column's histogram, and count its values that equal `highest`.

    The buckets run from the most negative, through zero, to the most positive. A last one takes what is not finite.
    """
    d, values, size = block.shape[1], block.reshape(-1), 2 * BUCKETS + 2
    singles, places, cells = (
        np.empty(CHUNK_ROWS * d, np.float32),
        np.empty(CHUNK_ROWS * d, np.int32),
        counts.reshape(-1),
    )
    columns, bits = np.arange(CHUNK_ROWS * d) % d, singles.view(np.int32)
    starts, tops, equal = (columns * size).astype(np.int32), highest[columns], np.zeros(CHUNK_ROWS * d, np.int32)
    for start in range(0, len(values), CHUNK_ROWS * d):
        count = min(CHUNK_ROWS * d, len(values) - start)
        for k in range(count):
            value = np.float64(values[at(start + k)])
            singles[k] = min(max(value, -1e30), 1e30) if abs(value) < np.inf else np.inf
            equal[k] += 1 if value == tops[k] else 0
        for k in range(count):
            magnitude = bits[k] & 0x7FFFFFFF
            step = min(max((magnitude >> 20) - FIRST_BUCKET + 1, 0), BUCKETS)
            place = BUCKETS - step if bits[k] < 0 else BUCKETS + step
            places[k] = starts[k] + (size - 1 if magnitude == 0x7F800000 else place)
        for k in range(count):
            cells[at(places[k])] += 1
    for k in range(len(equal)):
        at_highest[columns[k]] += equal[k]


@kernel
def _edge(place: int, lowest: float, highest: float) -> float:
    """Return the value that stands for a bucket. The outermost two have no end, so the extremes stand for them."""
    step = abs(place - BUCKETS)
    size = 0.0 if step == 0 else (1 + (step - 1) % 8 / 8) * 2.0 ** ((step - 1) // 8 - 20)
    if step == BUCKETS:
        return lowest if place < BUCKETS else highest
    return -size if place < BUCKETS else size


@kernel
def _rare_population(counts: Ints, top: int) -> int:
    """Return the highest bucket of a population that holds most events far above the bucket `top`, or else `top`."""
    first, end = max(top, BUCKETS) + GAP_BUCKETS, 2 * BUCKETS
    far = counts[first:end].sum()
    for last in range(end - 1, first - 1, -1):
        together = counts[max(first, last + 1 - POPULATION_BUCKETS) : last + 1].sum() if counts[last] else 0
        if together >= POPULATION_EVENTS and 4 * together >= 3 * far:
            return last
    return top


@kernel
def _quantiles(counts: Ints, lowest: Floats, highest: Floats) -> Floats:
    """Return each column's five quantiles, its count of finite values, of those not above zero, and of strays."""
    found = np.zeros((len(counts), 8))
    for c in range(len(counts)):
        events = counts[c, :-1].sum()
        at_most = max(MAX_STRAY_SHARE * events, 1 if events >= POPULATION_EVENTS else 0)
        strays = int(min(max(STRAY_EVENTS, STRAY_SHARE * events), at_most))
        # No instrument reaches the outermost buckets, so whatever lies there is wild unless it is common.
        absurd = counts[c, 0] + counts[c, 2 * BUCKETS] <= MAX_ABSURD_SHARE * events
        below, above = (strays + counts[c, 0], strays + counts[c, 2 * BUCKETS]) if absurd else (strays, strays)
        last = events - 1 - above
        ranks = below, max(int(0.02 * events), below), events // 4, min(int(0.99 * events), last), last
        place, seen = 0, counts[c, 0]
        for k in range(5 if events else 0):
            while seen <= ranks[k]:
                place += 1
                seen += counts[c, place]
            found[c, k] = _edge(_rare_population(counts[c], place) if k == 4 else place, lowest[c], highest[c])
        found[c, 5], found[c, 6], found[c, 7] = events, counts[c, : BUCKETS + 1].sum(), strays
    return found


class Profiler:
    """Takes a sample's events a block at a time."""

    def __init__(self, channels: int) -> None:
        self._totals = np.array([0, 0, np.inf, -np.inf, 0])[:, None].repeat(channels, axis=1)
        self._counts = np.zeros((channels, 2 * BUCKETS + 2), np.int32)
        self._at_highest = np.zeros(channels, np.int64)

    def add(self, block: Array, weights: Floats) -> None:
        """Take more events. `weights` is empty if they all weigh the same."""
        highest_before = self._totals[3].copy()
        _add_totals(block, weights, self._totals)
        self._at_highest[self._totals[3] > highest_before] = 0
        _add_counts(block, self._totals[3], self._counts, self._at_highest)

    @property
    def has_non_finite(self) -> bool:
        return bool(self._counts[:, -1].any())

    def means(self) -> list[float | None]:
        """Return each channel's weighted mean, or None if it has no finite value."""
        return [total / mass if mass > 0 else None for total, mass in zip(*self._totals[:2].tolist(), strict=True)]

    def profiles(self) -> list[Profile]:
        quantiles = _quantiles(self._counts, self._totals[2], self._totals[3]).tolist()
        rows = zip(self._totals[2:].T.tolist(), quantiles, self._at_highest.tolist(), strict=True)
        return [
            Profile(lowest, highest, low, p02, p25, p99, high, fractions <= strays, dark / events, at_highest / events)
            if events
            else Profile()
            for (lowest, highest, fractions), (low, p02, p25, p99, high, events, dark, strays), at_highest in rows
        ]
