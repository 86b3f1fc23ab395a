"""Read CSV, TSV, xlsx and Parquet files, as people save them, into named columns.

Events, sample sheets and spillover matrices all come through here.
"""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

import fastexcel
import polars as pl

from cytodist.errors import LimitError, ReadError
from cytodist.io.delimited import delimited_grid
from cytodist.io.grid import Batch, Grid, body, is_filled
from cytodist.io.numbers import NotPlainError, decimal_mark, marked_numbers, plain_numbers, tidied
from cytodist.io.parquet import parquet_grid
from cytodist.io.workbook import workbook_grid
from cytodist.limits import MAX_SHEET_CELLS, MAX_TEXT_TABLE_BYTES, MAX_TEXT_TABLE_LINES, Limits
from cytodist.text.names import name_key

BYTES_PER_CELL = 24
"""The memory that reading a table of events takes for each cell: three times the eight bytes of its value."""

Rows = Callable[[], Iterator[Batch]]
"""A function that yields a table's rows in batches, from the first row each time that it is called."""


@dataclass
class _Column:
    """One column, gathered a batch at a time.

    Text takes more memory than numbers, so `cells` is set to None as soon as a number is found in the column.
    """

    index: int
    numbers: pl.Series = field(default_factory=partial(pl.Series, dtype=pl.Float64))
    is_word: pl.Series = field(default_factory=partial(pl.Series, dtype=pl.Boolean))
    cells: pl.Series | None = field(default_factory=partial(pl.Series, dtype=pl.String))
    is_empty: bool = True

    def add(self, cells: pl.Series, numbers: pl.Series) -> None:
        self.numbers.append(numbers)
        if numbers.null_count() == cells.null_count():
            self.is_word.extend(pl.Series([False]).new_from_index(0, len(cells)))
        else:
            self.is_word.extend(numbers.is_null() & tidied(cells).is_not_null())
        if numbers.count():
            self.cells, self.is_empty = None, False
        elif self.cells is not None:
            self.cells.append(cells.cast(pl.String))
            self.is_empty = self.is_empty and not is_filled(cells).any()


class Table:
    """A table's named columns, with each row's line number in the file.

    Columns with no name and no content are left out. `numbers` holds each column as floats, null where a cell is empty
    or is not a number.
    """

    def __init__(self, names: list[str], rows: Rows, semicolons: bool, limits: Limits) -> None:
        self.lines, columns = _columns(rows, len(names), semicolons, limits)
        self._rows = rows
        self._columns = [column for column in columns if names[column.index] or not column.is_empty]
        self.names = [names[column.index] for column in self._columns]
        self.numbers = [column.numbers for column in self._columns]

    def find_columns(self, headings: Iterable[str]) -> list[int]:
        """Return the indices of the columns with these headings, in the order of `headings`. Missing ones are skipped.

        Case and punctuation are ignored. If several columns have the same heading, the first is taken.
        """
        keys = [name_key(name) for name in self.names]
        return [keys.index(key) for key in map(name_key, headings) if key in keys]

    def texts(self, column: int) -> pl.Series:
        """Return a column as stripped text, null where a cell is empty.

        No-break spaces become plain spaces, and the text is normalised to Unicode NFC. The text of a column with
        numbers was not kept, so the first call for such a column reads the rows again.
        """
        found = self._columns[column]
        if found.cells is None:
            found.cells = pl.concat(batch.cells.to_series(found.index).cast(pl.String) for batch in self._rows())
        texts = found.cells.str.replace_all("\u00a0", " ", literal=True).str.normalize("NFC")
        return texts.str.strip_chars().replace("", None)

    def words(self, column: int) -> pl.Series:
        """Return the rows in which this column holds a word: not a number, and not a missing value such as `NA`."""
        return self._columns[column].is_word.arg_true()

    def not_a_number(self, column: int, row: int) -> ReadError:
        """Return the error for a cell that should have held a number."""
        found = (self.texts(column)[row] or "")[:60]
        return ReadError(f"Line {self.lines[row]} has '{found}' in column '{self.names[column]}', not a number.")


def _gather(
    batches: Iterator[Batch], width: int, convert: Callable[[pl.DataFrame], list[pl.Series]], limits: Limits
) -> tuple[pl.Series, list[_Column]]:
    """Read all the batches, using `convert` to get their numbers. Return each row's line number, and the columns."""
    lines, columns = pl.Series(dtype=pl.UInt32), [_Column(index) for index in range(width)]
    for batch in batches:
        lines.append(batch.lines)
        limits.check("max_memory_bytes", BYTES_PER_CELL * width * len(lines), "Its table would need at least {} bytes")
        for column, cells, numbers in zip(columns, batch.cells, convert(batch.cells), strict=True):
            column.add(cells, numbers)
    return lines, columns


def _columns(rows: Rows, width: int, semicolons: bool, limits: Limits) -> tuple[pl.Series, list[_Column]]:
    """Try to read the numbers as plain floats, which is fast. If that fails, find the decimal mark and start again."""
    if not semicolons:
        with suppress(NotPlainError):
            return _gather(rows(), width, plain_numbers, limits)
    mark = decimal_mark(rows(), semicolons)
    return _gather(rows(), width, partial(marked_numbers, mark=mark), limits)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """Turn the errors that the parsing libraries raise on a damaged file into a `ReadError`."""
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        UnicodeError,
        OSError,
    ) as error:
        cause = str(error).partition("\n")[0][:200]
        raise ReadError(f"The table is damaged. Export it again. Its parser says: {cause}") from None


def _grid(file: BinaryIO, limits: Limits) -> Grid:
    """Open a table with the reader for its format, which is recognised by the file's first bytes."""
    signature = file.read(4)
    file.seek(0)
    match signature:
        case b"\xd0\xcf\x11\xe0":
            raise ReadError("It is an old or password-protected Excel file. Save it as xlsx or CSV.")
        case b"PK\x03\x04":
            return workbook_grid(file.read(), limits)
        case b"PAR1":
            return parquet_grid(file.read(), limits)
        case _:
            return delimited_grid(file, limits)


def _table(grid: Grid, rows: Rows, limits: Limits) -> Table:
    names = [re.sub(r"\s+", " ", name.replace("\u200b", "")).strip() for name in grid.names]
    return Table(names, rows, grid.semicolons, limits)


def _small_table(grid: Grid, limits: Limits) -> Table:
    """Make a table that keeps the text of every cell."""
    batches, cells = [], 0
    for batch in body(grid):
        batches.append(batch)
        cells += batch.cells.height * batch.cells.width
        if cells > MAX_SHEET_CELLS:
            raise LimitError(f"It has more than {MAX_SHEET_CELLS:,} cells, the limit for a sheet. Send it in parts.")
    return _table(grid, lambda: iter(batches), limits)


def read_large_table(file: BinaryIO, limits: Limits) -> Table:
    """Read a table of events in any format. The file must stay open while the table is used."""
    with _refusing_damage():
        grid = _grid(file, limits)
        return _table(grid, partial(body, grid), limits)


def read_table(data: bytes, limits: Limits) -> Table:
    """Read a small table, such as a sample sheet, in any format."""
    with _refusing_damage():
        return _small_table(_grid(io.BytesIO(data), limits), limits)


def read_text_table(data: bytes, limits: Limits) -> Table:
    """Read a table that is given as text in a request."""
    if len(data) > MAX_TEXT_TABLE_BYTES or len(data.splitlines()) > MAX_TEXT_TABLE_LINES:
        raise LimitError(
            f"A table given as text is limited to {MAX_TEXT_TABLE_BYTES:,} bytes and {MAX_TEXT_TABLE_LINES:,} "
            "lines. Leave out the rows and columns that the job does not use."
        )
    with _refusing_damage():
        return _small_table(delimited_grid(io.BytesIO(data), limits), limits)
