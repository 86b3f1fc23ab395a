"""Blobs are large bytes that never change: uploads, events, results and the outputs of tasks. A key is like a path."""

import errno
import hashlib
import io
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from cytodist.errors import StoreError
from cytodist.numeric.arrays import Array
from cytodist_worker.storage.directory import RESERVE_BYTES
from cytodist_worker.storage.files import make_folder, replacing
from cytodist_worker.storage.outages import disk_full

WORK_FOLDER = "work"
"""Holds the outputs of tasks, in a folder for each unfinished job. They have no rows, as they can be made again."""


class MissingBlobError(StoreError):
    """A blob is gone. Usually its record has just been deleted."""

    @classmethod
    def of(cls, key: str) -> "MissingBlobError":
        return cls(f"The stored file '{key}' is missing. `cytodist verify` checks all that is stored.")


class ListedBlob(NamedTuple):
    key: str
    written: float
    """When it got its key, in seconds since 1970."""


class Blobs(Protocol):
    """A write has reached lasting storage when it returns. A read of a missing key raises MissingBlobError."""

    def put(self, key: str, content: bytes | Path) -> None:
        """Store bytes, or a file that will not be changed afterwards."""

    def copy(self, source: str, target: str) -> None: ...

    def read(self, key: str) -> bytes: ...

    def path(self, key: str) -> Path:
        """Return a local file with the blob's content. Open it at once, since it may be only a passing copy."""

    def download(self, key: str, target: Path) -> None:
        """Write the blob's content to a file of the caller's own."""

    def delete(self, keys: Sequence[str]) -> None:
        """Delete those of the blobs that exist."""

    def delete_folder(self, folder: str) -> None: ...

    def under(self, folder: str) -> Iterator[ListedBlob]:
        """List all the blobs below a folder, at any depth."""

    def folders_in(self, folder: str) -> list[str]: ...


def npy_header(dtype: DTypeLike, shape: tuple[int, ...]) -> bytes:
    """Return the start of a .npy file, whose rows can then follow a block at a time."""
    fields = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    return header.getvalue()


def array_bytes(array: Array) -> bytes:
    return b"".join([npy_header(array.dtype, array.shape), np.ascontiguousarray(array).data])


def checksum(key: str, file: BinaryIO) -> str:
    """Return a blob's SHA-256. That of an array leaves out its header, so a sample's values are hashed only once."""
    if key.endswith(".npy"):
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def _existing(key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingBlobError.of(key) from None


class LocalBlobs:
    """Blobs as files. obstore's own local store is not used, because it neither syncs a file nor links one."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, key: str, content: bytes | Path) -> None:
        target = self.root / key
        make_folder(target.parent)
        if shutil.disk_usage(self.root).free < 2 * RESERVE_BYTES:  # The last free space is left to the database.
            raise disk_full()
        with replacing(target) as path:
            if isinstance(content, bytes):
                path.write_bytes(content)
                return
            try:
                path.hardlink_to(content)
            except OSError as error:
                if error.errno not in (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP):
                    raise
                shutil.copyfile(content, path)

    def copy(self, source: str, target: str) -> None:
        with _existing(source):
            self.put(target, self.root / source)

    def read(self, key: str) -> bytes:
        with _existing(key):
            return (self.root / key).read_bytes()

    def path(self, key: str) -> Path:
        if not (path := self.root / key).exists():
            raise MissingBlobError.of(key)
        return path

    def download(self, key: str, target: Path) -> None:
        with _existing(key):
            shutil.copyfile(self.root / key, target)

    def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def delete_folder(self, folder: str) -> None:
        while (self.root / folder).exists():
            try:
                shutil.rmtree(self.root / folder)
            except OSError as error:  # Another process may be deleting from the folder, or still adding to it.
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    raise

    def under(self, folder: str) -> Iterator[ListedBlob]:
        for parent, _, names in os.walk(self.root / folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):  # A new link keeps its file's mtime, but changes its ctime.
                    yield ListedBlob(path.relative_to(self.root).as_posix(), path.stat().st_ctime)

    def folders_in(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in (self.root / folder).glob("*")]
