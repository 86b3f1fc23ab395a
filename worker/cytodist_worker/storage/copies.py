"""Local copies of blobs from S3, which can be mapped into memory. The processes of one data directory share them."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from cytodist_worker.storage.files import Scratch, sync

IN_USE_SECONDS = 2
"""A copy that was handed out this recently may not have been opened yet, so it is not evicted."""


class LocalCopies:
    def __init__(self, root: Path, scratch: Scratch, max_bytes: int) -> None:
        self._root, self._scratch, self._max_bytes = root, scratch, max_bytes
        self._bytes_since_eviction = 0

    def _path(self, key: str) -> Path:
        return self._root / quote(key, safe="")

    def path(self, key: str, download: Callable[[str, Path], None]) -> Path:
        """Return a blob's copy, which is downloaded if there is none."""
        path = self._path(key)
        with suppress(FileNotFoundError):  # The access time marks its use, since readers go by the modification time.
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
            return path
        self._root.mkdir(exist_ok=True)
        with self._scratch.folder() as folder:
            download(key, new := folder / "copy")
            sync(new)
            os.utime(new)
            self._bytes_since_eviction += new.stat().st_size
            new.replace(path)
        if self._bytes_since_eviction > self._max_bytes / 20:
            self.evict()
        return path

    def evict(self) -> None:
        """Remove the copies that were used longest ago, until the rest fit into the allowed space."""
        self._bytes_since_eviction, found = 0, []
        for path in self._root.glob("*"):
            with suppress(FileNotFoundError):
                found.append((path.stat(), path))
        total = 0
        for status, path in sorted(found, key=lambda each: -each[0].st_atime):
            total += status.st_size
            if total > self._max_bytes and time.time() - status.st_atime > IN_USE_SECONDS:
                path.unlink(missing_ok=True)

    def stored_keys(self) -> list[str]:
        return [unquote(path.name) for path in self._root.glob("*")]

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._path(key).unlink(missing_ok=True)
