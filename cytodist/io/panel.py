"""A panel: a table that says which marker each channel carries and, optionally, what kind of channel it is."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple, get_args

from cytodist.errors import ReadError
from cytodist.io.layout import MISSING
from cytodist.io.table import Table
from cytodist.sample import Kind
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

CHANNEL_COLUMNS = ("channel", "channel name", "fcs colname", "parameter", "detector", "pnn", "fluorochrome", "metal")
MARKER_COLUMNS = ("marker", "marker name", "antigen", "antibody", "target", "pns", "label")
KIND_COLUMNS = ("kind", "marker class")
KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)} | {
    "type": "marker", "state": "marker", "none": "unlabelled", "unlabeled": "unlabelled",
}  # fmt: skip
"""The words that a panel may use for each kind. "type", "state" and "none" are CATALYST's marker classes."""


class PanelRow(NamedTuple):
    """One channel of a panel. `marker` and `kind` are None where the panel does not give them."""

    channel: str
    marker: str | None
    kind: Kind | None


def _cells(table: Table, headings: tuple[str, ...]) -> list[str | None] | None:
    """Return the cells under the first of the headings that the table has, in the singular or the plural."""
    found = table.find_columns(form for heading in headings for form in (heading, f"{heading}s"))
    return table.texts(found[0]).to_list() if found else None


def panel_text(rows: Sequence[PanelRow]) -> str:
    """Write a panel as the CSV text that a request takes."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([PanelRow._fields, *rows])
    return text.getvalue()


def read_panel(table: Table) -> list[PanelRow]:
    """Read a panel's rows. A marker that is empty or `NA` means that the channel carries none."""
    channels, markers = _cells(table, CHANNEL_COLUMNS), _cells(table, MARKER_COLUMNS)
    if not channels or not markers:
        raise ReadError(f"A panel needs rows under the columns 'channel' and 'marker'. It has {quoted(table.names)}.")
    rows: dict[str, PanelRow] = {}
    kinds = _cells(table, KIND_COLUMNS) or [None] * len(channels)
    for line, channel, marker, kind in zip(table.lines, channels, markers, kinds, strict=True):
        if not channel:
            raise ReadError(f"Line {line} names no channel.")
        if kind and name_key(kind) not in KINDS:
            raise ReadError(f"Line {line} has the kind '{kind}'. Choose from {quoted(get_args(Kind), 20)}.")
        is_labelled = marker is not None and marker.lower() not in MISSING
        row = PanelRow(channel, marker if is_labelled else None, KINDS[name_key(kind)] if kind else None)
        earlier = rows.setdefault(name_key(channel), row)
        if (earlier.marker, earlier.kind) != (row.marker, row.kind):
            raise ReadError(f"Line {line} names '{channel}' again, with another marker or kind.")
    return list(rows.values())
