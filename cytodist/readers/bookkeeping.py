"""Tell from their values the columns that no name gives away: counters, flags, cluster numbers and copies."""

from collections.abc import Sequence

import numpy as np

from cytodist.arrays import Array, Floats, Mask
from cytodist.jit import kernel
from cytodist.names import is_dye, metal, names_antigen, split_pulse
from cytodist.sample import Channel, Kind

FEWEST_EVENTS = 5
FEWEST_COUNTED = 20
COMPARED_ROWS, FEWEST_DISTINCT = 256, 32
"""Copies are sought in about 256 rows, and the original must have over 32 distinct values among them."""


def _is_named_as_measurement(channel: Channel) -> bool:
    name = channel.name
    has_label = channel.marker not in (None, name)
    return has_label or bool(metal(name) or split_pulse(name)[1]) or names_antigen(name) or is_dye(name)


def _counts_rows(channel: Channel, events: int) -> bool:
    """Tell whether a column holds consecutive whole numbers, in any order."""
    profile = channel.profile
    is_centred = channel.mean is not None and abs(channel.mean - (profile.lowest + profile.highest) / 2) < 1e-6
    return events >= FEWEST_COUNTED and profile.whole and profile.highest - profile.lowest + 1 == events and is_centred


@kernel
def _concordant_pairs(values: Floats) -> Mask:
    """Mark the pairs of channels that never move in opposite ways between events. `values` has a row for each."""
    found = np.zeros((len(values), len(values)), np.bool_)
    for a in range(len(values)):
        for b in range(a):
            k = 1
            while k < values.shape[1] and (values[a, k] - values[a, k - 1]) * (values[b, k] - values[b, k - 1]) >= 0:
                k += 1
            found[a, b] = k == values.shape[1]
    return found


def _is_copy(original: Floats, copy: Floats) -> bool:
    """Tell whether one column never falls where the other rises. Ties are allowed, since an export rounds."""
    is_varied = len(np.unique(original)) > FEWEST_DISTINCT and len(np.unique(copy)) > FEWEST_DISTINCT // 4
    return is_varied and bool((np.diff(copy[np.lexsort((copy, original))]) >= 0).all())


def _copies(channels: Sequence[Channel], candidates: list[int], rows: Array) -> list[int]:
    """Return the columns that rise and fall with another. Of two, the one of wider range is the original."""
    values = rows[:, candidates]
    values = np.ascontiguousarray(values[np.isfinite(values).all(axis=1)].T, np.float64)
    found = []
    for later, earlier in np.argwhere(_concordant_pairs(values)).tolist():
        original, copy = sorted((earlier, later), key=lambda k: -channels[candidates[k]].profile.high)
        if _is_copy(values[original], values[copy]):
            found.append(candidates[copy])
    return found


def _holds_whole_numbers(channel: Channel) -> bool:
    """A rare marker is zero but for a few events, so its highest value must be whole too."""
    return channel.profile.whole and channel.profile.highest % 1 == 0


def bookkeeping_kinds(channels: Sequence[Channel], events: int, rows: Array) -> dict[int, Kind]:
    """Return a better kind for each supposed marker whose values show that it is none. `rows` are some of the events.

    Whole numbers among measurements that are not whole were written by a program, unless the name says otherwise.
    """
    markers = [k for k, channel in enumerate(channels) if channel.kind == "marker"]
    if events < FEWEST_EVENTS or len(markers) < 2 or all(channel.name.isdecimal() for channel in channels):
        return {}
    whole = [k for k in markers if _holds_whole_numbers(channels[k])]
    suspects = [k for k in whole if not _is_named_as_measurement(channels[k])]
    kinds: dict[int, Kind] = {k: "index" for k in suspects if _counts_rows(channels[k], events)}
    fractional, named_but_whole = len(markers) - len(whole), len(whole) - len(suspects)
    if fractional > max(named_but_whole, 1):
        for k in suspects:
            kinds.setdefault(k, "label")
    return kinds | dict.fromkeys(_copies(channels, [k for k in markers if k not in kinds], rows), "twin")
