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

_DAMAGED_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)


def _is_gzipped(file: io.BufferedReader) -> bool:
    return file.peek(2)[:2] == b"\x1f\x8b"


@contextmanager
def unpacked(path: Path, limits: Limits, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Yield the file's content. A gzipped file is first unpacked to a temporary file in the folder `scratch`."""
    with path.open("rb") as file:
        limits.check("max_upload_bytes", path.stat().st_size, "It has {} bytes")
        if not _is_gzipped(file):
            yield file
            return
        with tempfile.TemporaryFile(dir=scratch) as plain, gzip.open(file) as packed:
            try:
                while chunk := packed.read(4 * 2**20):
                    limits.check("max_upload_bytes", plain.tell() + len(chunk), "Unpacked, it has at least {} bytes")
                    plain.write(chunk)
            except _DAMAGED_GZIP:
                raise ReadError("Its gzip data is truncated or damaged. Copy it again.") from None
            plain.seek(0)
            yield plain


def first_bytes(path: Path, count: int) -> bytes:
    """Return the first `count` bytes of a file, unpacked if it is gzipped. Damaged gzip data gives empty bytes."""
    with path.open("rb") as file:
        try:
            return (gzip.open(file) if _is_gzipped(file) else file).read(count)
        except _DAMAGED_GZIP:
            return b""
