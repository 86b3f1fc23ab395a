"""Ordered, filtered listings in Redis, rebuilt from the records whenever Redis has lost or restarted.

The index may list too much but never too little: each hit is checked against its record.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Generic, Protocol, TypeVar, cast

from redis import Redis

from cytodist.errors import InputError, NotFoundError
from cytodist.text.json import digest
from cytodist_worker.store.files import new_id

Filter = tuple[str, str]
BATCH = 500


class Listed(Protocol):
    id: str
    created: int

    def filters(self) -> set[Filter]: ...


R = TypeVar("R", bound=Listed)


def cursor_of(record: Listed) -> str:
    """Return the record's place in a listing, as a text that sorts by age."""
    return f"{record.created:016x}{record.id}"


class Index(Generic[R]):
    def __init__(self, redis: Redis, prefix: str, load: Callable[[str], R], ids: Callable[[], Iterable[str]]) -> None:
        self.redis, self.prefix, self.load, self.ids = redis, prefix, load, ids

    def _key(self, filter: Filter | None) -> str:
        return f"{self.prefix}:{digest(filter) if filter else 'all'}"

    def _existing(self, ids: Iterable[str]) -> Iterator[R]:
        for id in ids:
            try:
                yield self.load(id)
            except NotFoundError:
                continue

    def add(self, records: Iterable[R]) -> None:
        members: dict[Filter | None, dict[str, int]] = defaultdict(dict)
        for record in records:
            for filter in (None, *record.filters()):
                members[filter][cursor_of(record)] = 0
        with self.redis.pipeline(transaction=False) as pipeline:
            for filter, cursors in members.items():
                pipeline.zadd(self._key(filter), cursors)
            pipeline.execute()

    @contextmanager
    def adding(self, records: list[R]) -> Iterator[None]:
        """Index records before they are written, in case this process dies, and after, in case Redis was wiped."""
        self.add(records)
        yield
        self.add(records)

    def remove(self, record: R, filters: Iterable[Filter | None] | None = None) -> None:
        with self.redis.pipeline(transaction=False) as pipeline:
            for filter in (None, *record.filters()) if filters is None else filters:
                pipeline.zrem(self._key(filter), cursor_of(record))
            pipeline.execute()

    def ensure(self) -> None:
        """Rebuild the index, unless it has been built since the Redis server last started."""
        marker = f"{self.prefix}:built"
        run = str(cast(dict[str, object], self.redis.info("server"))["run_id"]).encode()
        if self.redis.get(marker) != run:
            self.redis.set(token := f"{self.prefix}:building:{new_id()}", run, ex=3600)
            records = self._existing(self.ids())
            while batch := list(islice(records, BATCH)):
                self.add(batch)
            self.redis.rename(token, marker)  # Fails if Redis was wiped on the way.
            self.redis.persist(marker)

    def find(self, filters: set[Filter], cursor: str | None = None, newest_first: bool = False) -> Iterator[R]:
        """Yield the records that match every filter, from just after a cursor. Call `ensure` first."""
        if cursor is not None and not (len(cursor) == 48 and cursor.isascii() and cursor.isalnum()):
            raise InputError("The cursor is not one that this server gave.")
        keys = [self._key(filter) for filter in filters] or [self._key(None)]
        first, *others = sorted(keys, key=self.redis.zcard) if len(keys) > 1 else keys
        start, end = ("+", "-") if newest_first else ("-", "+")
        step = self.redis.zrevrangebylex if newest_first else self.redis.zrangebylex
        while batch := [
            hit.decode() for hit in cast(list[bytes], step(first, f"({cursor}" if cursor else start, end, 0, BATCH))
        ]:
            cursor, is_last = batch[-1], len(batch) < BATCH
            for key in others:
                scores = self.redis.zmscore(key, batch) if batch else []
                batch = [hit for hit, score in zip(batch, scores, strict=True) if score is not None]
            hits = set(batch)
            for record in self._existing(dict.fromkeys(hit[16:] for hit in batch)):
                if cursor_of(record) in hits and filters <= record.filters():
                    yield record
            if is_last:
                return
