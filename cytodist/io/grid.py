"""The cells under a table's header, a batch of rows at a time, whatever the file's format."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import polars as pl

from cytodist.io.layout import is_word

BATCH_CELLS = 2**18
MAX_FOOTER_ROWS = 8
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|stdev):?", re.IGNORECASE)


class Batch(NamedTuple):
    """Consecutive rows of a table, with each row's line number in the file. A column holds either text or numbers."""

    cells: pl.DataFrame
    lines: pl.Series


class Grid(NamedTuple):
    """A header and the rows under it. Each call of `batches` starts again at the first row."""

    names: list[str]
    batches: Callable[[], Iterable[Batch]]
    semicolons: bool = False
    """Whether semicolons separate the cells, which suggests decimal commas."""


def batch_rows(width: int) -> int:
    """Return the number of rows in a batch of a table with this many columns."""
    return max(1, BATCH_CELLS // max(width, 1))


def numbered(cells: pl.DataFrame, first_line: int) -> Batch:
    """Make a batch whose rows are on consecutive lines of the file, starting at `first_line`."""
    return Batch(cells, pl.int_range(first_line, first_line + cells.height, dtype=pl.UInt32, eager=True))


def is_filled(cells: pl.Series) -> pl.Series:
    """Tell for each cell whether it holds more than white space."""
    return cells.str.strip_chars().ne("").fill_null(False) if cells.dtype == pl.String else cells.is_not_null()


def _without_blank_rows(batch: Batch) -> Batch:
    filled = pl.repeat(False, batch.cells.height, eager=True)
    for column in batch.cells:
        filled |= is_filled(column)
        if filled.all():
            return batch
    return Batch(batch.cells.filter(filled), batch.lines.filter(filled))


def _is_footer(cells: pl.DataFrame, row: int, names: list[str]) -> bool:
    """Tell whether a row at the end of a table is not data: it is blank, a note, or a total."""
    filled = [(k, text) for k, cell in enumerate(cells.row(row)) if cell is not None and (text := str(cell).strip())]
    if not filled:
        return True
    column, text = filled[0]
    is_note = len(filled) == 1 and cells.width > 1 and (column == 0 or not names[column]) and is_word(text)
    if is_note:
        return True
    if not _TOTAL.fullmatch(text):
        return False
    texts = cells.to_series(column).cast(pl.String)
    return len(texts.filter(texts == text)) <= 1  # A word such as "total" is a label if other rows have it too.


def _without_footer(batch: Batch, names: list[str]) -> Batch:
    end = batch.cells.height
    earliest = max(0, end - MAX_FOOTER_ROWS)
    while end > earliest and _is_footer(batch.cells, end - 1, names):
        end -= 1
    return Batch(batch.cells.head(end), batch.lines.head(end))


def body(grid: Grid) -> Iterator[Batch]:
    """Yield the grid's batches without blank rows and without the footer. An empty table gives one empty batch."""
    held = numbered(pl.DataFrame(schema={str(k): pl.String for k in range(len(grid.names))}), 1)
    for batch in map(_without_blank_rows, grid.batches()):
        if held.lines.is_empty():
            held = batch
        elif len(batch.lines) > MAX_FOOTER_ROWS:
            yield held
            held = batch
        else:  # This batch is so short that a footer could start in the previous one, so the two are joined.
            held = Batch(pl.concat([held.cells, batch.cells]), pl.concat([held.lines, batch.lines]))
    yield _without_footer(held, grid.names)
