"""Recognise row counters, flags, cluster numbers and copied columns by their values, whatever they are named."""

from collections.abc import Sequence

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints, Mask
from cytodist.numeric.jit import kernel
from cytodist.sample import Channel, Kind, Profile
from cytodist.text.names import is_dye, metal, names_antigen, split_pulse

MIN_EVENTS = 5
"""A sample with fewer events is not judged by its values at all."""
MIN_COUNTED = 20
"""With fewer rows, a measurement may hold consecutive whole numbers by chance."""
MIN_DISTINCT = 32
"""With fewer distinct values, two columns may rise together by chance."""
MAX_SORTED_ROWS = 500_000
"""A suspected copy is confirmed by sorting at most this many rows, which limits the memory that the sort takes."""


def _is_named_as_measurement(channel: Channel) -> bool:
    name = channel.name
    has_label = channel.marker not in (None, name)
    return has_label or bool(metal(name) or split_pulse(name)[1]) or names_antigen(name) or is_dye(name)


def _counts_rows(channel: Channel, events: int) -> bool:
    """Tell whether a column has the range and the mean of consecutive whole numbers, which may be in any order."""
    profile = channel.profile
    is_centred = channel.mean is not None and abs(channel.mean - (profile.lowest + profile.highest) / 2) < 1e-6
    return events >= MIN_COUNTED and profile.whole and profile.highest - profile.lowest + 1 == events and is_centred


def _usual_range(profile: Profile) -> tuple[float, float]:
    """Return a channel's range without its outliers, widened a little because a profile's quantiles are rounded."""
    return profile.low - abs(profile.low) / 4, profile.high + abs(profile.high) / 4


@kernel
def _are_concordant(values: Array, columns: Ints, ranges: Floats, a: int, b: int) -> bool:
    """Tell whether columns `a` and `b` never move in opposite directions from one event to the next.

    Events outside `ranges` are outliers and are skipped. A column and its copy always pass this test, whatever the
    order of the rows. Nearly every other pair fails it within a few rows.
    """
    last_x = last_y = np.nan
    for k in range(len(values)):
        x, y = np.float64(values[k, columns[a]]), np.float64(values[k, columns[b]])
        if ranges[a, 0] <= x <= ranges[a, 1] and ranges[b, 0] <= y <= ranges[b, 1]:
            if (x - last_x) * (y - last_y) < 0:
                return False
            last_x, last_y = x, y
    return True


@kernel
def _concordant_pairs(values: Array, columns: Ints, ranges: Floats) -> Mask:
    found = np.zeros((len(columns), len(columns)), np.bool_)
    for a in range(len(columns)):
        for b in range(a):
            found[a, b] = _are_concordant(values, columns, ranges, a, b)
    return found


def _is_copy(pair: Array, ranges: Floats) -> bool:
    """Tell whether the second column never falls where the first rises. Ties are allowed, since an export rounds."""
    original, copy = pair[((ranges[:, 0] <= pair) & (pair <= ranges[:, 1])).all(axis=1)].T
    order = np.lexsort((copy, original))
    original_steps, copy_steps = np.diff(original[order]), np.diff(copy[order])
    is_varied = np.count_nonzero(original_steps) >= MIN_DISTINCT and np.count_nonzero(copy_steps) >= MIN_DISTINCT // 4
    return bool(is_varied and (copy_steps >= 0).all())


def _copies(channels: Sequence[Channel], candidates: list[int], values: Array) -> list[int]:
    """Return the columns that are copies of another column, which means that they rise and fall with it.

    In each such pair, the column with the higher values is taken to be the original.
    """
    columns = [k for k in candidates if channels[k].profile.low < channels[k].profile.high]
    columns.sort(key=lambda k: -channels[k].profile.high)
    ranges = np.array([_usual_range(channels[k].profile) for k in columns], np.float64).reshape(-1, 2)
    sorted_rows, found = values[:: len(values) // MAX_SORTED_ROWS + 1], []
    for copy, original in np.argwhere(_concordant_pairs(values, np.array(columns, np.int64), ranges)).tolist():
        pair = [columns[original], columns[copy]]
        if columns[copy] not in found and _is_copy(sorted_rows[:, pair], ranges[[original, copy]]):
            found.append(columns[copy])
    return found


def _holds_whole_numbers(channel: Channel) -> bool:
    """Tell whether a column holds whole numbers.

    `profile.whole` allows a few exceptions, so it is also true of a rare marker that is zero in nearly all events.
    Checking the highest value rules that out.
    """
    return channel.profile.whole and channel.profile.highest % 1 == 0


def bookkeeping_kinds(channels: Sequence[Channel], values: Array) -> dict[int, Kind]:
    """Find the channels that were classed as markers but hold bookkeeping values. Return their kinds by index.

    If the measurements have fractions, a column of whole numbers among them is taken to be the output of an analysis
    program, unless the column is named like a measurement.
    """
    events, markers = len(values), [k for k, channel in enumerate(channels) if channel.kind == "marker"]
    if events < MIN_EVENTS or len(markers) < 2 or all(channel.name.isdecimal() for channel in channels):
        return {}
    whole = [k for k in markers if _holds_whole_numbers(channels[k])]
    suspects = [k for k in whole if not _is_named_as_measurement(channels[k])]
    kinds: dict[int, Kind] = {k: "index" for k in suspects if _counts_rows(channels[k], events)}
    fractional, named_but_whole = len(markers) - len(whole), len(whole) - len(suspects)
    if fractional > max(named_but_whole, 1):
        for k in suspects:
            kinds.setdefault(k, "label")
    return kinds | dict.fromkeys(_copies(channels, [k for k in markers if k not in kinds], values), "twin")
