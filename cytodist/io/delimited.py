"""Split CSV, TSV and other delimited text into cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO

import polars as pl

from cytodist.errors import ReadError
from cytodist.io.grid import Batch, Grid, batch_rows, is_filled, numbered
from cytodist.io.layout import FIRST_ROWS, find_delimiter, find_header, first_rows
from cytodist.io.text import decode
from cytodist.limits import Limits

BLOCK_BYTES = 2**20
UNCUT_MULTIPLE = 6
"""The memory that decoding a file in one piece takes, as a multiple of its size."""
BINARY_CHECK_CHARACTERS = 2**16
"""How many characters at the start of a block are searched for a NUL, which shows that the file is not text."""


def _blocks(file: BinaryIO, limits: Limits) -> Iterator[bytes]:
    """Yield the file in blocks of whole lines. UTF-16, and text with no line feeds, come as a single block."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    block = file.read(BLOCK_BYTES)
    if b"\0" in block or b"\n" not in block:
        limits.check("max_memory_bytes", UNCUT_MULTIPLE * size, "As a table it would need about {} bytes")
        block += file.read()
    while block:
        yield block + file.readline()
        block = file.read(BLOCK_BYTES)


def _as_utf8(block: bytes) -> bytes:
    """Convert a block to UTF-8 with line feeds."""
    text = decode(block)
    if b"\0" not in block and not block.endswith(text.encode()):
        # The block is not UTF-8. It may have been joined from files in different encodings, so decode each line alone.
        text = "".join(map(decode, block.splitlines(keepends=True)))
    if "\0" in text[:BINARY_CHECK_CHARACTERS]:
        raise ReadError(
            "It is neither an FCS file nor a table (CSV, TSV, xlsx or Parquet). If it is text, save it as UTF-8."
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.encode()


def _lines(file: BinaryIO, limits: Limits) -> Iterator[bytes]:
    """Return the file's lines from its start, in UTF-8 and with line feeds."""
    return chain.from_iterable(io.BytesIO(_as_utf8(block)) for block in _blocks(file, limits))


def _has_row_names(names: list[str], body: list[list[str]]) -> bool:
    """Tell whether each row starts with a name that the header leaves out, as R's write.table does."""
    if not all(len(row) == len(names) + 1 and row[-1].strip() for row in body[:-1]):
        return False
    firsts = {row[0] for row in body}
    return len(firsts) == len(body) > 1 and not any(re.search(r"\d[.,]\d", first) for first in firsts)


def _has_simple_quotes(lines: list[bytes], delimiter: str) -> bool:
    """Tell whether every quote mark belongs to a quoted cell that ends on the line where it starts."""
    separator = f"[{delimiter}]"
    cell = f'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'
    return pl.Series(lines).cast(pl.String).str.contains(rf"^{cell}(?:{separator}{cell})*\n?$").all()


def _split_simple(text: bytes, delimiter: str, width: int, first_line: int) -> Batch:
    """Split text in which each line is one row, with Polars."""
    full_row = (delimiter * (width - 1) + "\n").encode()  # Polars takes the number of columns from the first row.
    cells = pl.read_csv(
        full_row + text, has_header=False, separator=delimiter, infer_schema=False, truncate_ragged_lines=True
    )[1:]
    cells.columns = [str(k) for k in range(width)]
    return numbered(cells, first_line)


def _split_quoted(lines: Iterator[bytes], count: int, delimiter: str, width: int, first_line: int) -> tuple[Batch, int]:
    """Split `count` lines, or more if a quoted cell runs on past them. Return the batch and the number of lines read.

    This is slower than Polars, but it reads a quote mark inside a cell, as in `5" tube`, as an ordinary character.
    """
    padding = re.compile(rf'(?<=") +(?=[{delimiter}]|$)')
    reader = csv.reader(
        (padding.sub("", line.decode()) for line in lines),
        delimiter=delimiter,
        skipinitialspace=delimiter != " ",
        strict=True,
    )
    rows, starts = [], []
    while reader.line_num < count:
        starts.append(first_line + reader.line_num)
        try:
            row = next(reader)
        except csv.Error:
            raise ReadError(
                f"Line {starts[-1]} has an unclosed quote, or text after a closing one. "
                "Put the whole cell in quotes, and double each quote mark inside it."
            ) from None
        rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
    cells = pl.DataFrame(rows, {str(k): pl.String for k in range(width)}, orient="row")
    return Batch(cells, pl.Series(starts, dtype=pl.UInt32)), reader.line_num


def _split(lines: Iterator[bytes], delimiter: str, width: int, first_line: int) -> Iterator[Batch]:
    """Split lines into batches of `width` columns. `first_line` is the first line's number in the file."""
    while chunk := list(islice(lines, batch_rows(width))):
        text, taken = b"".join(chunk), len(chunk)
        if b'"' not in text or _has_simple_quotes(chunk, delimiter):
            batch = _split_simple(text, delimiter, width, first_line)
        else:
            batch, taken = _split_quoted(chain(chunk, lines), len(chunk), delimiter, width, first_line)
        yield batch
        first_line += taken


def _named_cells(batch: Batch, names: list[str]) -> Batch:
    """Drop the columns that come after the last name in the header. Refuse the table if they are not empty."""
    for extra in batch.cells[:, len(names) :]:
        for line in batch.lines.filter(is_filled(extra)).head(1):
            raise ReadError(f"Line {line} has more cells than the header has names ({len(names)}).")
    return Batch(batch.cells[:, : len(names)], batch.lines)


def delimited_grid(file: BinaryIO, limits: Limits) -> Grid:
    """Find the delimiter and the header. The file must stay open while the rows are read."""
    head = b"".join(islice(_lines(file, limits), FIRST_ROWS)).decode()[:BLOCK_BYTES]
    if not head.strip():
        raise ReadError("It is empty.")
    hint = re.match(r'"?sep=(.)"?\n', head)  # Excel lets the first line name the delimiter.
    head = "\n" + head[hint.end() :] if hint else head
    delimiter = hint[1] if hint and hint[1] in "\t;,| " else find_delimiter(head)
    rows = first_rows(head, delimiter)
    header = find_header(rows)
    names, body = rows[header], [row for row in rows[header + 1 :] if row]
    if _has_row_names(names, body):
        names = ["", *names]
    widest = max(map(len, [names, *body]))
    limits.check("max_channels", widest, "It has {} columns")
    skipped = header + 1 + sum(cell.count("\n") for row in rows[: header + 1] for cell in row)

    def batches() -> Iterator[Batch]:
        lines = islice(_lines(file, limits), skipped, None)
        for batch in _split(lines, delimiter, widest + 1, skipped + 1):
            yield _named_cells(batch, names)

    return Grid(names, batches, semicolons=delimiter == ";")
