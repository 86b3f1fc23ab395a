"""Tell doublets from single cells, by the width of the pulse or, in mass cytometry, by DNA and event length."""

import math

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.prepare.cleaning.evidence import (
    MIN_EVENTS,
    MIN_SHARE,
    ONE_DEVIATION,
    Evidence,
    between,
    narrowest,
    quantile,
)

NO_DOUBLETS = "No doublets stand apart from the single cells."
NO_RIDGE = "The pulses of single cells vary too much in width to tell doublets from them."
MAX_DEVIATION = 0.1
"""The most that single cells' widths may vary, as a standard deviation over the mean."""
MIN_WIDENING = 1.2
MAX_SHARE = 0.4
BAND = 0.04
"""Widths are looked at in bands that are this far apart on a logarithmic scale."""
MIN_BAND_SHARE = 0.003
MIN_DOUBLET_HEIGHT = 0.8
MIN_DOUBLET_DNA, MAX_DOUBLET_DNA = 1.7, 2.1
"""The boundary's range in multiples of a cell's DNA. If it would have to lie higher, the cells vary too much."""
MIN_LENGTHENING = 1.15


def _widest_single_cells(widths: Floats, heights: Floats, usual: float) -> float:
    """Return the width of the widest single cells.

    A doublet's pulse is wider than a cell's, but hardly higher. A large cell's pulse is wider too, but its height has
    grown even more. So the bands of width are climbed for as long as their height keeps up, or is too low for
    doublets.
    """
    bands = np.rint(np.log(widths / usual) / BAND).clip(-1, 40).astype(np.intp) + 1
    counts = np.bincount(bands, minlength=2)
    levels = np.bincount(bands, np.log(heights), minlength=2) / np.maximum(counts, 1)
    last_large = last_single = 1  # These are numbers of bands, and band 1 holds the usual width.
    for band in np.flatnonzero(counts >= MIN_BAND_SHARE * len(widths)).tolist():
        growth = levels[band] - levels[last_large]
        are_larger_cells = growth >= BAND * (band - last_large)
        is_rising_to_their_peak = (
            1 < last_large == band - 1 and counts[band] > counts[last_large] and growth > -2 * BAND
        )
        is_too_low = levels[band] - levels[1] < math.log(MIN_DOUBLET_HEIGHT)
        if band > last_large and (are_larger_cells or is_rising_to_their_peak):
            last_large = last_single = band
        elif band == last_single + 1 and is_too_low:
            last_single = band
    return usual * math.exp(BAND * (last_single - 1))


def by_width(widths: Floats, heights: Floats) -> Evidence:
    """Judge each event's pulse width, which may be its area over its height."""
    is_measured = (widths > 0) & (heights > 0)
    if np.count_nonzero(is_measured) < 0.9 * len(widths):
        return Evidence(reason=NO_RIDGE, low=math.inf)
    if not is_measured.all():
        widths, heights = widths[is_measured], heights[is_measured]
    ordered = np.sort(widths)
    usual, width = narrowest(ordered, ONE_DEVIATION)
    deviation = width / usual
    boundary = max(
        usual * max(MIN_WIDENING, 1 + 4 * deviation),
        _widest_single_cells(widths, heights, usual) * (1 + BAND + 2 * deviation),
    )
    share = len(between(ordered, boundary, math.inf)) / len(ordered)
    if deviation > MAX_DEVIATION or share > MAX_SHARE:
        return Evidence(reason=NO_RIDGE, low=quantile(ordered, 0.9))
    if share < MIN_SHARE:
        return Evidence(reason=NO_DOUBLETS, low=min(boundary / 1.1, quantile(ordered, 0.99)))
    return Evidence(boundary, low=boundary / 1.1, high=boundary * 1.15)


def by_dna(dna: Floats, lengths: Floats) -> Evidence:
    """Judge a mass cytometer's events. Doublets have twice the DNA and, unlike dividing cells, are longer too."""
    logs = np.sort(np.log(dna[dna > 1]))
    no_boundary = Evidence(reason=NO_DOUBLETS, low=float(np.quantile(dna, 0.95)))
    if len(logs) < MIN_EVENTS:
        return no_boundary
    usual, deviation = narrowest(logs, ONE_DEVIATION)
    boundary = math.exp(usual + max(math.log(MIN_DOUBLET_DNA), 3 * deviation))
    is_above = dna > boundary
    if boundary > MAX_DOUBLET_DNA * math.exp(usual) or not 2 * MIN_SHARE < is_above.mean() < MAX_SHARE:
        return no_boundary
    if np.median(lengths[is_above]) < MIN_LENGTHENING * np.median(lengths[~is_above]):
        return no_boundary
    return Evidence(boundary, low=boundary / 1.12, high=boundary * 1.12)
