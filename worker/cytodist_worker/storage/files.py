"""Local files: writes that survive a crash, locks that end with their process, and scratch space."""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_FILE = ".lock"
UNLOCKED_SECONDS = 2
"""A scratch folder has no lock for an instant after it is made, so one that is younger than this is never swept."""


def new_id() -> str:
    return uuid.uuid4().hex


def now() -> int:
    """Return the time in microseconds."""
    return time.time_ns() // 1000


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to. The file then takes the place of `target` in one step that survives a crash."""
    temporary = target.with_name(f"{target.name}.{new_id()}")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(target)
        sync(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, may_wait: bool = True) -> Iterator[None]:
    """Keep every other thread and process out. Unless `may_wait`, raise BlockingIOError if one holds the lock."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if may_wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


class Scratch:
    """Where files are made before they are stored. Nothing in it is needed after a crash."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yield a new folder, and remove it afterwards. Its lock shows that its process is alive."""
        folder = self.root / new_id()
        folder.mkdir()
        try:
            with locked(folder / LOCK_FILE):
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def sweep(self) -> None:
        """Remove the folders of processes that have died."""
        for folder in self.root.iterdir():
            with suppress(BlockingIOError, FileNotFoundError, NotADirectoryError):
                if time.time() - folder.stat().st_mtime > UNLOCKED_SECONDS:
                    with locked(folder / LOCK_FILE, may_wait=False):
                        shutil.rmtree(folder)
