"""Find the valleys (dips) in a channel's density, and match the valleys of one sample to those of another.

A channel with three populations has two valleys, and which of them is deeper differs from sample to sample. A threshold
only means the same in every sample if it lies between the same two populations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.specs.prepare import Valley

GRID = 256
MAX_CANDIDATES = 32
"""The cohort's valley is chosen from at most this many candidates, picked evenly from all the samples' valleys."""
SAME_SHARE = 0.1


class Certainty(NamedTuple):
    """How deep a dip must be to count as a valley."""

    errors: float
    share_of_peak: float


CERTAIN, LIKELY = Certainty(errors=3.5, share_of_peak=0.2), Certainty(errors=0.3, share_of_peak=0.02)


def _correspond(one: Valley, other: Valley) -> bool:
    """Tell whether two samples' valleys separate the same populations.

    They do if each lies between the other's two peaks. They also do if each is its sample's only valley, and the shares
    of events below them differ by at most `SAME_SHARE`.
    """
    if one.lower_peak < other.position < one.upper_peak and other.lower_peak < one.position < other.upper_peak:
        return True
    return one.is_alone and other.is_alone and abs(one.share_below - other.share_below) <= SAME_SHARE


def _dips(counts: Floats, below: Floats, certainty: Certainty) -> tuple[list[int], Floats]:
    """Return the grid cell at the bottom of each dip, in order, and an array with each dip's depth at its cell.

    A dip counts if it is far enough below the smaller of its two peaks, is beyond counting noise, and has
    at least half a percent of the events on each side. The deepest dip is found first, and then the search is repeated
    on each side of it.
    """
    depths = np.zeros(len(counts))

    def between(start: int, stop: int) -> list[int]:
        own = counts[start:stop]
        peaks = np.minimum(np.maximum.accumulate(own), np.maximum.accumulate(own[::-1])[::-1])
        depth = peaks - own
        is_dip = (depth > certainty.share_of_peak * peaks) & (depth > certainty.errors * np.sqrt((peaks + own) / 2))
        is_dip &= np.abs(below[start:stop] - 0.5) < 0.495
        if not is_dip.any():
            return []
        floor = np.flatnonzero(is_dip & (depth >= depth[is_dip].max() * (1 - 1e-3)))
        floor = np.split(floor, np.flatnonzero(np.diff(floor) > 1) + 1)[0]
        cell = start + int(floor[len(floor) // 2])
        depths[cell] = depth[cell - start]
        return [*between(start, cell), cell, *between(cell + 1, stop)]

    return between(0, len(counts)), depths


def _with_margins(low: float, high: float) -> tuple[float, float]:
    return low - (high - low) / 10, high + (high - low) / 10


class Density(NamedTuple):
    """One channel's smoothed density on a grid of cells."""

    positions: Floats
    counts: Floats
    below: Floats
    """The share of the events up to each cell."""
    valleys: list[int]
    peaks: list[int]
    """The cells of the peaks. Valley k lies between the peaks k and k + 1."""
    depths: Floats

    @classmethod
    def of_histogram(cls, mass: Floats, edges: Floats, events: float, certainty: Certainty = CERTAIN) -> "Density":
        width = max(4.0, 30 * events**-0.2)
        kernel = np.exp(-0.5 * (np.arange(-GRID // 2 + 1, GRID // 2) / width) ** 2)
        counts, below = np.convolve(mass * events, kernel, mode="same"), np.cumsum(mass)
        valleys, depths = _dips(counts, below, certainty)
        peaks = [a + int(counts[a:b].argmax()) for a, b in zip([0, *valleys], [*valleys, GRID], strict=True)]
        return cls((edges[:-1] + edges[1:]) / 2, counts, below, valleys, peaks, depths)

    @classmethod
    def of_sorted(cls, ordered: Floats, low: float, high: float, certainty: Certainty = CERTAIN) -> "Density":
        """Estimate the density of sorted values, from a little below `low` to a little above `high`."""
        edges = np.linspace(*_with_margins(low, high), GRID + 1)
        counts = np.diff(np.searchsorted(ordered, edges))
        return cls.of_histogram(counts / counts.sum(), edges, int(counts.sum()), certainty)

    def flank(self, cell: int, peak: int, rise: float) -> float:
        """Walk from a cell towards a peak, and return the position at which a share `rise` of the climb is done."""
        cells = np.arange(cell, peak + 1) if cell <= peak else np.arange(cell, peak - 1, -1)
        climbed = self.counts[cells] - self.counts[cell]
        return float(self.positions[cells[(climbed >= rise * climbed[-1]).argmax()]])


def valleys_of(linear: Floats, scaled: Floats, weights: Floats, events: float) -> list[Valley]:
    """Find the valleys of one channel's smoothed density, given its values before and after the transform."""
    low, high = np.quantile(scaled, [0.001, 0.999], weights=weights, method="inverted_cdf")
    if not high > low + 1e-9 * max(abs(low), abs(high)):
        return []
    mass, edges = np.histogram(scaled, GRID, _with_margins(low, high), weights=weights / weights.sum())
    positions, _, below, cells, peak_cells, depths = Density.of_histogram(mass, edges, events)
    peaks = positions[peak_cells]
    is_transformed, found = not np.array_equal(linear, scaled), []
    for k, cell in enumerate(cells):
        above = scaled > positions[cell]
        found.append(
            Valley(
                position=positions[cell],
                lower_peak=peaks[k],
                upper_peak=peaks[k + 1],
                threshold=(linear[above].min() + linear[~above].max()) / 2,
                share_below=below[cell],
                depth=depths[cell] / events,
                is_alone=len(cells) == 1,
                splits_negatives=is_transformed and positions[cell] < -peaks[k],
            )
        )
    return found


def corresponding(valleys: Sequence[Valley], common: Valley | None) -> Valley | None:
    """Return the sample's valley that corresponds to the cohort's valley `common`, or None if there is none."""
    return next((valley for valley in valleys if common and _correspond(valley, common)), None)


def common_valley(valleys: Sequence[Sequence[Valley]], groups: Sequence[str]) -> Valley | None:
    """Choose the cohort's valley in one channel, given each sample's valleys and the group that shares its threshold.

    The valley that the most groups have is chosen. Ties go to a valley that does not split the negative events, then to
    the valley that the most samples have, and then to the deepest.
    """

    def merit(candidate: Valley) -> tuple[int, bool, int, float, float]:
        matches = [(corresponding(own, candidate), group) for own, group in zip(valleys, groups, strict=True)]
        found = [(valley, group) for valley, group in matches if valley]
        depth = sum(sorted(valley.depth for valley, _ in found))
        return len({group for _, group in found}), not candidate.splits_negatives, len(found), depth, candidate.depth

    candidates = sorted((valley for own in valleys for valley in own), key=lambda valley: valley.position)
    return max(candidates[:: len(candidates) // MAX_CANDIDATES + 1], key=merit, default=None)
