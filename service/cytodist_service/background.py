"""What an API process does in the background. Each duty has a thread, so that a slow one holds up no other."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from cytodist_service.processes import ProcessPool
from cytodist_worker import housekeeping, webhooks
from cytodist_worker.backend import Backend, Project
from cytodist_worker.changes import purging
from cytodist_worker.hosts import Host
from cytodist_worker.jobs.reconciler import Reconciler
from cytodist_worker.records import erasures
from cytodist_worker.retrying import Attempts

SENDERS = 8
ORPHAN_SWEEP_SECONDS = 3600
SCRUB_REST = 4
"""A scrub holds up other writers. The next one waits this many times as long as it took, and takes all that are due."""


class _WebhookSender:
    def __init__(self, backend: Backend, senders: ThreadPoolExecutor) -> None:
        self._backend, self._senders = backend, senders
        self._sending: dict[str, Future[None]] = {}

    def send_due(self) -> None:
        self._sending = {id: future for id, future in self._sending.items() if not future.done()}
        with self._backend.store.database.reading() as connection:
            due = webhooks.due_jobs(connection, 32 * SENDERS)
        for job in due:
            if job.id not in self._sending:
                delivery = partial(webhooks.deliver, Project(self._backend, job.project), job.id)
                self._sending[job.id] = self._senders.submit(Attempts(delivery))


class _Eraser:
    def __init__(self, backend: Backend, pool: ProcessPool) -> None:
        self._backend, self._pool, self._rests_until = backend, pool, 0.0

    def finish_pending(self) -> None:
        with self._backend.store.database.reading() as connection:
            is_needed = bool(erasures.pending(connection))
        if is_needed and time.monotonic() > self._rests_until:
            self._rests_until = time.monotonic() + 1  # This holds if the attempt fails.
            scrub_seconds = self._pool.call(purging.finish_erasures)
            self._rests_until = time.monotonic() + SCRUB_REST * scrub_seconds


def _sweep_orphans_if_due(backend: Backend) -> None:
    if backend.is_due("swept", ORPHAN_SWEEP_SECONDS):
        housekeeping.sweep_orphans(backend.store)


@contextmanager
def running(backend: Backend) -> Iterator[None]:
    stop, senders, host = threading.Event(), ThreadPoolExecutor(SENDERS, "webhook"), Host(backend)

    def repeat(seconds: float, duty: Callable[[], object]) -> None:
        attempt = Attempts(duty)
        while not stop.wait(seconds):
            attempt()

    with ProcessPool(backend, 1, 1) as erasing:
        duties: list[tuple[float, Callable[[], object]]] = [
            (0.5, host.keep_directory),
            (0.25, host.follow_erasures),
            (0.5, Reconciler(backend).reconcile),
            (2, backend.announce),
            (0.25, _WebhookSender(backend, senders).send_due),
            (0.25, _Eraser(backend, erasing).finish_pending),
            (1, partial(housekeeping.tidy, backend)),
            (60, partial(_sweep_orphans_if_due, backend)),
        ]
        for seconds, duty in duties:
            threading.Thread(target=repeat, args=(seconds, duty), daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            senders.shutdown(wait=False, cancel_futures=True)
