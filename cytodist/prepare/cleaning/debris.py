"""Tell debris from cells, by forward scatter or, in mass cytometry, by DNA."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.prepare.cleaning.evidence import (
    MAIN_POPULATION,
    MIN_SHARE,
    ONE_DEVIATION,
    Evidence,
    between,
    gap_around,
    narrowest,
    quantile,
)
from cytodist.prepare.valleys import CERTAIN, Certainty, Density

NO_DEBRIS = "No debris stands apart from the cells."
MAX_SIZE = 0.5
"""Three quarters of the debris must be smaller than this share of the smallest cells' size."""
MIN_SPREAD = 0.22
"""Debris has no typical size: the median of the events above its peak exceeds the peak by at least this share."""
MAX_SHARE = 0.85
BEAD_SPREAD = 0.03
"""Cells vary more than this in size, by the measure of `MIN_SPREAD`."""
MIN_DNA_DROP, MIN_DNA_DEVIATIONS = 4, 4
"""Debris has at most a quarter of a cell's DNA, and lies at least four standard deviations below the cells."""


def _spread_above(ordered: Floats, peak: float, end: float) -> float:
    above = between(ordered, peak, end)
    return quantile(above, 0.5) / peak - 1 if len(above) and peak > 0 else math.inf


class _Gap(NamedTuple):
    """A valley of forward scatter, with the lowest peak, the peak above it, and the range in which it may be cut."""

    valley: float
    small_peak: float
    cell_peak: float
    low: float
    high: float


def _gaps(density: Density, events: int) -> Iterator[_Gap]:
    for k, (cell, peak) in enumerate(zip(density.valleys, density.peaks[1:], strict=True)):
        valley, small_peak, cell_peak = density.positions[[cell, density.peaks[0], peak]].tolist()
        yield _Gap(valley, small_peak, cell_peak, *gap_around(density, k, valley, events, is_kept_above=True))


def _has_debris_below(gap: _Gap, ordered: Floats) -> bool:
    small = between(ordered, -math.inf, gap.valley)
    is_far_smaller = len(small) > 0 and quantile(small, 0.75) <= MAX_SIZE * gap.cell_peak
    return is_far_smaller and _spread_above(ordered, gap.small_peak, gap.valley) >= MIN_SPREAD


def _lowest_gap(ordered: Floats, linear: Density, highest: float, certainty: Certainty) -> _Gap | None:
    """Return the lowest gap. Also look on a log scale, where a few small cells beside much debris form a peak."""
    gap, lowest = next(_gaps(linear, len(ordered)), None), max(quantile(ordered, 0.01), highest / 100)
    if lowest >= highest:
        return gap
    logs = Density.of_sorted(
        np.log(between(ordered, lowest / 2, math.inf)), math.log(lowest), math.log(highest), certainty
    )
    hidden = next(_gaps(logs._replace(positions=np.exp(logs.positions)), len(ordered)), None)
    if hidden and (gap is None or hidden.cell_peak < gap.valley):
        is_narrow = _spread_above(ordered, hidden.cell_peak, gap.valley if gap else 2 * hidden.cell_peak) < MIN_SPREAD
        return hidden if is_narrow else gap
    return gap


def by_scatter(ordered: Floats, are_stained_below: Callable[[float], bool], certainty: Certainty) -> Evidence:
    """Judge the sorted forward scatter of a sample.

    The smallest population is debris if it is far smaller than the next, has no typical size, and is not stained by a
    marker that the larger events lack. Lymphocytes beside larger cells fail the second test, and often the third.
    """
    lowest, highest = quantile(ordered, 0.001), min(quantile(ordered, 0.99), 2.5 * quantile(ordered, 0.95))
    harmless = quantile(ordered, 0.03)
    if quantile(ordered, 0.05) <= 0 or highest <= lowest:
        return Evidence(reason=NO_DEBRIS, high=harmless)
    density = Density.of_sorted(ordered, lowest, highest, certainty)
    no_boundary = Evidence(reason=NO_DEBRIS, high=max(harmless, density.flank(0, density.peaks[0], 0.3)))
    gaps = [_lowest_gap(ordered, density, highest, certainty)]
    if certainty != CERTAIN:  # The lowest of the likely valleys may be only noise within the debris.
        gaps += _gaps(density, len(ordered))
    gap = next((own for own in gaps if own and _has_debris_below(own, ordered)), None)
    if gap is None or are_stained_below(gap.valley):
        return no_boundary
    share = np.searchsorted(ordered, gap.valley) / len(ordered)
    if share > 0.5 and _spread_above(ordered, gap.cell_peak, 1.5 * gap.cell_peak) < BEAD_SPREAD:
        return Evidence(reason=MAIN_POPULATION, high=no_boundary.high)
    high = max(gap.high, harmless)
    if share > MAX_SHARE:  # Alone this could be a tube of bacteria, but not if other tubes have the same gap.
        return Evidence(reason=MAIN_POPULATION, high=high)
    return Evidence(gap.valley, low=gap.low, high=high)


def by_dna(ordered: Floats) -> Evidence:
    """Judge the sorted DNA of a sample. Its debris forms a long tail, with no peak of its own."""
    logs = np.log(between(ordered, 1, math.inf))
    if len(logs) < len(ordered) / 4:
        return Evidence(reason=MAIN_POPULATION, high=-math.inf)
    peak, width = narrowest(logs, ONE_DEVIATION)
    boundary = math.exp(peak - max(math.log(MIN_DNA_DROP), MIN_DNA_DEVIATIONS * width))
    if np.searchsorted(ordered, boundary) < 2 * MIN_SHARE * len(ordered):
        return Evidence(reason=NO_DEBRIS, high=1.6 * boundary)
    return Evidence(boundary, low=boundary / 3, high=1.6 * boundary)
