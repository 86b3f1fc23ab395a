"""Turn cells into numbers, whichever marks a spreadsheet used for decimals and thousands."""

from collections.abc import Iterable

import polars as pl

from cytodist.errors import ReadError
from cytodist.io.grid import Batch
from cytodist.io.layout import MISSING

_SPACED = r"^[-+]?\d{1,3}([ '’\u00a0\u202f]\d{3})+([.,]\d+)?$"
"""A number with spaces or apostrophes between its thousands."""
_ACCOUNTING_NEGATIVE = r"^\((\d[\d.,'’\s]*)\)$|^(\d[\d.,'’\s]*)-$"
"""A spreadsheet's number format can write -1.5 as (1.5) or as 1.5-."""
_FULL_WIDTH_OFFSET = 0xFEE0
_ASCII = {"−": "-"} | {chr(ord(character) + _FULL_WIDTH_OFFSET): character for character in "0123456789.,+-"}
"""ASCII replacements for the Unicode minus sign and for the full-width characters of East Asian text."""


class NotPlainError(Exception):
    """A cell starts like a number but is not a plain float, as with `1,5` or `(2.0)`."""


def _grouped(mark: str) -> str:
    """Return the pattern of a number with this mark between its thousands, such as `1,234,567.8`."""
    other = "." if mark == "," else ","
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?$"


def _ambiguous(mark: str) -> str:
    """Return the pattern of a number in which this mark could be for decimals or for thousands, such as `1,234`."""
    return rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def tidied(cells: pl.Series) -> pl.Series:
    """Strip white space from the cells, and replace the usual spellings of "no value" with null."""
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _plain(cells: pl.Series) -> pl.Series:
    """Rewrite numbers with ASCII digits, a leading minus sign and no spaces. Points and commas are left as they are."""
    if not cells.str.contains(r"[^-0-9.,]|-$").any():
        return cells
    cells = tidied(cells).str.replace_many(_ASCII).str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}")
    joined = cells.str.replace_all(r"[ '’\u00a0\u202f]", "")
    return joined.zip_with(cells.str.contains(_SPACED).fill_null(False), cells)


def _with_decimal(cells: pl.Series, mark: str) -> pl.Series:
    """Convert text to floats, given its decimal mark. A cell that is not a number becomes null."""
    thousands = "." if mark == "," else ","
    joined = cells.str.replace_all(thousands, "", literal=True)
    cells = joined.zip_with(cells.str.contains(_grouped(thousands)).fill_null(False), cells)
    return (cells.str.replace(",", ".", literal=True) if mark == "," else cells).cast(pl.Float64, strict=False)


def _votes(columns: list[pl.Series]) -> dict[str, int]:
    """Count, for the point and for the comma, the numbers which show that it is the decimal mark."""
    votes = dict.fromkeys(".,", 0)
    for cells in columns:
        for mark, other in (".,", ",."):
            decimal = cells.str.contains(rf"^[-+]?[\d{other}]*[{mark}]\d+([eE][-+]?\d+)?$")
            other_repeats = cells.str.contains(rf"^[-+]?\d{{1,3}}([{other}]\d{{3}}){{2,}}$")
            votes[mark] += len(cells.filter(decimal & ~cells.str.contains(_ambiguous(mark))))
            votes[mark] += len(cells.filter(other_repeats))
    return votes


def decimal_mark(batches: Iterable[Batch], semicolons: bool) -> str:
    """Return the table's decimal mark, judged from the first batch of rows that has an unambiguous number.

    If no batch has one, the mark is assumed to be a comma when semicolons separate the cells, and a point otherwise.
    The table is refused, however, if it then has the other mark in an ambiguous number such as 1,234. A wrong guess
    would put that number off by a factor of a thousand.
    """
    usual, unusual = (",", ".") if semicolons else (".", ",")
    doubtful: list[tuple[int, str]] = []  # The line and the text of some ambiguous numbers.
    for batch in batches:
        texts = [cells for cells in batch.cells if cells.dtype == pl.String]
        columns = [_plain(cells) for cells in texts if cells.str.contains("[.,]").any()]
        votes = _votes(columns)
        if any(votes.values()):
            return max(votes, key=lambda mark: votes[mark])
        for cells in columns:
            doubtful += [
                (batch.lines[row], cells[row]) for row in cells.str.contains(_ambiguous(unusual)).arg_true()[:1]
            ]
    if doubtful:
        line, text = min(doubtful)
        raise ReadError(
            f"Line {line} has '{text}', and no number in the table shows whether '{unusual}' marks "
            "decimals or thousands. Save it without thousands separators, and with commas between the columns."
        )
    return usual


def plain_numbers(cells: pl.DataFrame) -> list[pl.Series]:
    """Return each column as floats, null where a cell is empty or is a word.

    Raise `NotPlainError` if a cell looks like a number that only `marked_numbers` can read.
    """
    numbers = cells.cast(pl.Float64, strict=False).get_columns()
    for column, found in zip(cells, numbers, strict=True):
        has_words = found.null_count() > column.null_count()
        if has_words and column.filter(found.is_null()).str.contains(r"^\s*[-+−(\uff0d]?[\d.,]*\d").any():
            raise NotPlainError
    return numbers


def marked_numbers(cells: pl.DataFrame, mark: str) -> list[pl.Series]:
    """Return each column as floats with this decimal mark, null where a cell is empty or is not a number."""
    return [
        _with_decimal(_plain(column), mark) if column.dtype == pl.String else column.cast(pl.Float64)
        for column in cells
    ]
