"""What the API and the workers share: the store, the cache and the queues."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from cytodist_worker.jobs.queues import Queues
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.cache import CacheServer, RedisCache
from cytodist_worker.storage.redis import connect
from cytodist_worker.storage.store import Store

INSTANCES_KEY = "cytodist:instances"


class Backend:
    def __init__(self, store: Store, instance: str) -> None:
        self.store, self.instance, self.settings = store, instance, store.settings
        redis_url, cache_url = self.settings.redis_url, self.settings.cache_url
        assert redis_url
        self.prefix = f"cytodist:{instance}"
        self.redis = connect(redis_url, retries=1, timeout=2)
        self.queues = Queues(self.redis, instance)
        self.cache = CacheServer(
            connect(cache_url or redis_url, retries=1, timeout=1),
            f"{self.prefix}:cache",
            self.settings.cache_seconds,
            shares_queue=cache_url in (None, redis_url),
        )

    def announce(self) -> None:
        """Tell workers that an API of this installation uses this Redis."""
        self.redis.sadd(INSTANCES_KEY, self.instance)

    def announced_instances(self) -> set[str]:
        return {name.decode() for name in cast(set[bytes], self.redis.smembers(INSTANCES_KEY))}

    def is_due(self, task: str, seconds: float) -> bool:
        """Tell whether it is this process's turn at a task that one of the processes should do at this interval."""
        return bool(self.redis.set(f"{self.prefix}:{task}", 1, nx=True, px=int(1000 * seconds)))


@dataclass
class _ThisProcess:
    backend: Backend | None = None


_this_process = _ThisProcess()


def use(backend: Backend) -> None:
    """Set the backend of the functions that RQ or a pool of processes calls in this process."""
    _this_process.backend = backend


def current_backend() -> Backend:
    assert _this_process.backend
    return _this_process.backend


def _unpickled_project(name: str, key: str | None) -> "Project":
    return Project(current_backend(), name, key)


class Project:
    """One project, and the API key that is acting in it. Projects share no record, blob or cache entry."""

    def __init__(self, backend: Backend, name: str, key: str | None = None) -> None:
        self.backend, self.name, self.key = backend, name, key
        self.store, self.settings, self.blobs = backend.store, backend.settings, backend.store.blobs
        self.cache = RedisCache(backend.cache, name)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self.store.database.reading() as connection:
            yield Transaction(connection, self.name, self.key)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self.store.database.writing(self.name) as connection:
            yield Transaction(connection, self.name, self.key)

    def __reduce__(self) -> tuple[Callable[[str, str | None], "Project"], tuple[str, str | None]]:
        """In another process, the project uses that process's own connections."""
        return _unpickled_project, (self.name, self.key)
