"""Write a result's tables as CSV, TSV or an Excel workbook. In each of them, users' text stays text."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import BinaryIO

from cytodist.errors import InputError
from cytodist.results import AnyResult
from cytodist.results.tables import TableFormat, line_of
from cytodist.sample import Metadata
from cytodist.tables.data import data_tables
from cytodist.tables.shown import shown_tables
from cytodist.tables.table import Table
from cytodist.text.messages import quoted

MAX_WORKBOOK_CELLS = 5_000_000
EXCEL_COLUMNS, EXCEL_DIGITS = 2**14, 15


def tables_of(result: AnyResult) -> dict[str, Table]:
    """Return a result's tables by name, with its main table first."""
    tables = (*shown_tables(result), *data_tables(result))
    return {own.name: own for own in sorted(tables, key=lambda own: own.name not in ("matrix", "ordination"))}


def _finite(row: Sequence[object]) -> list[object]:
    return [None if isinstance(value, float) and not math.isfinite(value) else value for value in row]


def _for_excel(value: object) -> object:
    """Excel would round a long whole number, such as a barcode."""
    return str(value) if isinstance(value, int) and abs(value) >= 10**EXCEL_DIGITS else value


def _check_workbook(tables: Sequence[Table], samples: int) -> None:
    cells = sum(len(table.headings) * samples for table in tables if table.is_of_samples)
    if cells > MAX_WORKBOOK_CELLS or any(len(table.headings) > EXCEL_COLUMNS for table in tables):
        raise InputError(
            f"A workbook can hold {MAX_WORKBOOK_CELLS:,} cells of samples' values, in up to {EXCEL_COLUMNS:,} columns. "
            f"Ask for one of the tables {quoted([table.name for table in tables], 20)}, or for CSV."
        )


def _write_workbook(tables: Sequence[Table], file: BinaryIO) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True})
        for table in tables:
            sheet = workbook.add_worksheet(table.name)
            sheet.add_write_handler(str, type(sheet).write_string)  # By default, text can become a formula or a link.
            sheet.freeze_panes(1, 1)
            sheet.set_column(0, len(table.headings) - 1, 18)
            for number, row in enumerate(chain([table.headings], table.rows)):
                if sheet.write_row(number, 0, map(_for_excel, _finite(row)), None if number else bold):
                    raise InputError(
                        f"The table '{table.name}' has too many rows for Excel, or a text that is too long. Use CSV."
                    )


def write_tables(
    result: AnyResult, metadata: Sequence[Metadata], format: TableFormat, name: str | None, file: BinaryIO
) -> None:
    """Write the named table. Without a name, a workbook gets every table, and a text file gets the first."""
    known = tables_of(result)
    if name is not None and name not in known:
        raise InputError(f"This result has no table '{name}'. It has {quoted(list(known), 20)}.")
    tables = [own.with_metadata(metadata, result.names) for own in ([known[name]] if name else known.values())]
    if format == "xlsx":
        _check_workbook(tables, len(result.samples))
        _write_workbook(tables, file)
    else:
        delimiter = "," if format == "csv" else "\t"
        file.write(line_of(tables[0].headings, delimiter) + b"\n")
        file.writelines(line_of(_finite(row), delimiter) + b"\n" for row in tables[0].rows)
