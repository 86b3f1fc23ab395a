"""Processes that parse files for the API, so that a parser that crashes or runs out of memory fails only one upload."""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from queue import LifoQueue
from typing import ParamSpec, Self, TypeVar

import numpy as np

from cytodist.errors import CytodistError, ReadError
from cytodist.io.files import from_array, reading
from cytodist_worker import logs
from cytodist_worker.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")


class ParserStoppedError(ReadError):
    """The process that was parsing a file ended before it had an answer."""


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _set_up_process(log_level: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # Ctrl-C reaches every process. Ignore it here, so that the API can finish the requests that are under way.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logs.configure(log_level)
    with suppress(OSError):  # When memory runs out, Linux should end this process rather than the API.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _load_readers() -> None:
    """Import the readers and load their kernels, so that the first upload does not wait for either."""
    for module in ("cytodist.io.event_table", "cytodist.io.sheet", "cytodist_worker.store.intake"):
        import_module(module)
    from_array(np.zeros((1, 1)))


def _logged(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function, and log any unexpected error in this process, because its traceback does not reach the API."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        if not isinstance(error, CytodistError):
            logs.event("parsing failed", logging.ERROR, error)
        raise


class Parsers:
    """A pool that runs functions in up to `count` processes, which start when first needed and are then kept.

    A process that dies breaks its whole `ProcessPoolExecutor`, so each process has an executor to itself.
    Processes are spawned, because forking a process that has threads is unsafe.
    """

    def __init__(self, count: int, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(count, "parser")
        self._idle = LifoQueue[ProcessPoolExecutor]()
        self._is_closed = False
        for _ in range(count):
            self._idle.put(self._new_executor())

    def submit(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        """Call a module-level function in one of the processes. Its arguments, result and errors are pickled.

        The future raises `ParserStoppedError` if the process dies, or runs out of memory or time.
        """
        return self._threads.submit(self._run, partial(_logged, function, *args, **kwargs))

    async def parse(self, what: str, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Like `submit`, but await the result. If the process stops, the error names `what` as the file being read."""
        try:
            return await asyncio.wrap_future(self.submit(function, *args, **kwargs))
        except ParserStoppedError:
            with reading(what):
                raise

    def call(self, what: str, function: Callable[[], R]) -> R:
        """Like `parse`, but block the calling thread until the result is ready."""
        try:
            return self.submit(function).result()
        except ParserStoppedError:
            with reading(what):
                raise

    def _new_executor(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _set_up_process, (self._settings.log_level,)
        )

    def _live_executor(self, executor: ProcessPoolExecutor) -> tuple[ProcessPoolExecutor, int]:
        """Return an executor whose process is alive, and that process's id.

        If the given executor's process has died, a new executor replaces it, so that the next file is not blamed.
        """
        try:
            return executor, executor.submit(os.getpid).result()
        except BrokenProcessPool:
            if self._is_closed:
                raise
        executor = self._new_executor()
        return executor, executor.submit(os.getpid).result()

    def _run(self, call: Callable[[], R]) -> R:
        executor = self._idle.get()
        try:
            executor, process_id = self._live_executor(executor)
            future = executor.submit(call)
            if not wait([future], self._settings.max_parse_seconds).done:
                os.kill(process_id, signal.SIGKILL)
                wait([future])
                raise ParserStoppedError(
                    f"Parsing it took longer than the limit of {self._settings.max_parse_seconds:g} seconds "
                    "(CYTODIST_MAX_PARSE_SECONDS), so nothing was stored. Send it in smaller parts."
                )
            return future.result()
        except (BrokenProcessPool, MemoryError):
            logs.event("a parsing process stopped", logging.WARNING)
            raise ParserStoppedError(
                "The process that was parsing it stopped, so nothing was stored. The file may be damaged, or too large "
                "for the server's memory. Export it again, or send it in parts."
            ) from None
        finally:
            self._idle.put(executor)

    def __enter__(self) -> Self:
        self.submit(_load_readers)
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in multiprocessing.active_children():
            process.kill()
        self._threads.shutdown()
        while not self._idle.empty():
            self._idle.get().shutdown()
