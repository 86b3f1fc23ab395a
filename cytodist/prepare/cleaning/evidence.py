"""What one sample's events say about where a boundary belongs."""

import math

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats
from cytodist.prepare.valleys import Density

MIN_EVENTS = 500
MIN_SHARE = 0.005
"""A boundary is fitted only if it removes at least this share of some sample."""
MAX_CHANGE = 0.05
"""A shared boundary may keep this share more or fewer events than a sample's own, apart from counting noise."""
FLANK = 0.2
"""A peak's flank starts this share of the way up from the valley."""
ONE_DEVIATION = 0.383
"""The middle of a normal distribution that holds this share is one standard deviation wide."""
TOO_FEW = f"There are fewer than {MIN_EVENTS} events, or they have weights."
MAIN_POPULATION = "It would remove the sample's main population."


class Evidence(Struct, frozen=True):
    """The sample's own boundary, or else the reason why it has none.

    The cohort's boundary suits the sample if it lies from `low` to `high`. So a sample with too little debris to show
    a valley still takes the cohort's boundary, as long as that lies below its cells.
    """

    boundary: float | None = None
    reason: str = ""
    low: float = -math.inf
    high: float = math.inf

    def allows(self, boundary: float) -> bool:
        return self.low <= boundary <= self.high


def quantile(ordered: Floats, share: float) -> float:
    return float(ordered[min(int(share * len(ordered)), len(ordered) - 1)])


def between(ordered: Floats, low: float, high: float) -> Floats:
    return ordered[np.searchsorted(ordered, low) : np.searchsorted(ordered, high)]


def narrowest(ordered: Floats, share: float) -> tuple[float, float]:
    """Return the centre and the width of the narrowest range that holds a share of the values."""
    count = max(1, int(share * len(ordered)))
    start = int((ordered[count:] - ordered[:-count]).argmin())
    return float(ordered[start + count // 2]), float(ordered[start + count] - ordered[start])


def gap_around(
    density: Density, valley: int, boundary: float, events: int, *, is_kept_above: bool
) -> tuple[float, float]:
    """Return the range of boundaries that would do as well as a sample's own.

    Such a boundary keeps about as many events, and stays off the flank of the peak that is kept.
    """
    below = float(np.interp(boundary, density.positions, density.below))
    kept = 1 - below if is_kept_above else below
    alike = density.positions[np.abs(density.below - below) <= MAX_CHANGE * kept + 2 * math.sqrt(kept / events)]
    low, high = float(alike.min(initial=boundary)), float(alike.max(initial=boundary))
    if is_kept_above:
        return low, max(min(high, density.flank(density.valleys[valley], density.peaks[valley + 1], FLANK)), boundary)
    return min(max(low, density.flank(density.valleys[valley], density.peaks[valley], FLANK)), boundary), high
