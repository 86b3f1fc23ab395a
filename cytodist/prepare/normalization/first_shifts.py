"""A first guess at each batch's curves: the shift of each channel that lays its peaks over those of the others."""

from collections.abc import Sequence

import numpy as np

from cytodist.metadata import as_groups
from cytodist.numeric.arrays import Floats, indicators
from cytodist.prepare.normalization.curves import Curves
from cytodist.prepare.normalization.populations import Batch, FittedTarget, GroupProfile, all_events

GRID, SMOOTHING, USUAL_SHIFT = 96, 1.5, 40
"""Densities are compared on a grid of this many cells. The other two are widths in cells."""
MAX_EVENTS = 4000


def _bell(width: float, reach: int) -> Floats:
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)


def _thinned(points: Floats) -> Floats:
    return points[:: len(points) // MAX_EVENTS + 1]


def _root_densities(points: Floats, weights: Floats, starts: Floats, widths: Floats) -> list[Floats]:
    """The square root makes the places of the peaks count for more than their sizes."""
    cells = ((points - starts) / widths).clip(-1, GRID).T + 1
    counts = (np.bincount(own, weights, GRID + 2)[1:-1] for own in cells.astype(np.intp))
    return [np.sqrt(np.convolve(own, _bell(SMOOTHING, 6), "same")) for own in counts]


def _best_shift(overlaps: Floats) -> int:
    """Return the shift in cells at a peak of the overlaps. Of two similar peaks, the nearer is preferred."""
    is_peak = (overlaps >= np.roll(overlaps, 1)) & (overlaps >= np.roll(overlaps, -1))
    merits = is_peak * overlaps * _bell(USUAL_SHIFT, GRID - 1)
    return int(merits.argmax()) - (GRID - 1) if merits.any() else 0


def _shifts(samples: Sequence[Floats], wanted: Floats, weights: Floats) -> Floats:
    points = _thinned(np.concatenate(samples))
    both = np.sort(np.concatenate([points, wanted]), axis=0)
    low, high = both[len(both) // 500], both[-1 - len(both) // 500]
    widths = np.maximum(1.2 * (high - low) / GRID, np.maximum(1e-12 * np.abs(low), 1e-100))
    ours = _root_densities(points, np.ones(len(points)), low - 8 * widths, widths)
    theirs = _root_densities(wanted, weights, low - 8 * widths, widths)
    return np.asarray(widths * [_best_shift(np.correlate(a, b, "full")) for a, b in zip(theirs, ours, strict=True)])


def towards_each_other(batches: Sequence[Batch]) -> list[Curves]:
    """Find each group's shift in each batch, and keep the part of it that the batch explains beside the group."""
    wanted = _thinned(all_events(max(batches, key=lambda batch: sum(map(len, batch.values())))))
    cells = [(index, name, samples) for index, batch in enumerate(batches) for name, samples in batch.items()]
    shifts = np.array([_shifts(samples, wanted, np.ones(len(wanted))) for *_, samples in cells])
    factors = np.array([index for index, *_ in cells]), as_groups([name for _, name, _ in cells])
    of_batches = np.linalg.lstsq(np.hstack(list(map(indicators, factors))), shifts)[0][: len(batches)]
    return list(map(Curves.shifting, of_batches - of_batches.mean(axis=0)))


def towards(target: FittedTarget, batch: Batch) -> Curves:
    def shifts_to(group: GroupProfile, samples: Sequence[Floats]) -> Floats:
        table, shares = group.quantiles[group.shares > 0], group.shares[group.shares > 0]
        return _shifts(samples, table.reshape(-1, table.shape[2]), np.repeat(shares, table.shape[1]))

    return Curves.shifting(np.mean([shifts_to(target.group(name), own) for name, own in batch.items()], axis=0))
