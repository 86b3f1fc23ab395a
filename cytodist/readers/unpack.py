"""Open a file whether or not it is gzipped, within the size limit."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cytodist.errors import ReadError
from cytodist.limits import Limits


@contextmanager
def unpacked(path: Path, limits: Limits, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Yield the file's content. A gzipped one is unpacked into `scratch` first."""
    with path.open("rb") as file:
        limits.check("max_upload_bytes", path.stat().st_size, "It has {} bytes")
        if file.peek(2)[:2] != b"\x1f\x8b":
            yield file
            return
        with tempfile.TemporaryFile(dir=scratch) as plain, gzip.open(file) as packed:
            try:
                while chunk := packed.read(4 * 2**20):
                    limits.check("max_upload_bytes", plain.tell() + len(chunk), "Unpacked, it has at least {} bytes")
                    plain.write(chunk)
            except (EOFError, gzip.BadGzipFile, zlib.error):
                raise ReadError("Its gzip data is truncated or damaged. Copy it again.") from None
            plain.seek(0)
            yield plain


def table_bytes(file: BinaryIO, limits: Limits) -> bytes:
    """Read a table whole, unless parsing it would take too much memory."""
    size = file.seek(0, io.SEEK_END)
    limits.check("max_memory_bytes", 6 * size, "It is not FCS, and as a table it would need about {} bytes")
    file.seek(0)
    return file.read()
