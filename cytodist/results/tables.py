"""A result's numbers as a table with names, and as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from cytodist.errors import InputError
from cytodist.numeric.arrays import Floats
from cytodist.text.json import to_json

TableFormat = Literal["csv", "tsv", "xlsx"]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_cell(text: str) -> str:
    """Return text for a CSV cell, with a leading apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def format_of(path: Path) -> TableFormat:
    """Return the format that a file's ending stands for."""
    formats: tuple[TableFormat, ...] = get_args(TableFormat)
    if not (found := [format for format in formats if path.suffix.lower() == f".{format}"]):
        raise InputError(f"'{path.name}' must end in .xlsx, .csv or .tsv.")
    return found[0]


def line_of(cells: Iterable[object], delimiter: str) -> bytes:
    """Return a row as CSV or TSV in UTF-8, without a line ending."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(as_cell(own) if isinstance(own, str) else own for own in cells)
    return text.getvalue().removesuffix("\r\n").encode()


class LabelledTable(NamedTuple):
    row_names: list[str]
    column_names: list[str]
    values: Floats

    def lines(self, delimiter: str) -> Iterator[bytes]:
        """Yield the table as CSV or TSV in UTF-8. A value that is not finite is an empty cell."""
        yield line_of(["", *self.column_names], delimiter) + b"\n"
        for name, row in zip(self.row_names, self.values, strict=True):
            numbers = to_json(row)[1:-1].replace(b"null", b"").replace(b",", delimiter.encode())
            yield line_of([name], delimiter) + delimiter.encode() + numbers + b"\n"
