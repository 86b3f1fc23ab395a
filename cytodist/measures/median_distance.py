"""The exact weighted median of all pairwise distances, in constant memory.

Each pass makes a histogram of the distances in a range, and the next pass looks only into the
bucket that holds the median, until that bucket holds a single value.
"""

import numpy as np

from cytodist.measures.subject import Subject
from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.minkowski import step_lengths
from cytodist.specs.measures import MedianDistance

TIE = 1e-11


@kernel
def _tally(block: Floats, rows: Floats, columns: Floats, low: float, high: float, buckets: Floats) -> float:
    """Add the distances from `low` to `high` to each bucket's weight, minimum and maximum. Return the weight below."""
    below, last, inside = 0.0, len(buckets) - 1, np.empty(len(columns), np.int32)
    for i in range(len(rows)):
        weight, count = 0.0, 0
        for j in range(len(columns)):
            weight += columns[j] * (block[i, j] < low)
            inside[at(count)] = j
            count += (block[i, j] >= low) & (block[i, j] <= high)
        below += rows[i] * weight
        for j in inside[:count]:
            distance = block[i, at(j)]
            b = at(min(int((distance - low) / (high - low) * last), last))
            buckets[b, 0] += rows[i] * columns[at(j)]
            buckets[b, 1], buckets[b, 2] = min(buckets[b, 1], distance), max(buckets[b, 2], distance)
    return below


def _middle(subject: Subject, p: float, low: float, high: float, shares: list[float]) -> list[float] | None:
    """Return the distances at the given shares of the weight, or None if they are not between `low` and `high`."""
    if low == high:
        high = float(np.nextafter(high, np.inf))
    buckets = np.tile([0, np.inf, -np.inf], (int(np.clip(len(subject.weights) ** 2 // 8, 64, 2**16)), 1))
    below = sum(_tally(*block, low, high, buckets) for block in subject.distance_blocks(p))
    places = np.searchsorted(below + np.cumsum(buckets[:, 0]), shares)
    if below >= shares[0] or places[-1] == len(buckets):
        return None
    first, last = buckets[places[0]], buckets[places[-1]]
    if places[0] != places[-1]:  # The weight splits evenly, between the end of one bucket and the start of the next.
        return [first[2], last[1]]
    return [first[1]] if first[1] == first[2] else _middle(subject, p, first[1], first[2], shares) or [*first[1:]]


def measure(spec: MedianDistance, subject: Subject) -> float:
    points, p, shares = subject.points, float(spec.p), [0.5 - TIE, 0.5 + TIE]
    pairs = min(2**16, len(points) ** 2 // 32 + 64)
    firsts, seconds = np.random.default_rng(0).choice(len(points), (2, pairs), p=subject.weights)
    margin = min(2.5 / np.sqrt(pairs), 0.5)
    low, high = np.quantile(step_lengths(points[firsts] - points[seconds], p), [0.5 - margin, 0.5 + margin])
    widest = 2 * step_lengths(np.ptp(points, axis=0)[None], p)[0]
    return float(np.mean(_middle(subject, p, low, high, shares) or _middle(subject, p, 0.0, widest, shares) or []))
