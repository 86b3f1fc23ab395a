"""Tell a mass cytometer's calibration beads from cells."""

import math

from cytodist.numeric.arrays import Floats
from cytodist.prepare.cleaning.evidence import MAIN_POPULATION, Evidence, between, narrowest, quantile

NO_BEADS = "No beads stand apart from the cells."
MIN_COUNTS, MIN_BEADS = 100, 10
MAX_WIDTH = 0.35
"""Beads are all alike: half of them lie in a range that is this share of their level. Stained cells vary more."""
MAX_SHARE = 0.9


def by_bead_masses(ordered: Floats) -> Evidence:
    """Judge the sorted values of a sample, each of which is an event's lowest count among the beads' masses."""
    no_boundary, bright = Evidence(reason=NO_BEADS, low=quantile(ordered, 0.99)), between(ordered, MIN_COUNTS, math.inf)
    if len(bright) < MIN_BEADS:
        return no_boundary
    level, width = narrowest(bright, 0.5)
    beads, in_gap = len(between(ordered, level / 3, math.inf)), len(between(ordered, level / 10, level / 3))
    if width > MAX_WIDTH * level or in_gap > beads / 2:
        return no_boundary
    if beads > MAX_SHARE * len(ordered):
        return Evidence(reason=MAIN_POPULATION, low=math.inf)
    return Evidence(level / 6, low=level / 20, high=level / 2)
