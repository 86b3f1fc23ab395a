"""Tell from its events whether a sample has been compensated already, although nothing in the file says so.

In raw data, a detector reads at least what the other dyes spill into it. In compensated data that spill has been
removed, so events that are bright in another dye read about zero in this detector. Subtracting the spill a second time
would push them far below zero.
"""

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import at, kernel

JUDGED_EVENTS = 1024
MIN_BRIGHT = 20
CLEAR_OF_NOISE = 2
"""An event is judged only if its expected spill is over this many times the spread of the detector's dimmest events."""
MISSING_SPILL, PRESENT_SPILL = 0.3, (0.7, 1.3)
"""Limits on the ratio of an event's reading to its expected spill.

Below `MISSING_SPILL` the spill is missing, and within the range `PRESENT_SPILL` it is present.
"""
TELLING_SHARE = 0.1
"""A detector is counted only if the spill is missing, or is present, in more than this share of its bright events."""


@kernel
def _picked(values: Array, columns: Ints, share: float) -> Floats:
    """Return about `share` of the events, with a row for each of the `columns` and a column for each event.

    Events are chosen by their own values, so the order of the sample's rows does not affect the choice.
    """
    rows, count = np.empty(len(values), np.int64), 0
    first, last = at(columns[0]), at(columns[-1])
    for i in range(len(values)):
        mixed = np.float64(values[i, first]) * 1234.5678 + np.float64(values[i, last]) * 8765.4321
        rows[at(count)] = i
        count += 1 if mixed - np.floor(mixed) < share else 0
    picked = np.empty((len(columns), count))
    for k in range(count):
        for c in range(len(columns)):
            picked[c, k] = values[at(rows[k]), at(columns[c])]
    return picked


@kernel
def _votes(readings: Floats, spills: Floats, noises: Floats) -> tuple[int, int]:
    """Count the detectors whose readings lack the spill that the matrix expects, and those that show it."""
    lacking = showing = 0
    for c in range(len(readings)):
        bright = missing = present = 0
        for k in range(readings.shape[1]):
            if spills[c, k] > CLEAR_OF_NOISE * noises[c]:
                share = readings[c, k] / spills[c, k]
                bright += 1
                missing += 1 if share < MISSING_SPILL else 0
                present += 1 if PRESENT_SPILL[0] < share < PRESENT_SPILL[1] else 0
        if bright >= MIN_BRIGHT and max(missing, present) > TELLING_SHARE * bright:
            lacking += 1 if missing > present else 0
            showing += 0 if missing > present else 1
    return lacking, showing


def is_compensated_already(values: Array, columns: Ints, inverse: Floats) -> bool:
    """Tell whether the detectors that lack their expected spill outnumber those that show it by more than two to one.

    `inverse` is the inverse of the spillover matrix of `columns`.
    """
    readings = _picked(values, columns, JUDGED_EVENTS / len(values))
    readings = np.ascontiguousarray(readings[:, np.isfinite(readings).all(axis=0)])
    if readings.shape[1] < MIN_BRIGHT:
        return False
    ordered, count = np.sort(readings), readings.shape[1]
    noises = np.maximum(-ordered[:, count // 50], ordered[:, count // 10].clip(0))
    lacking, showing = _votes(readings, readings - inverse.T @ readings, noises)
    return lacking > 2 * showing
