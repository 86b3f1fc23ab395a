"""Tell dead cells from live ones by a viability dye."""

import math

import numpy as np

from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.cleaning.evidence import MAIN_POPULATION, Evidence, gap_around, quantile
from cytodist.prepare.valleys import Certainty, Density

NO_DEAD_CELLS = "The dye shows no separate population of dead cells."
MIN_GAP = 2.0
"""Dead cells lie at least this far above the live ones on the arcsinh scale, which is 7 times as bright."""
CERTAIN_GAP = 3.5
"""Below this gap, which is 33 times as bright, the second peak could be live cells with a high background."""
LARGER, MAX_VALLEY_HEIGHT = 1.25, 0.5
"""It is taken for those if its cells are this much larger, or if the valley is over this share of the lower peak."""
FOOT = 0.15
"""The boundary never lies further than this share of the way up from the valley to the dead cells' peak."""
MIN_LIVE_SHARE = 0.02
RANDOMISED_ZERO = -0.2
"""A mass cytometer's counts of zero are spread down to this on the arcsinh scale. Fluorescence reaches lower."""
MIN_PILE_SHARE = 0.3
"""Fewer events than this at the very bottom of the scale are the tail of a population, and not one of their own."""


def _are_larger(sizes: Floats | None, is_bright: Mask) -> bool:
    return sizes is not None and bool(np.median(sizes[is_bright]) > LARGER * np.median(sizes[~is_bright]))


def by_dye(dye: Floats, cofactor: float | None, sizes: Floats | None, certainty: Certainty) -> Evidence:
    """Judge each event's dye. `cofactor` is None for values that are transformed already."""

    def in_file_units(value: float) -> float:
        return cofactor * math.sinh(value) if cofactor else value

    ordered = np.sort(dye)
    ordered = np.arcsinh(ordered / cofactor) if cofactor else ordered
    # A mass cytometer's counts of zero would look like a peak of their own.
    pile = int(np.searchsorted(ordered, max(ordered[0], 0), "right"))
    if cofactor and ordered[0] >= RANDOMISED_ZERO and pile < MIN_PILE_SHARE * len(ordered):
        ordered = ordered[pile:]
    lowest, highest = quantile(ordered, 0.001), quantile(ordered, 0.999)
    no_boundary = Evidence(reason=NO_DEAD_CELLS, low=in_file_units(quantile(ordered, 0.9)))
    if highest <= lowest:
        return no_boundary
    density = Density.of_sorted(ordered, lowest, highest, certainty)
    peaks = density.positions[density.peaks]
    # The transform can split the events around zero into two peaks, so a gap is measured from zero at the lowest.
    gaps = np.diff(np.maximum(peaks, 0))
    if not len(gaps) or gaps.max() < MIN_GAP:
        return no_boundary
    valley = int(gaps.argmax())
    # A flat valley holds live cells that are a little bright, so the boundary leans towards the dead ones.
    bottom = density.valleys[valley]
    foot_of_dead = density.flank(bottom, density.peaks[valley + 1], FOOT)
    position = float(np.clip(peaks[valley : valley + 2].mean(), density.positions[bottom], foot_of_dead))
    is_bright = dye > in_file_units(position)
    is_shallow = density.counts[bottom] > MAX_VALLEY_HEIGHT * density.counts[density.peaks[valley : valley + 2]].min()
    if gaps[valley] < CERTAIN_GAP and (is_shallow or _are_larger(sizes, is_bright)):
        return no_boundary
    low, high = map(in_file_units, gap_around(density, valley, position, len(dye), is_kept_above=False))
    if is_bright.mean() > 1 - MIN_LIVE_SHARE:  # It still takes a boundary that other tubes have in the same gap.
        return Evidence(reason=MAIN_POPULATION, low=low)
    return Evidence(in_file_units(position), low=low, high=high)
