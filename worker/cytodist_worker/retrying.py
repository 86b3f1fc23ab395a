"""Work that goes on through an outage, and says in the log what is wrong."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from redis import RedisError

from cytodist_worker.logs import event
from cytodist_worker.storage.outages import OutageError, is_disk_full
from cytodist_worker.storage.redis import reason_of

T = TypeVar("T")
LOG_SECONDS = 10


def log_failure(error: Exception) -> None:
    if isinstance(error, RedisError):
        event("Redis is not available", logging.WARNING, cause=reason_of(error))
    elif isinstance(error, OutageError):
        event("storage is not available", logging.WARNING, cause=error.reason)
    elif is_disk_full(error):
        event("the disk is full", logging.ERROR)
    else:
        event("a background task failed", logging.ERROR, error)


class Attempts:
    """A piece of work that is called again and again, whatever goes wrong. A lasting failure is logged now and then."""

    def __init__(self, work: Callable[[], object]) -> None:
        self._work, self._logged = work, -float("inf")

    def __call__(self) -> None:
        try:
            self._work()
        except Exception as error:
            if time.monotonic() - self._logged > LOG_SECONDS:
                self._logged = time.monotonic()
                log_failure(error)


def once_available(work: Callable[[], T]) -> T:
    """Return what some work gives, once the servers that it needs answer."""
    logged = -float("inf")
    while True:
        try:
            return work()
        except (OutageError, RedisError) as error:
            if time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                log_failure(error)
        time.sleep(0.5)
