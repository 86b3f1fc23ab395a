"""A job's result, with its labels. The library and the client return the same."""

import csv
import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from cytodist.bundle import Bundle, to_json
from cytodist.errors import InputError
from cytodist.numeric.arrays import Floats
from cytodist.specs.labels import label
from cytodist.text.names import distinct_names

if TYPE_CHECKING:
    from cytodist.analysis.library import Library

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def as_cell(text: str) -> str:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def json_fields(result: Bundle) -> Bundle:
    """Return a job's output without the parts that are kept beside its JSON."""
    return {name: value for name, value in result.items() if name not in ("matrix", "library")}


class Result(dict[str, Any]):
    """The result as the service's JSON has it, but with `matrix` as an array. Its fields are also attributes.

    In `matrix`, a value that is undefined or infinite is NaN.
    """

    library: "Library | None" = None
    """The samples, recipe and bins of distances that were computed in this process."""

    @classmethod
    def of(cls, fields: Bundle) -> "Result":
        result = cls(orjson.loads(to_json(json_fields(fields))))
        result.library = fields.get("library")
        if "matrix" in fields:
            result["matrix"] = matrix = np.asarray(fields["matrix"], np.float64)
            if np.isinf(matrix).any():
                result["matrix"] = np.where(np.isinf(matrix), np.nan, matrix)
        return result

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"This result has no '{name}'. It has {', '.join(self)}.")
        return self[name]

    def table(self, part: str | None = None) -> tuple[list[str], list[str], Floats]:
        """Return row names, column names and values: of the `matrix` by default, or of the `diversity`."""
        names = distinct_names(self["names"])
        part = part or next((name for name in ("matrix", "ordination") if name in self), "diversity")
        if part == "matrix":
            return names, distinct_names(self.get("against_names", self["names"])), self["matrix"]
        if part == "ordination":
            values = np.array(self["ordination"]["coordinates"], np.float64)
            return names, [f"PCo{axis + 1}" for axis in range(values.shape[1])], values
        if not isinstance(rows := self.get(part), list):
            raise InputError("Only distances, diversity and an analysis's coordinates come as a table. Use JSON.")
        return names, [label(row["measure"]) for row in rows], np.array([row["values"] for row in rows], np.float64).T

    def to_pandas(self, part: str | None = None) -> Any:
        """Return `table` as a pandas data frame. Needs pandas."""
        import pandas

        rows, columns, values = self.table(part)
        return pandas.DataFrame(values, index=rows, columns=columns)

    def to_text(self, delimiter: str = ",", part: str | None = None) -> Iterator[bytes]:
        """Return the lines of `table` as CSV or TSV in UTF-8. A null value is an empty cell."""
        rows, columns, values = self.table(part)

        def line(cells: list[str]) -> bytes:
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter, lineterminator="").writerow(map(as_cell, cells))
            return text.getvalue().encode()

        def lines() -> Iterator[bytes]:
            yield line(["", *columns]) + b"\n"
            for name, row in zip(rows, values, strict=True):
                numbers = to_json(row)[1:-1].replace(b"null", b"").replace(b",", delimiter.encode())
                yield line([name]) + delimiter.encode() + numbers + b"\n"

        return lines()
