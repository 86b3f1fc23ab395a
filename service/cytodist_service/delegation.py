"""The work that the API hands to its child processes, and what a caller is told if such a process stops."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Self, TypeVar

from cytodist.errors import CytodistError, LimitError, ReadError
from cytodist.io.files import reading
from cytodist.pipeline.threads import cores
from cytodist.specs.jobs import AnyJobSpec
from cytodist_service.processes import ProcessPool, ProcessStoppedError
from cytodist_worker.backend import Backend, Project
from cytodist_worker.jobs.submission import submit
from cytodist_worker.logs import event
from cytodist_worker.records.jobs import JobRecord

R = TypeVar("R")
MIN_REQUEST_SECONDS = 60


def _load_table_readers() -> None:
    """Polars starts threads, so the fork server cannot import it."""
    for module in ("cytodist.io.event_table", "cytodist.io.sheet"):
        import_module(module)


class Delegate:
    """Has two pools, so that a job never waits for the uploads that are being parsed."""

    def __init__(self, backend: Backend) -> None:
        self._parse_seconds, self._stack = backend.settings.max_parse_seconds, ExitStack()
        per_project = cores() + 1  # A small table need not wait while large ones take all the cores.
        self._parsers = self._stack.enter_context(ProcessPool(backend, per_project + 1, per_project))
        self._others = self._stack.enter_context(ProcessPool(backend, 2 * per_project, per_project))

    def __enter__(self) -> Self:
        for pool in (self._parsers, self._others):
            pool.call(_load_table_readers)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    async def parse(self, project: Project, what: str, function: Callable[[], R]) -> R:
        """Read a user's file. If the process stops, the refusal names `what` it was reading."""
        try:
            return await self._parsers.run(project.name, function, self._parse_seconds)
        except ProcessStoppedError as error:
            event("a parsing process stopped", logging.WARNING)
            with reading(what):
                raise ReadError(
                    f"Parsing it took longer than the limit of {self._parse_seconds:g} seconds "
                    "(CYTODIST_MAX_PARSE_SECONDS), so nothing was stored. Send it in smaller parts."
                    if error.timed_out
                    else "The process that was parsing it stopped, so nothing was stored. The file may be damaged, or "
                    "too large for the server's memory. Export it again, or send it in parts."
                ) from None

    def _stopped(self, error: ProcessStoppedError) -> CytodistError:
        event("a child process stopped", logging.WARNING)
        if error.timed_out:
            return LimitError("The request took longer than the limit (CYTODIST_MAX_PARSE_SECONDS).")
        return CytodistError("The process that was handling the request stopped. The server may be short of memory.")

    @property
    def _seconds(self) -> float:
        return max(self._parse_seconds, MIN_REQUEST_SECONDS)

    async def run(self, project: Project, function: Callable[[], R]) -> R:
        """Do other work whose size the request decides, such as a report."""
        try:
            return await self._others.run(project.name, function, self._seconds)
        except ProcessStoppedError as error:
            raise self._stopped(error) from None

    async def submit(self, project: Project, spec: AnyJobSpec, idempotency_key: str) -> JobRecord:
        """Accept a job. One whose process is lost while it is run at once goes to the workers instead."""
        accept = partial(submit, project, spec, idempotency_key)
        try:
            return await self._others.run(project.name, accept, self._seconds)
        except ProcessStoppedError as error:
            if error.timed_out:
                raise self._stopped(error) from None
        return await self.run(project, partial(accept, has_overrun=True))
