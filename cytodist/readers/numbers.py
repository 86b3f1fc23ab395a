"""Cells to numbers, whichever marks a spreadsheet used for decimals and thousands."""

import polars as pl

from cytodist.errors import ReadError
from cytodist.readers.layout import MISSING

_SPACED = r"^[-+]?\d{1,3}([ '’\u00a0\u202f]\d{3})+([.,]\d+)?$"


def _grouped(mark: str) -> str:
    other = "." if mark == "," else ","
    return rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?$"


def _ambiguous(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


def tidied(cells: pl.Series) -> pl.Series:
    """Strip cells, and make the usual spellings of "no value" null."""
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _plain(cells: pl.Series) -> pl.Series:
    cells = tidied(cells).str.replace("−", "-", literal=True)
    joined = cells.str.replace_all(r"[ '’\u00a0\u202f]", "")
    return joined.zip_with(cells.str.contains(_SPACED).fill_null(False), cells)


def _with_decimal(cells: pl.Series, mark: str) -> pl.Series:
    thousands = "." if mark == "," else ","
    joined = cells.str.replace_all(thousands, "", literal=True)
    cells = joined.zip_with(cells.str.contains(_grouped(thousands)).fill_null(False), cells)
    return (cells.str.replace(",", ".", literal=True) if mark == "," else cells).cast(pl.Float64, strict=False)


def _decimal_mark(columns: list[pl.Series], lines: pl.Series, semicolons: bool) -> str:
    """Decide from all of a table's numbers, and refuse to guess whether 1,234 is more than a thousand."""
    votes = dict.fromkeys(".,", 0)
    for cells in columns:
        for mark, other in (".,", ",."):
            decimal = cells.str.contains(rf"^[-+]?[\d{other}]*[{mark}]\d+([eE][-+]?\d+)?$")
            votes[mark] += int((decimal & ~cells.str.contains(_ambiguous(mark))).sum())
            votes[mark] += int(cells.str.contains(rf"^[-+]?\d{{1,3}}([{other}]\d{{3}}){{2,}}$").sum())
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    usual, unusual = ",." if semicolons else ".,"
    for cells in columns:
        for row in cells.str.contains(_ambiguous(unusual)).arg_true().head(1):
            raise ReadError(
                f"Line {lines[row]} has '{cells[row]}', and no number in the table shows whether '{unusual}' marks "
                "decimals or thousands. Save it without thousands separators, and with commas between the columns."
            )
    return usual


def to_numbers(columns: list[pl.Series], lines: pl.Series, semicolons: bool) -> list[pl.Series]:
    """Return each column as floats, null where a cell is empty or is not a number."""
    if not all(cells.dtype == pl.String for cells in columns):
        texts = iter(to_numbers([cells for cells in columns if cells.dtype == pl.String], lines, semicolons))
        return [next(texts) if cells.dtype == pl.String else cells.cast(pl.Float64) for cells in columns]
    frame = pl.DataFrame({str(k): cells for k, cells in enumerate(columns)})
    numbers = frame.cast(pl.Float64, strict=False).get_columns()
    odd = [cells for cells, found in zip(columns, numbers, strict=True) if found.null_count() > cells.null_count()]
    if not semicolons and not any(cells.str.contains(r"^\s*[-+−]?[\d.,]*\d").any() for cells in odd):
        return numbers
    plain = [_plain(cells) for cells in columns]
    mark = _decimal_mark(plain, lines, semicolons)
    return [_with_decimal(cells, mark) for cells in plain]
