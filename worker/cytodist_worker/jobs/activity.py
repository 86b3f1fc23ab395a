"""What an RQ worker's process is computing, in memory that its supervisor can read."""

import mmap
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_LAYOUT = struct.Struct("32s64sd")


class Computation(NamedTuple):
    job: str
    stage: str
    started: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


class Activity:
    """Make one before the fork. The child writes it, and the parent reads it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _LAYOUT.size)

    @contextmanager
    def computing(self, job: str, stage: str) -> Iterator[None]:
        """Mark a block in which the process may be killed without leaving anything behind."""
        self._memory[:] = _LAYOUT.pack(job.encode(), stage.encode(), time.monotonic())
        try:
            yield
        finally:
            self._memory[:] = bytes(_LAYOUT.size)

    def current(self) -> Computation | None:
        job, stage, started = _LAYOUT.unpack(self._memory[:])
        return Computation(job.strip(b"\0").decode(), stage.strip(b"\0").decode(), started) if started else None
