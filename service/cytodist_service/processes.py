"""Child processes that do the API's heavy work, so that no request can stall the API or take it down.

They are forked from a server process that has loaded the solvers, so a new one is ready in a few milliseconds.
"""

import asyncio
import logging
import multiprocessing
import os
import signal
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Self, TypeVar, cast

from redis import RedisError

from cytodist.errors import CytodistError
from cytodist_worker import logs
from cytodist_worker.backend import Backend, use
from cytodist_worker.settings import Settings
from cytodist_worker.storage.outages import OutageError
from cytodist_worker.storage.store import Store

R = TypeVar("R")
_CONTEXT = multiprocessing.get_context("forkserver")
_READY = "ready"
_Call = tuple[dict[str, str] | None, Callable[[], object]]
"""A function to call, after the fields that its lines in the log get."""


class ProcessStoppedError(Exception):
    """A child process ended, or ran out of memory or time, before it had an answer."""

    def __init__(self, *, timed_out: bool = False) -> None:
        self.timed_out = timed_out


def start_fork_server() -> None:
    """Start the process that the children are forked from. It takes a few seconds to load, and this does not wait."""
    _CONTEXT.set_forkserver_preload(["cytodist_service.preloaded"])
    forkserver.ensure_running()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _outcome(call: Callable[[], object]) -> tuple[object, BaseException | None]:
    """Return a call's value or its error. An error's cause is logged here, since it does not reach the API."""
    try:
        return call(), None
    except OutageError as error:
        logs.event("storage is not available", logging.WARNING, cause=error.reason)
        return None, error
    except (CytodistError, RedisError, OSError, MemoryError) as error:
        return None, error
    except Exception as error:
        logs.event("a child process failed", logging.ERROR, error)
        return None, RuntimeError(type(error).__name__)


def _serve(pipe: "Connection[object, _Call]", settings: Settings, instance: str) -> None:
    """Be a child process: answer calls until the pipe closes."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the API finishes its requests.
    logs.configure(settings.log_level)
    with suppress(OSError):  # When memory runs out, Linux should end this process rather than the API.
        Path("/proc/self/oom_score_adj").write_text("1000")
    use(Backend(Store(settings), instance))
    with suppress(EOFError, ConnectionError):
        pipe.send(_READY)
        while True:
            scope, call = pipe.recv()
            logs.scope.set(scope)
            pipe.send(_outcome(call))
            del call


class _Child:
    def __init__(self, backend: Backend) -> None:
        self.pipe, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=_serve, args=(theirs, backend.settings, backend.instance), daemon=True)
        self.process.start()
        theirs.close()
        self.pipe.recv()
        self.has_been_idle = False

    def kill(self) -> None:
        self.process.kill()
        self.process.join(5)


class ProcessPool:
    """Runs calls in child processes, which start when they are first needed and are then kept.

    One project gets at most `per_project` of them at a time, and the pool has more, so another always finds one free.
    """

    def __init__(self, backend: Backend, size: int, per_project: int) -> None:
        self._backend, self._threads = backend, ThreadPoolExecutor(size, "child")
        self._idle, self._all, self._is_closed = list[_Child](), set[_Child](), False
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, per_project))

    def _take(self) -> _Child:
        with suppress(IndexError):
            return self._idle.pop()  # The latest is taken, because it has most in its caches.
        self._all.add(child := _Child(self._backend))
        return child

    def call(self, function: Callable[[], R], seconds: float | None = None, scope: dict[str, str] | None = None) -> R:
        """Call a function in a child, and wait. The function and its value or error are pickled.

        Raises `ProcessStoppedError` if the child dies, runs out of memory, or takes longer than `seconds`.
        """
        if self._is_closed:
            raise ProcessStoppedError
        child, has_answered, died_while_idle = self._take(), False, False
        try:
            child.pipe.send((scope, function))
            if not child.pipe.poll(seconds):
                raise ProcessStoppedError(timed_out=True)
            value, error = child.pipe.recv()
            has_answered = not isinstance(error, MemoryError)
        except ConnectionError:  # The child died without reading the call.
            died_while_idle = child.has_been_idle
        except EOFError:
            pass
        finally:
            if not has_answered:
                child.kill()
                self._all.discard(child)
        if died_while_idle:
            return self.call(function, seconds, scope)
        if not has_answered:
            raise ProcessStoppedError
        child.has_been_idle = True
        self._idle.append(child)
        if error:
            raise error
        return cast(R, value)

    async def run(self, project: str, function: Callable[[], R], seconds: float | None = None) -> R:
        """Like `call`, for a request."""
        async with self._turns[project]:
            return await asyncio.wrap_future(self._threads.submit(self.call, function, seconds, logs.scope.get()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for child in list(self._all):
            child.kill()
        self._threads.shutdown()
