"""Say each finding in a sentence, with its size in plain units."""

import math

from cytodist.results.contrast import Detectable
from cytodist.specs.prepare import Arcsinh, Log, Prepare

MAX_FACTOR = 100
"""A limit of detection above this says nothing, and is left out."""
MIN_RATIO_LEVEL = 0.5
"""Nearer to zero than this on the arcsinh scale, a ratio of intensities says little."""


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%" if share >= 1e-5 else "0%"


def _number(value: float) -> str:
    return f"{value:#.2g}".rstrip(".") if value < 99 else f"{value:,.0f}"


def _times(ratio: float) -> str:
    """Word a ratio of intensities. A small one is clearer as a percentage."""
    if 1 / 1.5 < ratio < 1.5:
        return f"{percent(abs(ratio - 1))} {'higher' if ratio > 1 else 'lower'}"
    return f"{_number(ratio)} times higher" if ratio > 1 else f"{_number(1 / ratio)} times lower"


def change_in_level(prepare: Prepare, label: str, before: float, effect: float) -> str:
    """Word the change of a channel's mean from `before`, as in "3.1 times higher"."""
    direction, transform = "higher" if effect > 0 else "lower", prepare.transform_of(label)
    if prepare.thresholds is not None:
        return f"{_number(100 * abs(effect))} percentage points {'more' if effect > 0 else 'less'} often positive"
    if prepare.standardize:
        return f"{_number(abs(effect))} standard deviations {direction}"
    if isinstance(transform, Log):
        return _times(10**effect)
    if isinstance(transform, Arcsinh) and min(before, before + effect) >= MIN_RATIO_LEVEL:
        return _times(math.sinh(before + effect) / math.sinh(before))
    return f"{_number(abs(effect))} {'arcsinh units ' if isinstance(transform, Arcsinh) else 'units '}{direction}"


def of_marker(marker: str, change: str) -> str:
    return f"{marker} is {change} over all cells"


def of_state(marker: str, change: str, population: str, share: float) -> str:
    return f"{marker} is {change} in {population} cells ({percent(share)} of cells)"


def of_abundance(population: str, before: float, after: float, is_absent: bool) -> str:
    """If one side has no such cells, `is_absent` is true, and there is no ratio to give."""
    if is_absent:
        return f"{population} cells {'appear' if after > before else 'vanish'} ({percent(max(before, after))} of cells)"
    shares, ratio = f"({percent(after)} of cells, from {percent(before)})", after / before
    size = percent(abs(ratio - 1)) if 1 / 1.5 < ratio < 1.5 else f"{_number(max(ratio, 1 / ratio))} times"
    return f"{population} cells are {size} {'more' if ratio > 1 else 'less'} common {shares}"


def summary(count: int, tested: str, fdr: float, detectable: Detectable) -> str:
    """Say how many changes were found, and how large a change could have been missed.

    `tested` is the `phrase` of the design.
    """
    found = {0: "No change was", 1: "One change was"}.get(count, f"{count} changes were")
    marker, state, abundance = (detectable["marker"], detectable["state"], detectable["abundance"])
    factor = math.exp(min(abundance or 0, 20))
    limits = [
        f"{_number(marker)} transformed units in a marker over all cells" if marker else None,
        f"{_number(state)} units within a main lineage" if state else None,
        f"a factor of {_number(factor)} in a main lineage's abundance" if 1 < factor < MAX_FACTOR else None,
    ]
    missed = f" Changes of up to about {', or '.join(filter(None, limits))} could have been missed."
    return f"{found} found {tested}, at a false discovery rate of {100 * fdr:g}%.{missed if any(limits) else ''}"
