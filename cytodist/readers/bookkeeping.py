"""Tell from their values the columns that no name gives away: counters, flags, cluster numbers and copies."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cytodist.arrays import Array
from cytodist.names import is_dye, metal, names_antigen, split_pulse
from cytodist.sample import Channel, Kind

FEWEST_EVENTS = 5
FEWEST_COUNTED = 20
COMPARED_ROWS = 64
"""Two columns that put this many rows in the same order are one measurement on two scales."""


def _is_named_as_measurement(channel: Channel) -> bool:
    name = channel.name
    has_label = channel.marker not in (None, name)
    return has_label or bool(metal(name) or split_pulse(name)[1]) or names_antigen(name) or is_dye(name)


def _counts_rows(channel: Channel, events: int) -> bool:
    """Tell whether a column holds consecutive whole numbers, in any order."""
    profile = channel.profile
    is_centred = channel.mean is not None and abs(channel.mean - (profile.lowest + profile.highest) / 2) < 1e-6
    return events >= FEWEST_COUNTED and profile.whole and profile.highest - profile.lowest + 1 == events and is_centred


def _copies(channels: Sequence[Channel], candidates: list[int], rows: Array) -> list[int]:
    """Return the columns that rise and fall with another. Of each set, the one of widest range is the original."""
    values = rows[:, candidates].T
    orders, alike = np.argsort(values, kind="stable"), defaultdict(list)
    for k, order in enumerate(orders):
        alike[order.tobytes()].append(k)
    found = []
    for same in alike.values():
        if len(same) > 1 and all(len(np.unique(values[k])) > COMPARED_ROWS // 2 for k in same):
            columns = [candidates[k] for k in same]
            original = max(columns, key=lambda column: channels[column].profile.high)
            found += [column for column in columns if column != original]
    return found


def bookkeeping_kinds(channels: Sequence[Channel], events: int, rows: Array) -> dict[int, Kind]:
    """Return a better kind for each supposed marker whose values show that it is none. `rows` are some of the events.

    Whole numbers among measurements that are not whole were written by a program, unless the name says otherwise.
    """
    markers = [k for k, channel in enumerate(channels) if channel.kind == "marker"]
    if events < FEWEST_EVENTS or len(markers) < 2 or all(channel.name.isdecimal() for channel in channels):
        return {}
    whole = [k for k in markers if channels[k].profile.whole]
    suspects = [k for k in whole if not _is_named_as_measurement(channels[k])]
    kinds: dict[int, Kind] = {k: "index" for k in suspects if _counts_rows(channels[k], events)}
    fractional, named_but_whole = len(markers) - len(whole), len(whole) - len(suspects)
    if fractional > max(named_but_whole, 1):
        for k in suspects:
            kinds.setdefault(k, "label")
    return kinds | dict.fromkeys(_copies(channels, [k for k in markers if k not in kinds], rows), "twin")
