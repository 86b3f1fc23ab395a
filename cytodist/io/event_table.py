"""Read samples from a table of events, deciding which columns are channels, labels, weights and sample ids."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from cytodist.errors import ReadError
from cytodist.io.bookkeeping import MIN_COUNTED
from cytodist.io.grid import batch_rows
from cytodist.io.parsed_sample import ParsedSample, check_shape, checked_weights, named_channel
from cytodist.io.table import Table
from cytodist.limits import Limits
from cytodist.numeric.arrays import Floats, Ints
from cytodist.sample import Channel, Header
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

SAMPLE_COLUMNS = ("sample id", "sampleid", "sample", "id")
SOURCE_COLUMN = re.compile(
    r"(omiq|orig|original|source|fcs)*(file|sample)(name|path|id|identifier|index|idx|no|nr|num|number)?|origident"
)
"""Matches the heading of the column that programs add to name each event's source when they concatenate files.

The heading must first be put in lower case and stripped of punctuation.
"""
WEIGHT_COLUMNS = ("wt", "weight", "weights")
ROW_NAME_COLUMNS = ("", "#", "...1")
"""The headings that programs give to a column of row numbers. R's readr names an unnamed first column `...1`."""
MAX_LABELS = 10_000
"""A text column with more distinct values is an id of some kind, and cannot be gated on."""


def _wanted_or_usual(table: Table, wanted: str | None, usual: tuple[str, ...]) -> list[int]:
    """Return the column that the user asked for, which must exist, or else the columns with the usual headings."""
    found = table.find_columns(usual if wanted is None else [wanted])
    if wanted is not None and not found:
        raise ReadError(f"It has no column '{wanted}'. Its columns are {quoted(table.names, 30)}.")
    return found


def _sample_column(table: Table, wanted: str | None) -> int | None:
    """Find the column that says which sample each row belongs to.

    A column whose values never repeat identifies events and not samples, so it is used only if it was asked for.
    """
    for column in _wanted_or_usual(table, wanted, SAMPLE_COLUMNS):
        if wanted or table.texts(column).n_unique() < len(table.lines):
            return column
    sources = [k for k, name in enumerate(table.names) if SOURCE_COLUMN.fullmatch(name_key(name).replace(" ", ""))]
    names_first = sorted(sources, key=lambda column: table.numbers[column].count())
    return next((column for column in names_first if 1 < table.texts(column).n_unique() < len(table.lines)), None)


def _rows_by_sample(table: Table, column: int | None, limits: Limits) -> dict[str | None, Ints]:
    """Return the rows of each sample, in order of first appearance."""
    if column is None:
        return {None: np.arange(len(table.lines), dtype=np.uint32)}
    ids = table.texts(column)
    limits.check("max_samples", ids.n_unique(), "It has {} samples")
    for row in ids.is_null().arg_true().head(1):
        raise ReadError(f"Line {table.lines[row]} has nothing in the sample column '{table.names[column]}'.")
    groups = ids.to_frame("id").with_row_index().group_by("id", maintain_order=True).agg("index")
    return {name: rows.to_numpy() for name, rows in zip(groups["id"], groups["index"], strict=True)}


def _values(table: Table, column: int) -> Floats:
    """Return a column's numbers, with NaN where one is missing. Refuse a column that has a word in it."""
    for row in table.words(column).head(1):
        raise table.not_a_number(column, row)
    return table.numbers[column].to_numpy()


def _is_text(table: Table, column: int) -> bool:
    """Tell whether a column holds text labels.

    A column of numbers with a few typos does not count as text, so that `_values` refuses it later.
    """
    words, numbers = table.words(column), table.numbers[column].count()
    if not numbers or not len(words):
        return not numbers
    looks_numeric = table.texts(column).gather(words).str.contains(r"^[-+<>]?[\d.,]+\s*%?$")
    return len(words) - len(words.filter(looks_numeric)) > numbers or not table.names[column]


def _is_row_number(values: Floats) -> bool:
    """Tell whether a column counts the whole table's rows in order, from 0 or 1.

    Such a column is a row number whatever its name. `bookkeeping` later finds the counters that are shuffled or start
    at another number, but only among the columns that are not named like measurements.
    """
    return len(values) >= MIN_COUNTED and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _channel(table: Table, column: int, values: Floats) -> Channel:
    """Return the channel of a column of numbers. Only a first column of whole numbers may have no name."""
    channel = named_channel(table.names[column] or f"column {column + 1}")
    counts_rows = len(table.names) > 1 and _is_row_number(values)
    if not table.names[column] and (column > 0 or (values != np.floor(values)).any()):
        raise ReadError(f"Column {column + 1} has numbers but no name in the header.")
    if counts_rows or table.names[column] in ROW_NAME_COLUMNS:
        channel.kind = "index"
    return channel


def _labels(columns: list[tuple[str, pl.Series]], rows: Ints) -> tuple[dict[str, list[str]], Ints | None]:
    """Return the distinct values of each named text column in these rows, and each row's index into them."""
    levels: dict[str, list[str]] = {}
    codes = []
    for name, column in columns:
        texts = column.gather(rows)
        if name not in levels and texts.n_unique() <= MAX_LABELS:
            levels[name] = texts.unique().sort().to_list()
            codes.append(texts.cast(pl.Enum(levels[name])).to_physical().to_numpy())
    return levels, np.column_stack(codes).astype(np.int32) if codes else None


def _events(table: Table, columns: list[int], order: Ints) -> Floats:
    """Copy columns into one array, with the rows in the given order. Rows are copied in batches to save memory."""
    numbers = pl.DataFrame([table.numbers[k].alias(str(k)) for k in columns])
    targets = np.empty_like(order)
    targets[order] = np.arange(len(order), dtype=order.dtype)
    events, step = np.empty(numbers.shape), batch_rows(numbers.width)
    for start in range(0, numbers.height, step):
        events[targets[start : start + step]] = numbers.slice(start, step).to_numpy(order="c")
    return events


def read_event_table(
    table: Table, sample_column: str | None, weight_column: str | None, limits: Limits
) -> Iterator[ParsedSample]:
    """Yield each sample in the table. The sample and weight columns are found by their usual names if not given."""
    check_shape(min(len(table.lines), 1), len(table.names), limits)
    id_column = _sample_column(table, sample_column)
    weight_columns = _wanted_or_usual(table, weight_column, WEIGHT_COLUMNS)[:1]
    rest = [k for k in range(len(table.names)) if k != id_column and k not in weight_columns]
    texts = [k for k in rest if _is_text(table, k)]
    numeric = [k for k in rest if k not in texts]
    if not numeric:
        raise ReadError("It is not an FCS file, and as a table it has no column of numbers.")
    channels = [_channel(table, k, _values(table, k)) for k in numeric]
    weights = _values(table, weight_columns[0]) if weight_columns else None
    label_columns = [(table.names[k], table.texts(k).fill_null("").rechunk()) for k in texts if table.names[k]]
    groups = _rows_by_sample(table, id_column, limits)
    events = _events(table, numeric, np.concatenate(list(groups.values())))
    lines, start = table.lines.to_numpy(), 0
    for name, rows in groups.items():
        check_shape(len(rows), len(channels), limits)
        levels, labels = _labels(label_columns, rows)
        header = Header(events=len(rows), channels=[replace(c) for c in channels], labels=levels)
        parsed = ParsedSample(
            header, [events[start : start + len(rows)]], name if len(groups) > 1 else None, labels=labels
        )
        if weights is not None:
            parsed.weights = checked_weights(weights[rows], "line", lines[rows])
        start += len(rows)
        yield parsed
