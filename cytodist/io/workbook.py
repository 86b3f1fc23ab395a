"""Read an xlsx workbook, which must hold a table on exactly one of its sheets."""

import io
import string
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

import fastexcel
import polars as pl

from cytodist.errors import ReadError
from cytodist.io.grid import Batch, Grid, batch_rows, numbered
from cytodist.io.layout import FIRST_ROWS, find_header
from cytodist.limits import Limits

BYTES_PER_CELL = 200
"""The memory that loading a sheet takes for each cell, empty or not, between A1 and its last row and column."""
SMALL_SHEET_CELLS = 500_000
MAX_CELLS_PER_FILLED_CELL = 10
"""The limits that detect a stray cell far from a sheet's table.

A sheet is refused if it spans more than `SMALL_SHEET_CELLS` cells, and also more than `MAX_CELLS_PER_FILLED_CELL` cells
for each cell that is filled.
"""
_FILLED_CELL = r'^[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?>'
"""The XML tag of a cell with content, from its address on. The tag of a cell that has only a style ends in `/>`."""


def _filled_cells(xml: IO[bytes]) -> Iterator[pl.DataFrame]:
    """Yield the column letters and row numbers of a sheet's filled cells, some thousands at a time."""
    rest = b""
    while block := xml.read(2**20):
        whole_tags, bracket, rest = (rest + block).rpartition(b">")
        text = (whole_tags + bracket).replace(b"'", b'"').decode("latin-1")
        tags = pl.Series([text]).str.split(' r="')[0]
        addresses = tags.filter(tags.str.contains(_FILLED_CELL)).str.splitn('"', 2).struct[0]
        yield pl.DataFrame(
            {
                "column": addresses.str.strip_chars_end(string.digits),
                "row": addresses.str.strip_chars_start(string.ascii_uppercase).cast(pl.Int64),
            }
        )


def _column_number(letters: str) -> int:
    """Return 1 for column A, 27 for column AA, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _extent(archive: zipfile.ZipFile, part: str) -> int:
    """Return how many cells the loader allocates for a sheet. Refuse a sheet with a stray cell far from its table."""
    filled, last_rows = 0, dict[str, int]()
    with archive.open(part) as xml:
        for cells in _filled_cells(xml):
            filled += cells.height
            for column, row in cells.group_by("column").max().rows():
                last_rows[column] = max(row, last_rows.get(column, 0))
    if not filled:
        return 0
    extent = max(last_rows.values()) * max(map(_column_number, last_rows))
    if extent > max(SMALL_SHEET_CELLS, MAX_CELLS_PER_FILLED_CELL * filled):
        lowest = max(last_rows, key=lambda column: last_rows[column])
        rightmost = max(last_rows, key=_column_number)
        corners = " and ".join(f"{column}{last_rows[column]}" for column in dict.fromkeys([lowest, rightmost]))
        raise ReadError(
            f"Its {PurePosixPath(part).stem} has only {filled:,} filled cells, but reaches as far as {corners}. "
            "Delete what lies outside the table, or copy the table to a new workbook."
        )
    return extent


def _check_size(data: bytes, limits: Limits) -> None:
    """Refuse a workbook that is too large before loading it. The loader aborts the process if memory runs out."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    limits.check("max_upload_bytes", sum(part.file_size for part in archive.infolist()), "Unpacked, it has {} bytes")
    parts = [name for name in archive.namelist() if name.startswith("xl/")]
    if not parts:
        raise ReadError("It is a zip archive, not a workbook. Unpack it and send the files.")
    if "xl/workbook.bin" in parts:
        raise ReadError("It is a binary workbook (xlsb). Save it as xlsx or CSV.")
    cells = sum(_extent(archive, part) for part in parts if part.endswith(".xml"))
    limits.check("max_memory_bytes", BYTES_PER_CELL * cells, "As a workbook it would need about {} bytes")


def _only_table(book: fastexcel.ExcelReader) -> tuple[str, pl.DataFrame]:
    """Return the name of the sheet that holds a table, and its cells as text."""
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.height > 1 and sheet.visible == "visible"]
    tables = [sheet for sheet in filled if sheet.width > 1] or filled
    if len(tables) != 1:
        names = ", ".join(sheet.name for sheet in tables)
        raise ReadError(
            f"It has tables on several sheets ({names}). Save each sheet as a file of its own."
            if tables
            else "It is empty."
        )
    return tables[0].name, tables[0].to_polars()


def _as_text(cells: pl.DataFrame) -> pl.DataFrame:
    """Turn numbers into text at full precision, with no `.0` after a whole number."""
    return cells.with_columns(pl.selectors.numeric().cast(pl.String).str.strip_suffix(".0"))


def workbook_grid(data: bytes, limits: Limits) -> Grid:
    """Load the sheet that holds a table, and find its header."""
    _check_size(data, limits)
    book = fastexcel.read_excel(data)
    sheet, cells = _only_table(book)
    limits.check("max_channels", cells.width, "It has {} columns")
    rows = [[cell or "" for cell in row] for row in cells.head(FIRST_ROWS).rows()]
    header = find_header(rows)
    cells = cells[header + 1 :]
    # Numbers read as text keep fewer digits, so the columns that hold only numbers are read again as numbers.
    exact = book.load_sheet(sheet, header_row=None, skip_rows=header + 1, schema_sample_rows=None)
    if (exact.height, exact.width) == cells.shape:
        columns = zip(cells, exact.to_polars(), strict=True)
        cells = pl.DataFrame([new.alias(old.name) if new.dtype.is_numeric() else old for old, new in columns])

    def batches() -> Iterator[Batch]:
        step = batch_rows(cells.width)
        for start in range(0, cells.height, step):
            yield numbered(_as_text(cells.slice(start, step)), header + 2 + start)

    return Grid(rows[header], batches)
