"""Sum-of-squares and probability bins, which are made by cutting one bin in two along one channel, again and again."""

from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, kernel, lean_kernel, vector_kernel
from cytodist.numeric.statistics import TIE, quantile

NEAR_TIE = 1e-9
"""Sums of squares within this relative distance count as equal. Standardised channels all have the same sum of squares,
apart from rounding error."""


class CutTree(NamedTuple):
    """A binary tree of cuts. The arrays have an item for each node.

    At each node, an event goes on to node `left`, or to node `left + 1` if its value in `channel` is above `cut`. For a
    leaf, `left` is the leaf itself, `cut` is infinite, and `bin` is the index of its bin.
    """

    channel: Ints
    cut: Floats
    left: Ints
    bin: Ints


@kernel
def leaves(nodes: int) -> CutTree:
    """Allocate a tree with this many nodes, all of which start as leaves."""
    left = np.arange(nodes).astype(np.int32)
    return CutTree(np.zeros(nodes, np.int32), np.full(nodes, np.inf), left, np.zeros(nodes, np.int32))


@kernel
def assign(tree: CutTree, points: Floats) -> Ints:
    """Return each point's bin. The cuts cover all space, so no point is left out.

    Points go down the tree 32 at a time, level by level, so that the processor can work on several at once.
    """
    channel, cut, left, bins = tree
    found = np.zeros(len(points), np.int32)
    for start in range(0, len(points), 32):
        moved = True
        while moved:
            moved = False
            for i in range(start, min(start + 32, len(points))):
                node = at(found[at(i)])
                below = left[node] + (1 if points[at(i), at(channel[node])] > cut[node] else 0)
                moved |= below != found[at(i)]
                found[at(i)] = below
    for i in range(len(points)):
        found[i] = bins[at(found[i])]
    return found


@vector_kernel
def _measure(points: Floats, weights: Floats, means: Floats, squares: Floats) -> None:
    """Write one bin's mean and sum of squares in each channel into `means` and `squares`.

    For accuracy, the sums are taken relative to the bin's first event.
    """
    (n, d), origin, mass = points.shape, points[0].copy(), 0.0
    sums, total = np.zeros(d), np.zeros(d)
    for i in range(0, n, 4):  # Take four events at a time. The last group is padded with weights of 0.
        i0, i1, i2, i3 = at(i), at(min(i + 1, n - 1)), at(min(i + 2, n - 1)), at(min(i + 3, n - 1))
        w0, w1 = weights[i0], weights[i1] if i + 1 < n else 0.0
        w2, w3 = weights[i2] if i + 2 < n else 0.0, weights[i3] if i + 3 < n else 0.0
        mass += w0 + w1 + w2 + w3
        for c in range(d):
            x0, x1 = points[i0, c] - origin[c], points[i1, c] - origin[c]
            x2, x3 = points[i2, c] - origin[c], points[i3, c] - origin[c]
            sums[c] += w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
            total[c] += w0 * x0 * x0 + w1 * x1 * x1 + w2 * x2 * x2 + w3 * x3 * x3
    for c in range(d):
        means[c] = origin[c] + sums[c] / mass
        squares[c] = max(total[c] - sums[c] * (sums[c] / mass), total[c] * 1e-16)


@lean_kernel
def _divide(points: Floats, weights: Floats, channel: int, cut: float, lows: Ints, highs: Ints) -> int:
    """Move the events at or below the cut to the front, and return how many there are.

    Only the events on the wrong side are swapped. `lows` and `highs` are scratch space.
    """
    low = high = 0
    for i in range(len(points)):
        above = 1 if points[i, at(channel)] > cut else 0
        lows[at(low)] = highs[at(high)] = i
        low, high = low + 1 - above, high + above
    for k in range(min(low, high)):
        i, j = at(highs[k]), at(lows[at(low - 1 - k)])
        if i > j:
            break
        weights[i], weights[j] = weights[j], weights[i]
        for c in range(points.shape[1]):
            points[i, c], points[j, c] = points[j, c], points[i, c]
    return low


@kernel
def _first_largest(values: Floats) -> int:
    """Return the index of the largest value, or of the first one if several differ only by rounding.

    Rounding depends on the order of the events, so a plain argmax would make the bins depend on that order too.
    """
    bar = values.max() * (1 - NEAR_TIE)
    for k in range(len(values)):
        if values[k] >= bar:
            return k
    return 0


@kernel
def _cut(values: Floats, weights: Floats, mean: float, at_median: bool) -> float:
    """Return where to cut a bin: at its median or at its mean.

    The mean is raised a little, so that an event exactly on it always goes below the cut.
    """
    return quantile(values.copy(), weights.copy(), 0.5 - TIE) if at_median else mean + abs(mean) * 2.0**-48


@kernel
def _grow(points: Floats, weights: Floats, count: int, by_level: bool) -> tuple[CutTree, Ints]:
    """Do the work of `grow`. Each bin's events are kept in one slice, so a cut touches only that bin's events."""
    n, d = points.shape
    tree, lows, highs = leaves(2 * count - 1), np.empty(n, np.int32), np.empty(n, np.int32)
    starts, stops, nodes = np.zeros(count, np.int64), np.full(count, n), np.zeros(count, np.int64)
    means, squares, priority = np.empty((count, d)), np.empty((count, d)), np.zeros(count)
    _measure(points, weights, means[0], squares[0])
    priority[0], made = 1.0 if squares[0].max() > 0 else 0.0, 1
    while made < count and priority[:made].max() > 0:
        old = _first_largest(priority[:made])
        inside, masses = points[starts[old] : stops[old]], weights[starts[old] : stops[old]]
        channel, node = _first_largest(squares[old]), nodes[old]
        values = inside[:, channel]
        cut = _cut(values, masses, means[old, channel], by_level)
        low = _divide(inside, masses, channel, cut, lows, highs)
        if low == 0 or low == len(inside):  # One side is empty, so cut off just the highest value.
            cut = values[values < values.max()].max()
            low = _divide(inside, masses, channel, cut, lows, highs)
        tree.channel[node], tree.cut[node], tree.left[node] = channel, cut, 2 * made - 1
        starts[made], stops[made], stops[old] = starts[old] + low, stops[old], starts[old] + low
        next_level = priority[old] / 2
        for side, b in enumerate((old, made)):
            nodes[b] = 2 * made - 1 + side
            tree.bin[nodes[b]] = b
            _measure(points[starts[b] : stops[b]], weights[starts[b] : stops[b]], means[b], squares[b])
            priority[b] = next_level if by_level and squares[b].max() > 0 else squares[b].max()
        made += 1
    for b in range(made):
        lows[starts[b] : stops[b]] = b
    return tree, lows


def grow(points: Floats, weights: Floats, count: int, by_level: bool) -> tuple[CutTree, Ints]:
    """Split bins until there are `count` of them or none can be split. Return the tree and each event's bin.

    The events are reordered in place. Each step takes the bin and channel with the largest sum of squares, and cuts at
    the mean. With `by_level`, the bins are split level by level instead, each at its median.
    """
    largest_of_some = np.abs(points[:: len(points) // 1024 + 1]).max()
    are_tiny = 0 < largest_of_some < 1e-100 and np.abs(points).max() < 1e-100
    if not are_tiny:
        return _grow(points, weights, count, by_level)
    points *= 2.0**500  # Otherwise their squares would round to 0.
    tree, bins = grow(points, weights, count, by_level)
    points /= 2.0**500
    return tree._replace(cut=tree.cut / 2.0**500), bins
