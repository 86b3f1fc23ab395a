"""Processes that parse files for the API, so that a parser's crash or its memory costs one upload and no more."""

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
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the API finishes its requests.
    logs.configure(log_level)
    with suppress(OSError):  # When memory runs out, Linux should end this process rather than the API.
        Path("/proc/self/oom_score_adj").write_text("1000")


def _load_readers() -> None:
    """Import the readers and load their kernels, so that the first upload does not wait for either."""
    for module in ("cytodist.io.event_table", "cytodist.io.sheet", "cytodist_worker.store.intake"):
        import_module(module)
    from_array(np.zeros((1, 1)))


def _logged(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Log an unexpected error here, since its traceback does not reach the API."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        if not isinstance(error, CytodistError):
            logs.event("parsing failed", logging.ERROR, error)
        raise


class Parsers:
    """Runs functions in up to `count` processes, which start when first needed and are then kept.

    A process that dies breaks its whole `ProcessPoolExecutor`, so each process has an executor to itself.
    Processes are spawned, because forking one that has threads is unsafe.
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
        """Await such a call. If its process stops, the refusal names `what` it was reading."""
        try:
            return await asyncio.wrap_future(self.submit(function, *args, **kwargs))
        except ParserStoppedError:
            with reading(what):
                raise

    def call(self, what: str, function: Callable[[], R]) -> R:
        """Like `parse`, for a thread that can wait."""
        try:
            return self.submit(function).result()
        except ParserStoppedError:
            with reading(what):
                raise

    def _new_executor(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _set_up_process, (self._settings.log_level,)
        )

    def _answering(self, executor: ProcessPoolExecutor) -> tuple[ProcessPoolExecutor, int]:
        """Return an executor and its process's id. One that has died is replaced, so that no file is blamed for it."""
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
            executor, process_id = self._answering(executor)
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
