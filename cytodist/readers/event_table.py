"""A table of events to samples: which columns are channels, labels, weights and sample ids."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from cytodist.arrays import Floats, Ints
from cytodist.errors import ReadError
from cytodist.limits import Limits
from cytodist.names import name_key
from cytodist.notices import quoted
from cytodist.readers.draft import Draft, check_shape, checked_weights, named_channel
from cytodist.readers.table import Table
from cytodist.sample import Channel, Header

SAMPLE_COLUMNS = ("sample id", "sampleid", "sample", "id")
WEIGHT_COLUMNS = ("wt", "weight", "weights")
MOST_LABELS = 10_000
"""A text column with more distinct values is an id of some kind, and cannot be gated on."""


def _find(table: Table, wanted: str | None, usual: tuple[str, ...]) -> list[int]:
    keys = [name_key(name) for name in table.names]
    found = [keys.index(key) for key in (usual if wanted is None else [name_key(wanted)]) if key in keys]
    if wanted is not None and not found:
        raise ReadError(f"It has no column '{wanted}'. Its columns are {quoted(table.names, 30)}.")
    return found


def _groups(table: Table, column: int) -> dict[str | None, Ints]:
    """Return the rows of each sample, in order of first appearance."""
    ids = table.texts(column)
    for row in ids.is_null().arg_true().head(1):
        raise ReadError(f"Line {table.lines[row]} has nothing in the sample column '{table.names[column]}'.")
    groups = ids.to_frame("id").with_row_index().group_by("id", maintain_order=True).agg("index")
    return {name: rows.to_numpy() for name, rows in zip(groups["id"], groups["index"], strict=True)}


def _values(table: Table, column: int) -> Floats:
    for row in table.words(column).head(1):
        raise table.not_a_number(column, row)
    return table.numbers[column].to_numpy()


def _is_text(table: Table, column: int) -> bool:
    """Tell labels from numbers with a few slips among them, which are refused."""
    words, numbers = table.words(column), table.numbers[column].count()
    if not numbers or not len(words):
        return not numbers
    numeric_looking = table.texts(column).gather(words).str.contains(r"^[-+<>]?[\d.,]+\s*%?$").sum()
    return len(words) - numeric_looking > numbers or not table.names[column]


def _channel(table: Table, column: int, values: Floats) -> Channel:
    channel = named_channel(table.names[column] or f"column {column + 1}")
    counts_rows = len(values) >= 20 and len(table.names) > 1 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    if not table.names[column] and (column > 0 or (values != np.floor(values)).any()):
        raise ReadError(f"Column {column + 1} has numbers but no name in the header.")
    if counts_rows or table.names[column] in ("", "#", "...1"):
        channel.kind = "index"
    return channel


def _labels(table: Table, columns: list[int], rows: Ints | slice) -> tuple[dict[str, list[str]], Ints | None]:
    levels: dict[str, list[str]] = {}
    codes = []
    for column in columns:
        texts = table.texts(column).fill_null("")[rows]
        if table.names[column] not in ("", *levels) and texts.n_unique() <= MOST_LABELS:
            levels[table.names[column]] = texts.unique().sort().to_list()
            codes.append((texts.rank("dense") - 1).to_numpy())
    return levels, np.column_stack(codes).astype(np.int32) if codes else None


def read_event_table(
    table: Table, sample_column: str | None, weight_column: str | None, limits: Limits
) -> Iterator[Draft]:
    """Yield a draft for each sample in the table."""
    check_shape(min(len(table.lines), 1), len(table.names), limits)
    ids = _find(table, sample_column, SAMPLE_COLUMNS)
    ids = [k for k in ids if sample_column or table.columns[k].n_unique() < len(table.lines)][:1]
    weighing = _find(table, weight_column, WEIGHT_COLUMNS)[:1]
    rest = [k for k in range(len(table.names)) if k not in ids + weighing]
    texts = [k for k in rest if _is_text(table, k)]
    values = {k: _values(table, k) for k in rest if k not in texts}
    if not values:
        raise ReadError("It is not an FCS file, and as a table it has no column of numbers.")
    channels = [_channel(table, k, column) for k, column in values.items()]
    events = pl.DataFrame([table.numbers[k].alias(str(k)) for k in values]).to_numpy(order="c")
    weights = _values(table, weighing[0]) if weighing else None
    if ids:
        limits.check("max_samples", table.columns[ids[0]].n_unique(), "It has {} samples")
    groups: dict[str | None, Ints | slice] = {**_groups(table, ids[0])} if ids else {None: slice(None)}
    for name, rows in groups.items():
        block, lines = events[rows], table.lines[rows]
        check_shape(len(block), len(channels), limits)
        levels, labels = _labels(table, texts, rows)
        header = Header(events=len(block), channels=[replace(c) for c in channels], labels=levels)
        draft = Draft(header, [block], name if len(groups) > 1 else None, labels=labels)
        if weights is not None:
            draft.weights = checked_weights(weights[rows], "line", lines.to_numpy())
        yield draft
