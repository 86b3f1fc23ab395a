"""The rows that make blobs part of the store.

A blob is written first, under a key that is never used again, and its row is committed with the record that names it.
A crash in between leaves an orphan, which housekeeping sweeps up. To delete a blob, a transaction puts it in the table
`garbage`, from which housekeeping removes it.
"""

import io
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sqlalchemy import delete, insert, select

from cytodist.errors import UnavailableError
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage import schema
from cytodist_worker.storage.blobs import Blobs, MissingBlobError, checksum
from cytodist_worker.storage.files import new_id

ORPHAN_SECONDS = 2 * 3600
"""A blob that is this old and has no row is an orphan."""
FOLDERS = ("uploads", "events", "gates", "references", "jobs")
"""Every blob in these folders has a row, or is about to get one."""
GarbageKind = Literal["blob", "folder", "cache"]


class Blob(NamedTuple):
    key: str
    size: int
    sha256: str


def new_key(folder: str, suffix: str = "", id: str | None = None) -> str:
    """Return a key in a folder, by default with a new id. Samples' folders are split, so that none grows too long."""
    id = id or new_id()
    return f"{folder}/{id[:2]}/{id}{suffix}" if folder in ("uploads", "events") else f"{folder}/{id}{suffix}"


class NewBlobs:
    """The blobs that one change writes before its transaction."""

    def __init__(self, blobs: Blobs) -> None:
        self._blobs, self._started = blobs, time.time()
        self.written: dict[str, Blob] = {}
        self.kept: set[str] = set()

    def put(self, key: str, content: bytes | Path, sha256: str | None = None) -> str:
        """Write a blob, and return its key. Give its checksum if that is known already."""
        if sha256 is None:
            with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
                sha256 = checksum(key, file)
        self.written[key] = Blob(key, len(content) if isinstance(content, bytes) else content.stat().st_size, sha256)
        self._blobs.put(key, content)
        return key

    def copy(self, source: Blob, folder: str) -> str:
        key = new_key(folder, Path(source.key).suffix)
        self.written[key] = source._replace(key=key)
        self._blobs.copy(source.key, key)
        return key

    def keep(self, tx: Transaction, keys: Iterable[str | None]) -> None:
        """Give blobs their rows."""
        if time.time() - self._started > 0.9 * ORPHAN_SECONDS:
            raise UnavailableError("Storing took so long that its first files may have been swept up. Try again.")
        if rows := [self.written[key]._asdict() for key in keys if key]:
            tx.connection.execute(insert(schema.blobs), rows)
            self.kept.update(row["key"] for row in rows)


@contextmanager
def new_blobs(blobs: Blobs) -> Iterator[NewBlobs]:
    """Enclose the writing of blobs and their transaction. Those that end up with no row are deleted."""
    new = NewBlobs(blobs)
    try:
        yield new
    except UnavailableError:  # A commit whose answer was lost may have worked, so what it kept must stay.
        raise
    except Exception:
        new.kept.clear()
        raise
    finally:
        with suppress(UnavailableError):
            blobs.delete([key for key in new.written if key not in new.kept])


def described(tx: Transaction, key: str) -> Blob:
    if not (row := tx.connection.execute(select(schema.blobs).where(schema.blobs.c.key == key)).first()):
        raise MissingBlobError.of(key)
    return Blob(row.key, row.size, row.sha256)


def add_garbage(tx: Transaction, kind: GarbageKind, name: str) -> None:
    tx.connection.execute(delete(schema.garbage).where(tx.where(schema.garbage, kind=kind, name=name)))
    tx.connection.execute(insert(schema.garbage).values(project=tx.project, kind=kind, name=name))


def discard(tx: Transaction, *keys: str | None) -> None:
    for key in filter(None, keys):
        tx.connection.execute(delete(schema.blobs).where(schema.blobs.c.key == key))
        add_garbage(tx, "blob", key)


def discard_folder(tx: Transaction, folder: str) -> None:
    tx.connection.execute(delete(schema.blobs).where(schema.blobs.c.key.between(f"{folder}/", f"{folder}/~")))
    add_garbage(tx, "folder", folder)
