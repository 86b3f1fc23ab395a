"""Writes that survive a crash, and locks that end with their process."""

import fcntl
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel

from cytodist.errors import NotFoundError
from cytodist.numeric.arrays import Array

R = TypeVar("R", bound=BaseModel)


def new_id() -> str:
    return uuid.uuid4().hex


def now() -> int:
    """Return the time in microseconds."""
    return time.time_ns() // 1000


def missing(kind: str, id: str) -> NotFoundError:
    return NotFoundError(f"There is no {kind} '{id[:80]}'.")


def checked_id(kind: str, id: str) -> str:
    """Return an id that is safe to use in a path. No record has any other id, so that is not found."""
    if not re.fullmatch(r"[0-9a-f]{32}", id):
        raise missing(kind, id)
    return id


def read_record(model: type[R], path: Path, kind: str, id: str) -> R:
    try:
        return model.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise missing(kind, id) from None


def names_in(folder: Path) -> list[str]:
    """List a folder that may not exist."""
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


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
def synced(path: Path) -> Iterator[BinaryIO]:
    """Write a new file, and wait for the disk."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def put(path: Path, data: bytes) -> None:
    with synced(path) as file:
        file.write(data)


def start_array(file: BinaryIO, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    """Write the header of a .npy file, whose rows can then follow a block at a time."""
    np.lib.format.write_array_header_1_0(file, {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape})


def put_array(path: Path, array: Array) -> None:
    with synced(path) as file:
        start_array(file, array.dtype, array.shape)
        file.write(np.ascontiguousarray(array).data)


def move(source: Path, target: Path) -> None:
    """Put a finished file or folder in its place, in one step."""
    source.replace(target)
    sync(target.parent)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep every other thread, process and host out."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Scratch:
    """Where things are made before they are moved into place. Nothing in it is ever needed after a crash."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yield a new folder, and remove whatever is left of it."""
        folder = self.root / new_id()
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def write(self, target: Path, data: bytes, durable: bool = True) -> None:
        """Replace a file in one step. Unless `durable`, a crash may leave the old one."""
        temporary = self.root / new_id()
        try:
            put(temporary, data)
            (move if durable else Path.replace)(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)

    def remove(self, folder: Path) -> None:
        """Remove a folder in one step. That needs no free space."""
        if folder.exists():
            moved_away = folder.replace(self.root / new_id())
            sync(folder.parent)
            shutil.rmtree(moved_away, ignore_errors=True)

    def sweep(self, seconds: float) -> None:
        """Remove what crashed processes left, once nothing in it has changed for that long."""
        for path in self.root.iterdir():
            try:
                if all(time.time() - part.stat().st_mtime > seconds for part in [path, *path.rglob("*")]):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            except FileNotFoundError:
                continue
