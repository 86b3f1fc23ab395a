"""A result's numbers as a table with names, and as CSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from cytodist.numeric.arrays import Floats
from cytodist.text.json import to_json

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_cell(text: str) -> str:
    """Return text for a CSV cell, with a leading apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _joined(cells: list[str], delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="").writerow(map(as_cell, cells))
    return text.getvalue().encode()


class LabelledTable(NamedTuple):
    row_names: list[str]
    column_names: list[str]
    values: Floats

    def lines(self, delimiter: str) -> Iterator[bytes]:
        """Yield the table as CSV or TSV in UTF-8. A value that is not finite is an empty cell."""
        yield _joined(["", *self.column_names], delimiter) + b"\n"
        for name, row in zip(self.row_names, self.values, strict=True):
            numbers = to_json(row)[1:-1].replace(b"null", b"").replace(b",", delimiter.encode())
            yield _joined([name], delimiter) + delimiter.encode() + numbers + b"\n"
