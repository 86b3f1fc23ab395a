"""Find a table's delimiter and header among its first lines."""

import csv
import io
import re
from collections import Counter
from itertools import islice

from cytodist.errors import ReadError

FIRST_ROWS = 1000
"""The header is looked for among this many rows."""
DELIMITER_ROWS = 200
"""The delimiter is chosen from this many rows."""
BODY_ROWS = 20
"""At most this many rows, from the end of the first `FIRST_ROWS`, are taken as examples of the table's data."""
MISSING = ["", "na", "nan", "n/a", "#n/a", "null", "none"]
"""The ways to write that a cell has no value, in lower case."""
_DIGITS = r"[\d.,'’\s]*\d[.,]?"
_NUMBER = re.compile(rf"[-+−]?({_DIGITS}(e[-+]?\d+)?|inf(inity)?)|\({_DIGITS}\)|{_DIGITS}-", re.IGNORECASE)


def first_rows(text: str, delimiter: str, count: int = FIRST_ROWS) -> list[list[str]]:
    """Split the first lines into cells."""
    try:
        return list(islice(csv.reader(io.StringIO(text), delimiter=delimiter), count))
    except csv.Error as error:
        raise ReadError(f"It is not an FCS file, and as a table it cannot be split into cells: {error}.") from None


def find_delimiter(text: str) -> str:
    """Return the delimiter that separates the cells of a table.

    A delimiter fits if it splits most lines into the same number of cells, and one of the lines could be a header. The
    first delimiter that fits is returned. Commas are tried after tabs and semicolons, since they may be decimal marks.
    If none fits, return whichever of tab, semicolon and comma splits the largest share of the lines.
    """
    share_split = dict.fromkeys("\t;,", 0.0)
    for delimiter in "\t;,| ":
        if delimiter not in text:
            continue
        rows = [row for row in first_rows(text, delimiter, DELIMITER_ROWS) if row] or [[]]
        width, count = Counter(map(len, rows)).most_common(1)[0]
        has_names = any(len(row) >= max(width - 1, 2) and not all(map(_is_number, row)) for row in rows)
        share_split[delimiter] = len([row for row in rows if len(row) > 1]) / len(rows) if has_names else 0
        if width > 1 and has_names and 2 * count > len(rows):
            return delimiter
    best = max("\t;,", key=lambda delimiter: share_split[delimiter])
    return best if share_split[best] else "\t"


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor a missing value."""
    return cell.strip().lower() not in MISSING and not _is_number(cell)


def _is_mostly_numbers(rows: list[list[str]], column: int) -> bool:
    return 2 * len([row for row in rows if column < len(row) and _is_number(row[column])]) > len(rows)


def find_header(rows: list[list[str]]) -> int:
    """Return the index of the row that names the columns, passing over titles and notes.

    The last rows show which columns hold numbers. A candidate for the header has words in those columns, and comes
    before the numbers start. The header is the first candidate that fills about as many cells as the data does.
    """
    filled = [(index, row) for index, row in enumerate(rows) if "".join(row).strip()]
    if not filled:
        raise ReadError("It is empty.")
    body = [row for _, row in filled[-min(BODY_ROWS, (len(filled) + 1) // 2) :]]
    used = {k for row in body for k, cell in enumerate(row) if cell.strip()}
    numeric = [k for k in used if _is_mostly_numbers(body, k)]
    candidates: dict[int, int] = {}  # The number of filled cells in each candidate, by its index.
    for index, row in filled:
        cells = [row[k] if k < len(row) else "" for k in numeric]
        numbers, words = len(list(filter(_is_number, cells))), len(list(filter(is_word, cells)))
        if numeric and not words and numbers == len(numeric) and candidates:
            break
        if words >= numbers and (words or not numeric):
            candidates[index] = len([cell for cell in row if cell.strip()])
    if not candidates:
        raise ReadError("It has no row of column names above its numbers.")
    enough_cells = min(max(candidates.values()), max(2, len(used) - 1))
    full = [index for index, count in candidates.items() if count >= enough_cells]
    # In a table of one or two columns, a note above the header can fill as many cells as the header does.
    # In such a table the last candidate is the header, provided that there are rows under it.
    last_filled, _ = filled[-1]
    return full[-1] if numeric and len(used) <= 2 and full[-1] < last_filled else full[0]
