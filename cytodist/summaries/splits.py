"""Binnings made by cutting one bin in two along one channel, again and again."""

from typing import NamedTuple

import numpy as np

from cytodist.arrays import Floats, Ints
from cytodist.bundle import Bundle
from cytodist.jit import at, kernel, vector_kernel
from cytodist.summaries.statistics import TIE, quantile


class Splits(NamedTuple):
    """A tree of cuts. An event goes to node `left`, or to `left + 1` if it is above the cut.

    A leaf points to itself, has an infinite cut, and names its bin.
    """

    channel: Ints
    cut: Floats
    left: Ints
    bin: Ints


@kernel
def leaves(nodes: int) -> Splits:
    """Return room for a tree, with every node a leaf."""
    left = np.arange(nodes).astype(np.int32)
    return Splits(np.zeros(nodes, np.int32), np.full(nodes, np.inf), left, np.zeros(nodes, np.int32))


@kernel
def _descend(splits: Splits, points: Floats) -> Ints:
    """Walk blocks of events down the tree a level at a time, so that no step waits for the last."""
    channel, cut, left, bins = splits
    found = np.zeros(len(points), np.int32)
    for start in range(0, len(points), 32):
        moved = True
        while moved:
            moved = False
            for i in range(start, min(start + 32, len(points))):
                node = at(found[at(i)])
                below = left[node] + (points[at(i), at(channel[node])] > cut[node])
                moved |= below != found[at(i)]
                found[at(i)] = below
    for i in range(len(points)):
        found[i] = bins[at(found[i])]
    return found


def assign(model: Bundle, points: Floats) -> Ints:
    """Return each point's bin. The cuts cover all space, so no point is left out."""
    return _descend(Splits(*(model[name] for name in Splits._fields)), points)


@vector_kernel
def _measure(points: Floats, weights: Floats, rows: Ints, means: Floats, squares: Floats) -> None:
    """Find a bin's mean and sum of squares in each channel, summing from its first event."""
    d, origin, mass = points.shape[1], points[at(rows[0])].copy(), 0.0
    sums, total = np.zeros(d), np.zeros(d)
    for block in range(0, len(rows), 4):  # Four events at a time, the last ones padded with no weight.
        i0, i1 = at(rows[at(block)]), at(rows[at(min(block + 1, len(rows) - 1))])
        i2, i3 = at(rows[at(min(block + 2, len(rows) - 1))]), at(rows[at(min(block + 3, len(rows) - 1))])
        w0, w1 = weights[i0], weights[i1] * (block + 1 < len(rows))
        w2, w3 = weights[i2] * (block + 2 < len(rows)), weights[i3] * (block + 3 < len(rows))
        mass += w0 + w1 + w2 + w3
        for c in range(d):
            x0, x1 = points[i0, c] - origin[c], points[i1, c] - origin[c]
            x2, x3 = points[i2, c] - origin[c], points[i3, c] - origin[c]
            sums[c] += w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
            total[c] += w0 * x0 * x0 + w1 * x1 * x1 + w2 * x2 * x2 + w3 * x3 * x3
    for c in range(d):
        means[c] = origin[c] + sums[c] / mass
        squares[c] = max(total[c] - sums[c] * (sums[c] / mass), total[c] * 1e-16)


@kernel
def _divide(points: Floats, rows: Ints, spare: Ints, channel: int, cut: float) -> int:
    """Put the rows at or below the cut first, keeping their order, and count them."""
    low = high = 0
    for k in range(len(rows)):
        row = rows[k]
        above = points[at(row), at(channel)] > cut
        rows[at(low)] = spare[at(high)] = row
        low, high = low + (not above), high + above
    for k in range(high):
        rows[at(low + k)] = spare[k]
    return low


@kernel
def _first_largest(values: Floats) -> int:
    bar = values.max() * (1 - TIE)
    for k in range(len(values)):
        if values[k] >= bar:
            return k
    return 0


@kernel
def _cut(points: Floats, weights: Floats, rows: Ints, channel: int, mean: float, at_median: bool) -> float:
    """Return the mean or the median. A mean that rounding put a hair below an event's value takes that event in."""
    if not at_median:
        return mean + abs(mean) * 2.0**-48
    values, masses = np.empty(len(rows)), np.empty(len(rows))
    for k in range(len(rows)):
        values[k], masses[k] = points[at(rows[k]), at(channel)], weights[at(rows[k])]
    return quantile(values, masses, 0.5 - TIE)


@kernel
def _cut_below_top(points: Floats, rows: Ints, channel: int) -> float:
    top = second = -np.inf
    for row in rows:
        value = points[at(row), at(channel)]
        top, second = max(top, value), second if value == top else max(second, min(top, value))
    return second


@kernel
def grow(points: Floats, weights: Floats, count: int, by_level: bool) -> tuple[Splits, Ints]:
    """Split until there are `count` bins or none can be split. Return the cuts and each event's bin.

    Each step takes the bin and channel of largest sum of squares and cuts at the mean. With
    `by_level`, it takes the bins level by level and cuts at the median. A bin's events are a
    slice of `rows`, so a step costs only that bin's size.
    """
    n, d = points.shape
    splits, rows, spare = leaves(2 * count - 1), np.arange(n).astype(np.int32), np.empty(n, np.int32)
    starts, stops, nodes = np.zeros(count, np.int64), np.full(count, n), np.zeros(count, np.int64)
    means, squares, priority = np.empty((count, d)), np.empty((count, d)), np.zeros(count)
    _measure(points, weights, rows, means[0], squares[0])
    priority[0], made = 1.0 if squares[0].max() > 0 else 0.0, 1
    while made < count and priority[:made].max() > 0:
        old = _first_largest(priority[:made])
        inside, channel, node = rows[starts[old] : stops[old]], _first_largest(squares[old]), nodes[old]
        cut = _cut(points, weights, inside, channel, means[old, channel], by_level)
        low = _divide(points, inside, spare, channel, cut)
        if low == 0 or low == len(inside):  # Half the weight sits on the top value, or the mean was rounded.
            cut = _cut_below_top(points, inside, channel)
            low = _divide(points, inside, spare, channel, cut)
        splits.channel[node], splits.cut[node], splits.left[node] = channel, cut, 2 * made - 1
        starts[made], stops[made], stops[old] = starts[old] + low, stops[old], starts[old] + low
        next_level = priority[old] / 2
        for side, b in enumerate((old, made)):
            nodes[b] = 2 * made - 1 + side
            splits.bin[nodes[b]] = b
            _measure(points, weights, rows[starts[b] : stops[b]], means[b], squares[b])
            priority[b] = next_level if by_level and squares[b].max() > 0 else squares[b].max()
        made += 1
    for b in range(made):
        for k in range(starts[b], stops[b]):
            spare[at(rows[at(k)])] = b
    return splits, spare


def grown(points: Floats, weights: Floats, count: int, by_level: bool) -> tuple[Bundle, Ints]:
    """Like `grow`, with the cuts as a bundle. Tiny values are scaled up, so that their squares do not vanish."""
    head = np.abs(points[:: len(points) // 1024 + 1]).max()
    unit = float(np.ldexp(1.0, max(np.frexp(head)[1], -1000))) if 0 < head < 1e-100 else 1.0
    splits, bins = grow(points if unit == 1 else points / unit, weights, count, by_level)
    return splits._replace(cut=splits.cut * unit)._asdict(), bins
