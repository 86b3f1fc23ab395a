"""Tell dead cells from live ones by a viability dye."""

import math

import numpy as np

from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.cleaning.evidence import Evidence, gap_around, quantile
from cytodist.prepare.valleys import Density

NO_DEAD_CELLS = "The dye shows no separate population of dead cells."
MIN_GAP, CERTAIN_GAP = 2.0, 3.5
"""Dead cells lie at least this far above the live ones on the arcsinh scale, which is 7 and 33 times as bright.

Large live cells take up more dye than small ones, so below the second gap the bright cells must not be larger.
"""
LARGER = 1.25
FOOT = 0.15
"""The boundary never lies further than this share of the way up from the valley to the dead cells' peak."""
MIN_LIVE_SHARE = 0.02
RANDOMISED_ZERO = -0.2
"""A mass cytometer's counts of zero are spread down to this on the arcsinh scale. Fluorescence reaches lower."""
MIN_PILE_SHARE = 0.3
"""Fewer events than this at the very bottom of the scale are the tail of a population, and not one of their own."""


def _are_larger(sizes: Floats | None, is_bright: Mask) -> bool:
    return sizes is not None and bool(np.median(sizes[is_bright]) > LARGER * np.median(sizes[~is_bright]))


def by_dye(dye: Floats, cofactor: float | None, sizes: Floats | None) -> Evidence:
    """Judge each event's dye. `cofactor` is None for values that are transformed already."""

    def in_file_units(value: float) -> float:
        return cofactor * math.sinh(value) if cofactor else value

    ordered = np.sort(dye)
    ordered = np.arcsinh(ordered / cofactor) if cofactor else ordered
    pile = int(np.searchsorted(ordered, max(ordered[0], 0), "right"))
    if cofactor and ordered[0] >= RANDOMISED_ZERO and pile < MIN_PILE_SHARE * len(ordered):
        ordered = ordered[pile:]
    lowest, highest = quantile(ordered, 0.001), quantile(ordered, 0.999)
    left_alone = Evidence(reason=NO_DEAD_CELLS, low=in_file_units(quantile(ordered, 0.9)))
    if highest <= lowest:
        return left_alone
    density = Density.of_sorted(ordered, lowest, highest)
    peaks = density.positions[density.peaks]
    # The transform can split the events around zero into two peaks, so a gap is measured from zero at the lowest.
    gaps = np.diff(np.maximum(peaks, 0))
    if not len(gaps) or gaps.max() < MIN_GAP:
        return left_alone
    valley = int(gaps.argmax())
    # A flat valley holds live cells that are a little bright, so the boundary leans towards the dead ones.
    bottom = density.valleys[valley]
    foot_of_dead = density.flank(bottom, density.peaks[valley + 1], FOOT)
    boundary = in_file_units(np.clip(peaks[valley : valley + 2].mean(), density.positions[bottom], foot_of_dead))
    is_bright = dye > boundary
    if is_bright.mean() > 1 - MIN_LIVE_SHARE or (gaps[valley] < CERTAIN_GAP and _are_larger(sizes, is_bright)):
        return left_alone
    low, high = map(in_file_units, gap_around(density, valley, is_kept_above=False))
    return Evidence(boundary, low=low, high=high)
