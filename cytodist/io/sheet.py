"""Read a sample sheet: a table with a row of metadata for each sample."""

from collections import Counter
from pathlib import Path

import polars as pl

from cytodist.errors import LimitError, ReadError
from cytodist.io.dates import iso_dates
from cytodist.io.files import reading
from cytodist.io.sheet_matching import Row
from cytodist.io.table import Table, read_table
from cytodist.io.unpack import unpacked
from cytodist.limits import MAX_SIDE_FILE_BYTES, Limits
from cytodist.text.messages import quoted

KEY_COLUMNS = (
    "external id", "file", "filename", "file name", "fcs", "fcs file", "fcs filename", "path",
    "name", "sample name", "sample id", "sampleid", "sample", "id",
)  # fmt: skip


def _cells(table: Table, column: int, texts: pl.Series) -> list[str | float | int | None]:
    """Return a column's cells, as numbers where they are numbers.

    A column that is mostly words stays text. So does a column of codes that conversion would change or merge, such as
    007, or 1.1 beside 1.10.
    """
    numbers, words = table.numbers[column], set(table.words(column).to_list())
    numbers = numbers.set(numbers.is_finite().not_().fill_null(False), None)
    would_merge_codes = numbers.drop_nulls().n_unique() < texts.filter(numbers.is_not_null()).n_unique()
    if len(words) > numbers.count() or texts.str.contains(r"^0\d|^\d{16}|^\d+[eE]\d+$").any():
        return [None if text == "NA" else text for text in texts.to_list()]
    if would_merge_codes and texts.str.contains(r"^\d+\.\d+$").all():
        return texts.to_list()
    whole = (int(x) if x is not None and x.is_integer() and abs(x) < 2**53 else x for x in numbers.to_list())
    return [texts[row] if row in words else number for row, number in enumerate(whole)]


def _metadata(table: Table, column: int) -> list[str | float | int | None]:
    """Return a column's cells, with each date in one spelling."""
    texts = table.texts(column)
    cells = _cells(table, column, texts)
    if dates := iso_dates(table.names[column], texts, table.lines):
        return [dates.get(text, cell) for text, cell in zip(texts, cells, strict=True)]
    return cells


def _rows(table: Table) -> list[Row]:
    keys = table.find_columns(KEY_COLUMNS)
    if not keys:
        raise ReadError(
            f"It needs a column 'file', 'name', 'sample_id' or 'external_id', and has {quoted(table.names)}."
        )
    if not len(table.lines):
        raise ReadError("It has no rows under its header.")
    if twice := [name for name, count in Counter(table.names).items() if name and count > 1]:
        raise ReadError(f"It has more than one column named {quoted(twice)}.")
    columns = {name: _metadata(table, k) for k, name in enumerate(table.names) if name and k not in keys}
    names = [table.texts(k).to_list() for k in keys]
    return [
        Row(
            line,
            [column[row] for column in names if column[row]],
            {name: cells[row] for name, cells in columns.items() if cells[row] is not None},
        )
        for row, line in enumerate(table.lines)
    ]


def read_sheet(path: Path, name: str | None, limits: Limits) -> list[Row]:
    """Read a sample sheet's rows. The columns in `KEY_COLUMNS` identify the sample, and all the others are metadata."""
    with reading(name or "the sample sheet"), unpacked(path, limits) as file:
        data = file.read(MAX_SIDE_FILE_BYTES + 1)
        if len(data) > MAX_SIDE_FILE_BYTES:
            raise LimitError(f"A sample sheet is limited to {MAX_SIDE_FILE_BYTES:,} bytes. Send it in parts.")
        table = read_table(data, limits)
        limits.check("max_samples", len(table.lines), "It has {} rows")
        return _rows(table)
