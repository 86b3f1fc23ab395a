"""What every API and worker does for its own data directory, and how it confirms its part of an erasure."""

import time
from collections.abc import Callable
from typing import cast

from cytodist_worker import housekeeping
from cytodist_worker.backend import Backend
from cytodist_worker.records import erasures
from cytodist_worker.storage.files import new_id

CONFIRMATION_SECONDS = 8
"""A process that has confirmed nothing for this long is not waited for. It catches up when it is back."""
TIDY_SECONDS = 60


def _members_key(backend: Backend) -> str:
    return f"{backend.prefix}:hosts"


class Host:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._store = backend, backend.store
        self._key = f"{_members_key(backend)}:{new_id()}"
        self._round, self._tidied = -1, time.monotonic()

    def keep_directory(self) -> None:
        """Call this several times a second. It needs no server."""
        if self._store.database.is_sqlite:
            self._store.directory.claim_for_this_host()
            self._store.directory.keep_reserve()
        self._store.scratch.sweep()

    def follow_erasures(self, stop_unwanted_tasks: Callable[[], None] = lambda: None) -> None:
        """Drop whatever the latest round of erasure has deleted, and confirm that. Call this several times a second."""
        with self._store.database.reading() as connection:
            round = erasures.latest_round(connection)
        stop_unwanted_tasks()
        if round != self._round or time.monotonic() - self._tidied > TIDY_SECONDS:
            housekeeping.prune_copies(self._store)
            self._round, self._tidied = round, time.monotonic()
        with self._backend.redis.pipeline(transaction=False) as pipeline:
            pipeline.set(self._key, round, ex=CONFIRMATION_SECONDS)
            pipeline.sadd(_members_key(self._backend), self._key)
            pipeline.execute()


def _lowest_round(backend: Backend) -> float:
    redis = backend.redis
    keys = list(cast(set[bytes], redis.smembers(_members_key(backend))))
    rounds = dict(zip(keys, cast(list[bytes | None], redis.mget(keys)) if keys else [], strict=True))
    if silent := [key for key, round in rounds.items() if round is None]:
        redis.srem(_members_key(backend), *silent)
    return min((int(round) for round in rounds.values() if round), default=float("inf"))


def all_confirm(backend: Backend, round: int, seconds: float) -> bool:
    """Wait until every living API and worker has confirmed a round. Return False if that takes too long."""
    deadline = time.monotonic() + seconds
    while _lowest_round(backend) < round:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
