"""The exact weighted median of all pairwise distances, in constant memory.

Each pass makes a histogram of the distances in a range, and the next pass looks only into the
bucket that holds the median, until that bucket holds a single value.
"""

import numpy as np

from cytodist.measures.pairwise import distance_blocks
from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.minkowski import step_lengths
from cytodist.summaries.types import PointSet

TIE = 1e-11


@kernel
def _fill_buckets(block: Floats, rows: Floats, columns: Floats, low: float, high: float, buckets: Floats) -> float:
    """Count one block's distances from `low` to `high` into the buckets. Return the weight of those below `low`.

    Each row of `buckets` holds a total weight, a minimum and a maximum. `rows` and `columns` are the weights of the
    block's points.
    """
    below, last, inside = 0.0, len(buckets) - 1, np.empty(len(columns), np.int32)
    for i in range(len(rows)):
        weight, count = 0.0, 0
        for j in range(len(columns)):
            weight += columns[j] if block[i, j] < low else 0.0
            inside[at(count)] = j
            count += 1 if (block[i, j] >= low) & (block[i, j] <= high) else 0
        below += rows[i] * weight
        for j in inside[:count]:
            distance = block[i, at(j)]
            b = at(min(int((distance - low) / (high - low) * last), last))
            buckets[b, 0] += rows[i] * columns[at(j)]
            buckets[b, 1], buckets[b, 2] = min(buckets[b, 1], distance), max(buckets[b, 2], distance)
    return below


def _middle(sample: PointSet, p: float, low: float, high: float, shares: list[float]) -> list[float] | None:
    """Return the quantiles of the pairwise distances at `shares`, or None if they are not between `low` and `high`.

    Quantiles that are equal are returned as one value.
    """
    if low == high:
        high = float(np.nextafter(high, np.inf))
    buckets = np.tile([0, np.inf, -np.inf], (int(np.clip(len(sample.weights) ** 2 // 8, 64, 2**16)), 1))
    below = sum(_fill_buckets(*block, low, high, buckets) for block in distance_blocks(sample, p))
    indexes = np.searchsorted(below + np.cumsum(buckets[:, 0]), shares)
    if below >= shares[0] or indexes[-1] == len(buckets):
        return None
    first, last = buckets[indexes[0]], buckets[indexes[-1]]
    if indexes[0] != indexes[-1]:  # The weight splits evenly, between the end of one bucket and the start of the next.
        return [first[2], last[1]]
    return [first[1]] if first[1] == first[2] else _middle(sample, p, first[1], first[2], shares) or [*first[1:]]


def median_distance(sample: PointSet, p: float) -> float:
    """Return the weighted median of the distances between all ordered pairs of a sample's points.

    The search starts in a narrow range that is estimated from random pairs. The whole range is searched only if the
    median is not in the narrow one.
    """
    points, shares = sample.points, [0.5 - TIE, 0.5 + TIE]
    pairs = min(2**16, len(points) ** 2 // 32 + 64)
    firsts, seconds = np.random.default_rng(0).choice(len(points), (2, pairs), p=sample.weights)
    margin = min(2.5 / np.sqrt(pairs), 0.5)
    low, high = np.quantile(step_lengths(points[firsts] - points[seconds], p), [0.5 - margin, 0.5 + margin])
    widest = 2 * step_lengths(np.ptp(points, axis=0)[None], p)[0]
    return float(np.mean(_middle(sample, p, low, high, shares) or _middle(sample, p, 0.0, widest, shares) or []))
