"""Find the stretches of a run in which the signals leave their usual level, as in a clog, a bubble or a ramp.

The run is cut into short intervals. In each, and for each channel, the events beyond the channel's usual quartiles are
counted. A cumulative sum (Page's CUSUM) then finds the stretches in which a count exceeds its usual share by more than
the tolerance, for longer than chance could explain. Only ranks are used, so the transform does not matter.
"""

from itertools import pairwise

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints, Mask, Singles
from cytodist.numeric.jit import at, kernel

MIN_EVENTS, MIN_INTERVALS = 1000, 10
INTERVAL_EVENTS, MAX_INTERVALS = 100, 4000
USUAL_INTERVALS = 25
"""The usual quartiles are the medians of the quartiles of this many intervals, spread over the run."""
QUARTILES = np.array([0.25, 0.5, 0.75])
SLACK = 0.1
"""An event must pass a quartile by this share of its value, so that the slight drift of a narrow peak is ignored."""
EVIDENCE = 3.0
"""A stretch needs EVIDENCE / tolerance more stray events than tolerated. Chance gives that with odds of about e^-24."""
MAX_DISTURBED_SHARE = 0.4
"""If more of a run than this is disturbed, there is no telling which part is the right one."""
MAX_DRIFTING_SHARE = 0.2
"""The same limit if the rest of the run drifts too. The stretch is then only the far end of that drift."""

TOO_SHORT = "There are too few events or distinct times."
STEADY = "The run is steady."
UNSTEADY = "The signals change throughout the run, so no part of it stands out as disturbed."
Stretches = list[tuple[float, float]]


@kernel
def _count_strays(values: Array, order: Ints, bounds: Ints, columns: Ints, lows: Singles, highs: Singles) -> Ints:
    """Count each interval's events below each of `lows` and above each of `highs`. Both have a row for each column."""
    counts = np.zeros((len(columns), 2, lows.shape[1], len(bounds) - 1), np.int32)
    chunk = np.empty((len(columns), 256), np.float32)
    for interval in range(len(bounds) - 1):
        for start in range(bounds[interval], bounds[interval + 1], 256):
            size = min(256, bounds[interval + 1] - start)
            for k in range(size):
                row = at(order[at(start + k)])
                for c in range(len(columns)):
                    chunk[c, k] = values[row, at(columns[c])]
            for c in range(len(columns)):
                for q in range(lows.shape[1]):
                    low, high, below, above = lows[c, q], highs[c, q], np.int32(0), np.int32(0)
                    for k in range(size):
                        below = np.int32(below + (1 if chunk[c, k] < low else 0))
                        above = np.int32(above + (1 if chunk[c, k] > high else 0))
                    counts[c, 0, q, interval] += below
                    counts[c, 1, q, interval] += above
    return counts


@kernel
def _excursions(excess: Floats, needed: float) -> Mask:
    """Mark each run of intervals over which some row's sum reaches `needed`, without falling by as much on the way."""
    count = excess.shape[1]
    is_marked = np.zeros(count, np.bool_)
    for row in excess:
        start, end, total, highest = 0, 0, 0.0, 0.0
        for k in range(count):
            total += row[k]
            if total > highest:
                highest, end = total, k + 1
            if total <= max(0.0, highest - needed) or k == count - 1:
                if highest >= needed:
                    is_marked[start:end] = True
                start, total, highest = k + 1, 0.0, 0.0
    return is_marked


def _usual_quartiles(values: Array, order: Ints, bounds: Ints, columns: Ints) -> Floats:
    """Return a row of three quartiles for each column."""
    picked = ((np.arange(USUAL_INTERVALS) + 0.5) * (len(bounds) - 1) / USUAL_INTERVALS).astype(int)
    intervals = (values.take(order[bounds[k] : bounds[k + 1]], axis=0) for k in np.unique(picked))
    quartiles = np.array([np.sort(own, axis=0)[(QUARTILES * len(own)).astype(int)] for own in intervals])
    return np.asarray(np.sort(quartiles, axis=0)[len(quartiles) // 2].T[columns], np.float64)


def _drift(excess: Floats, sizes: Ints) -> float:
    """Return the largest difference between the two halves of a run in any share of stray events."""
    first, second = (
        excess[..., half].sum(axis=-1) / sizes[half].sum() for half in np.array_split(range(len(sizes)), 2)
    )
    return float(np.abs(first - second).max())


def disturbed_stretches(values: Array, times: Floats, watched: list[int], tolerance: float) -> Stretches | str:
    """Return the first and last time of each disturbed stretch, or else the reason why there is none."""
    columns, order = np.array(watched), np.arange(len(times))
    if not (times[1:] >= times[:-1]).all():
        order = np.argsort(times)[: np.count_nonzero(~np.isnan(times))]
        times = times[order]
    starts = np.unique(times[:: max(INTERVAL_EVENTS, len(times) // MAX_INTERVALS)])
    if len(times) < MIN_EVENTS or len(starts) < MIN_INTERVALS:
        return TOO_SHORT
    bounds = np.append(np.searchsorted(times, starts), len(times))  # Events of equal time share an interval.
    usual, sizes = _usual_quartiles(values, order, bounds, columns), np.diff(bounds)
    with np.errstate(all="ignore"):
        lows, highs = ((usual + side * SLACK * np.abs(usual)).astype(np.float32, order="C") for side in (-1, 1))
    tolerated = (np.array([QUARTILES, 1 - QUARTILES]) + tolerance)[:, :, None] * sizes
    excess = _count_strays(values, order, bounds, columns, lows, highs) - tolerated
    is_disturbed = _excursions(excess.reshape(-1, len(sizes)), EVIDENCE / tolerance)
    if not is_disturbed.any():
        return STEADY
    share = sizes[is_disturbed].sum() / len(times)
    is_drifting = share > MAX_DRIFTING_SHARE and _drift(excess[..., ~is_disturbed], sizes[~is_disturbed]) > tolerance
    if share > MAX_DISTURBED_SHARE or is_drifting:
        return UNSTEADY
    changes = bounds[np.flatnonzero(np.diff(is_disturbed, prepend=False, append=False))].tolist()
    return [(float(times[first]), float(times[end - 1])) for first, end in list(pairwise(changes))[::2]]
