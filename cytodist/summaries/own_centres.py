"""Estimate where one sample's events sit inside shared bins.

If every sample sits at the pooled centres, a change is seen only when it moves events into another bin. A sample's raw
mean in each bin shows every change, but adds much counting noise. So the offset of the sample's mean from each pooled
centre is estimated from coarse to fine: for the whole sample, then for 4, 16 and 64 regions of neighbouring bins, then
for each bin alone. At each level, a region's offset is shrunk towards 0 by as much as counting noise could explain, as
in the James-Stein estimator.
"""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.cut_trees import assign, grow
from cytodist.numeric.jit import at, kernel, vector_kernel
from cytodist.numeric.minkowski import unit_of
from cytodist.numeric.weighted_events import WeightedEvents

REGION_COUNTS = (4, 16, 64)
CAUTION = 3
"""The variance of counting noise is multiplied by this, so offsets are shrunk more than the noise alone calls for.
Shrinking too much costs little, because similar samples lose the same part of their offsets. Noise that is left in adds
to every distance."""
BORROWED_EVENTS = 4
"""A bin's variance is blended with the variance of the whole sample's offsets, which counts as this many events."""


def regions_of(centres: Floats, masses: Floats) -> Ints:
    """Group neighbouring bins into nested regions. Return each bin's region, with a row for each level."""
    counts = [count for count in REGION_COUNTS if count < len(centres)]
    levels = [assign(grow(centres.copy(), masses.copy(), count, by_level=False)[0], centres) for count in counts]
    return np.array(levels, np.int32).reshape(len(counts), len(centres))


@kernel
def _residual_sums(points: Floats, weights: Floats, bins: Ints, centres: Floats, scale: float) -> tuple[Floats, Floats]:
    """Return, for each bin and channel, the weighted sum of the events' offsets and the weighted sum of their squares.

    An offset is the event's value minus its bin's centre, multiplied by `scale`.
    """
    sums, squares = np.zeros(centres.shape), np.zeros(centres.shape)
    for i in range(len(points)):
        b, weight = at(bins[i]), weights[i]
        for c in range(points.shape[1]):
            step = (points[i, c] - centres[b, c]) * scale
            sums[b, c] += weight * step
            squares[b, c] += weight * step * step
    return sums, squares


@vector_kernel
def _mean_row(rows: Floats, counts: Floats) -> Floats:
    mean = np.zeros(rows.shape[1])
    for b in range(len(rows)):
        for c in range(rows.shape[1]):
            mean[c] += counts[b] * rows[b, c]
    return mean / float(counts.sum())


@kernel
def _move_regions(region_of: Ints, counts: Floats, variances: Floats, unexplained: Floats) -> None:
    """Estimate the offsets of one level of regions, and subtract them from `unexplained` in place.

    `unexplained` holds the part of each bin's offset that coarser levels have not accounted for. A region's estimate is
    the mean of that part over its bins, shrunk towards 0 according to its counting noise.
    """
    regions, d = region_of.max() + 1, unexplained.shape[1]
    events, offsets, noise = np.zeros(regions), np.zeros((regions, d)), np.zeros((regions, d))
    for b in range(len(unexplained)):
        r = at(region_of[b])
        events[r] += counts[b]
        for c in range(d):
            offsets[r, c] += counts[b] * unexplained[b, c]
            noise[r, c] += counts[b] * variances[b, c]
    signal = np.zeros(d)  # The variance of the true offsets between regions, in each channel.
    total = counts.sum()
    for r in np.flatnonzero(events):
        for c in range(d):
            offsets[r, c] /= events[r]
            noise[r, c] *= CAUTION / events[r] / max(events[r], 1.0)
            signal[c] += events[r] / total * (offsets[r, c] ** 2 - noise[r, c])
    for b in range(len(unexplained)):
        r = at(region_of[b])
        for c in range(d):
            if 0 < signal[c] < np.inf:
                unexplained[b, c] -= offsets[r, c] * signal[c] / (signal[c] + noise[r, c])


@kernel
def _shrunk(counts: Floats, means: Floats, mean_squares: Floats, regions: Ints) -> Floats:
    """Return each bin's mean offset from its pooled centre, without the part that is likely to be counting noise."""
    overall = _mean_row(means, counts)
    usual = np.maximum(_mean_row(mean_squares, counts) - overall * overall, 0.0)
    variances, unexplained = np.empty(means.shape), means - overall
    for b in range(len(means)):
        for c in range(means.shape[1]):
            squares = counts[b] * max(mean_squares[b, c] - means[b, c] ** 2, 0.0)
            variances[b, c] = (squares + BORROWED_EVENTS * usual[c]) / (max(counts[b] - 1, 0.0) + BORROWED_EVENTS)
    for level in range(len(regions)):
        _move_regions(regions[level], counts, variances, unexplained)
    _move_regions(np.arange(len(means)).astype(np.int32), counts, variances, unexplained)
    return means - (unexplained - _mean_row(unexplained, counts))


def own_centres(events: WeightedEvents, bins: Ints, masses: Floats, centres: Floats, regions: Ints) -> Floats:
    """Return the sample's centre in each bin that it fills, given each event's bin and each bin's weight.

    The centres' weighted mean is exactly the sample's mean.
    """
    unit = unit_of(centres) if centres.any() else 1.0
    sums, squares = _residual_sums(events.points, events.weights, bins, centres, 1 / unit)
    filled = np.flatnonzero(masses)
    weights = masses[filled, None]
    counts = masses[filled] / masses.sum() * events.effective_events
    offsets = _shrunk(counts, sums[filled] / weights, squares[filled] / weights, regions.take(filled, axis=1))
    return np.asarray(centres[filled] + unit * offsets)
