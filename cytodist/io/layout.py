"""Find a table's delimiter and header among its first lines."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from cytodist.errors import ReadError

FIRST_ROWS = 1000
MISSING = ["", "na", "nan", "n/a", "#n/a", "null", "none"]
"""In lower case."""
_DIGITS = r"[\d.,'’\s]*\d[.,]?"
_NUMBER = re.compile(rf"[-+−]?({_DIGITS}(e[-+]?\d+)?|inf(inity)?)|\({_DIGITS}\)|{_DIGITS}-", re.IGNORECASE)


def first_rows(text: str, delimiter: str, count: int = FIRST_ROWS) -> list[list[str]]:
    """Split the first lines into cells."""
    try:
        return list(islice(csv.reader(io.StringIO(text), delimiter=delimiter), count))
    except csv.Error as error:
        raise ReadError(f"It is not an FCS file, and as a table it cannot be split into cells: {error}.") from None


def find_delimiter(text: str) -> str:
    """Return the delimiter that splits most lines alike. Commas come late, since they may be decimal."""
    widths = dict.fromkeys("\t;,", 0.0)
    for delimiter in filter(text.__contains__, "\t;,| "):
        rows = [row for row in first_rows(text, delimiter, 200) if row] or [[]]
        width, count = Counter(map(len, rows)).most_common(1)[0]
        names = any(len(row) >= max(width - 1, 2) and not all(map(_is_number, row)) for row in rows)
        widths[delimiter] = sum(len(row) > 1 for row in rows) / len(rows) if names else 0
        if width > 1 and names and 2 * count > len(rows):
            return delimiter
    best = max("\t;,", key=lambda delimiter: widths[delimiter])
    return best if widths[best] else "\t"


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_word(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and not _is_number(cell)


def find_header(rows: list[list[str]]) -> int:
    """Return the index of the row that names the columns, passing over titles and notes."""
    filled = [(index, row) for index, row in enumerate(rows) if "".join(row).strip()]
    if not filled:
        raise ReadError("It is empty.")
    body = [row for _, row in filled[-min(20, (len(filled) + 1) // 2) :]]
    used = {k for row in body for k, cell in enumerate(row) if cell.strip()}
    numeric = [k for k in used if 2 * sum(k < len(row) and _is_number(row[k]) for row in body) > len(body)]
    named: list[tuple[int, int]] = []
    for index, row in filled:
        cells = [row[k] if k < len(row) else "" for k in numeric]
        numbers, words = sum(map(_is_number, cells)), sum(map(is_word, cells))
        if numeric and not words and numbers == len(numeric) and named:
            break
        if words >= numbers and (words or not numeric):
            named.append((sum(bool(cell.strip()) for cell in row), index))
    if not named:
        raise ReadError("It has no row of column names above its numbers.")
    full = [index for count, index in named if count >= min(max(named)[0], max(2, len(used) - 1))]
    return full[-1] if numeric and len(used) <= 2 and full[-1] < filled[-1][0] else full[0]
