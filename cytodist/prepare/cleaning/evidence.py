"""What one sample's events say about where a boundary belongs."""

import math

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats
from cytodist.prepare.valleys import Density

MIN_EVENTS = 500
MIN_SHARE = 0.005
"""A boundary is fitted only if it removes at least this share of some sample."""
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


def gap_around(density: Density, valley: int, is_kept_above: bool) -> tuple[float, float]:
    """Return the range around a valley in which a boundary would do. It keeps further from the peak that is kept."""
    cell, lower, upper = density.valleys[valley], density.peaks[valley], density.peaks[valley + 1]
    lower_rise, upper_rise = (0.7, 0.2) if is_kept_above else (0.2, 0.7)
    return density.flank(cell, lower, lower_rise), density.flank(cell, upper, upper_rise)
