"""What an API process does in the background: run the reconciler, and send webhooks."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from redis import RedisError

from cytodist_worker.backend import Backend
from cytodist_worker.logs import event
from cytodist_worker.reconciler import reconcile
from cytodist_worker.webhooks import deliver

TICK_SECONDS = 0.25


def _attempt(work: Callable[[], None]) -> None:
    """Run a piece of work without letting any error escape. The work will be tried again on a later tick."""
    try:
        work()
    except RedisError:
        return
    except Exception as error:
        event("a background task failed", logging.ERROR, error)


@contextmanager
def running(backend: Backend) -> Iterator[None]:
    """Run the background work on its own threads for as long as the context is open."""
    stop, senders = threading.Event(), ThreadPoolExecutor(8, "webhook")
    sending: dict[tuple[str, str], Future[None]] = {}

    def tick() -> None:
        nonlocal sending
        reconcile(backend)
        sending = {marker: future for marker, future in sending.items() if not future.done()}
        for name, id in set(backend.directory.markers(backend.directory.webhooks)) - set(sending):
            sending[name, id] = senders.submit(_attempt, partial(deliver, backend, backend.project(name), id))

    def loop() -> None:
        while not stop.wait(TICK_SECONDS):
            _attempt(tick)

    thread = threading.Thread(target=loop, name="background", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(2)
        senders.shutdown(wait=False, cancel_futures=True)
