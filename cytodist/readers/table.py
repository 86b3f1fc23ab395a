"""CSV, TSV, xlsx and Parquet as people save them, to named columns.

Events, sample sheets and spillover matrices all come through here.
"""

import io
import re
import zipfile
from dataclasses import dataclass
from functools import cached_property

import fastexcel
import polars as pl

from cytodist.errors import ReadError
from cytodist.limits import Limits
from cytodist.readers.layout import FIRST_ROWS, find_delimiter, find_header, first_rows, is_word
from cytodist.readers.numbers import tidied, to_numbers
from cytodist.readers.text import decode

MOST_FOOTER_ROWS = 8
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|stdev):?", re.IGNORECASE)


@dataclass
class Table:
    """Columns of text or numbers under their names, and each row's line in the file."""

    names: list[str]
    columns: list[pl.Series]
    lines: pl.Series
    semicolons: bool = False

    @cached_property
    def numbers(self) -> list[pl.Series]:
        """Each column as floats, null where a cell is empty or is not a number."""
        return to_numbers(self.columns, self.lines, self.semicolons)

    def texts(self, column: int) -> pl.Series:
        """One column as stripped text, null where a cell is empty."""
        return self.columns[column].cast(pl.String).str.strip_chars().replace("", None)

    def words(self, column: int) -> pl.Series:
        """The rows whose cell is neither a number nor a way to write that there is none."""
        if self.numbers[column].null_count() == self.columns[column].null_count():
            return pl.Series(dtype=pl.UInt32)
        return (self.numbers[column].is_null() & tidied(self.texts(column)).is_not_null()).arg_true()

    def not_a_number(self, column: int, row: int) -> ReadError:
        found = (self.texts(column)[row] or "")[:60]
        return ReadError(f"Line {self.lines[row]} has '{found}' in column '{self.names[column]}', not a number.")


def _is_filled(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().ne("").fill_null(False) if cells.dtype == pl.String else cells.is_not_null()


def _is_footer(cells: pl.DataFrame, row: int) -> bool:
    """Tell a total, or a note under the table, from its last row."""
    filled = [(k, text) for k, cell in enumerate(cells.row(row)) if cell is not None and (text := str(cell).strip())]
    column, text = filled[0]
    is_note = len(filled) == 1 and cells.width > 1 and column == 0 and is_word(text)
    return is_note or (bool(_TOTAL.fullmatch(text)) and (cells.to_series(column).cast(pl.String) == text).sum() <= 1)


def _table(names: list[str], cells: pl.DataFrame, first_line: int, semicolons: bool = False) -> Table:
    """Drop blank rows, a footer, and columns with neither name nor content."""
    names = [re.sub(r"\s+", " ", name.replace("\u200b", "")).strip() for name in names]
    names += [""] * (cells.width - len(names))
    kept = pl.repeat(False, cells.height, eager=True)
    for column in cells:
        if not kept.all():
            kept |= _is_filled(column)
    for row in kept.arg_true().tail(MOST_FOOTER_ROWS).reverse():
        if not _is_footer(cells, row):
            break
        kept[row] = False
    columns = [(name, column.filter(kept)) for name, column in zip(names, cells, strict=False)]
    columns = [(n, c) for n, c in columns if n or _is_filled(c).any()]
    return Table([name for name, _ in columns], [c for _, c in columns], kept.arg_true() + first_line, semicolons)


def _has_row_names(names: list[str], body: list[list[str]]) -> bool:
    """Tell whether each row starts with a name that the header leaves out, as R's write.table does."""
    if not all(len(row) == len(names) + 1 and row[-1].strip() for row in body[:-1]):
        return False
    firsts = {row[0] for row in body}
    return len(firsts) == len(body) > 1 and not any(re.search(r"\d[.,]\d", first) for first in firsts)


def _delimited(data: bytes, limits: Limits) -> Table:
    text = decode(data)
    if "\0" in text[:65536]:
        raise ReadError("It is neither an FCS file nor a table (CSV, TSV, xlsx or Parquet).")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    head = text[: 2**20]
    if not head.strip():
        raise ReadError("It is empty.")
    hint = re.match(r'"?sep=(.)"?\n', head)
    head = "\n" + head[hint.end() :] if hint else head
    delimiter = hint[1] if hint and hint[1] in "\t;,| " else find_delimiter(head)
    rows = first_rows(head, delimiter)
    header = find_header(rows)
    names, body = rows[header], [row for row in rows[header + 1 :] if row]
    if _has_row_names(names, body):
        names = ["", *names]
    width = max(map(len, [names, *body])) + 1
    limits.check("max_channels", len(names), "It has {} columns")
    skipped = header + 1 + sum(cell.count("\n") for row in rows[: header + 1] for cell in row)
    line = delimiter * (width - 1) + "\n"
    cells = pl.read_csv(
        (line + "".join(text.split("\n", skipped)[skipped:])).encode(),
        has_header=False,
        separator=delimiter,
        infer_schema=False,
        truncate_ragged_lines=True,
    )[1:]
    for extra in cells[:, len(names) :]:
        for row in extra.str.contains(r"\S").arg_true().head(1):
            raise ReadError(f"Line {skipped + 1 + row} has more cells than the header has names ({len(names)}).")
    return _table(names, cells[:, : len(names)], skipped + 1, delimiter == ";")


def _workbook(data: bytes, limits: Limits) -> Table:
    parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
    limits.check("max_upload_bytes", sum(part.file_size for part in parts), "Unpacked, it has {} bytes")
    if not any(part.filename.startswith("xl/") for part in parts):
        raise ReadError("It is a zip archive, not a workbook. Unpack it and send the files.")
    book = fastexcel.read_excel(data)
    sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.height > 1 and sheet.visible == "visible"]
    tables = [sheet for sheet in filled if sheet.width > 1] or filled
    if len(tables) != 1:
        names = ", ".join(sheet.name for sheet in tables)
        raise ReadError(f"It has tables on several sheets ({names}). Save each alone." if tables else "It is empty.")
    cells = tables[0].to_polars()
    rows = [[cell or "" for cell in row] for row in cells.head(FIRST_ROWS).rows()]
    header = find_header(rows)
    # Numbers read as text keep fewer digits, so the columns that hold nothing else are read again.
    exact = book.load_sheet(tables[0].name, header_row=None, skip_rows=header + 1, schema_sample_rows=None)
    body = cells[header + 1 :]
    if (exact.height, exact.width) == body.shape:
        columns = zip(body, exact.to_polars(), strict=True)
        body = pl.DataFrame([_shortest(new).alias(old.name) if new.dtype.is_numeric() else old for old, new in columns])
    return _table(rows[header], body, header + 2)


def _shortest(numbers: pl.Series) -> pl.Series:
    return numbers.cast(pl.String).str.strip_suffix(".0")


def _parquet(data: bytes, limits: Limits) -> Table:
    scan = pl.scan_parquet(io.BytesIO(data))
    schema = scan.collect_schema()
    limits.check(
        "max_upload_bytes", 4 * len(schema) * scan.select(pl.len()).collect().item(), "Unpacked, it has {} bytes"
    )
    cells = scan.with_columns(pl.col(pl.Boolean).cast(pl.UInt8)).collect()
    plain = [column if column.dtype.is_numeric() else column.cast(pl.String) for column in cells]
    return _table(cells.columns, pl.DataFrame(plain), 1)


def read_table(data: bytes, limits: Limits) -> Table:
    """Read a table in any supported format, told from its content."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ReadError("It is an old or password-protected Excel file. Save it as xlsx or CSV.")
    reader = {b"PK\x03\x04": _workbook, b"PAR1": _parquet}.get(data[:4], _delimited)
    try:
        return reader(data, limits)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        NotImplementedError,
        UnicodeError,
        OSError,
    ) as error:
        raise ReadError(f"The table is damaged or has an unclosed quote: {str(error).splitlines()[0][:200]}") from None
