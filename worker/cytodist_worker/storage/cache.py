"""Summaries, bins and solved pairs in Redis. A cache that is full or away is not an error."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

from redis import OutOfMemoryError, Redis, RedisError, ResponseError
from redis.client import Pipeline
from redis.typing import EncodableT, FieldT

from cytodist.pipeline.cache import Cache, CacheKey
from cytodist_worker.storage.database import batches

OWNER_DIGITS = 20
"""Entries are filed under as much of a sample's hash as its id holds, so that the id is enough to remove them."""
MAX_FIELDS = 20_000
MAX_SHARED_BYTES = 32 * 2**20
REST_SECONDS = 5
"""After a lost connection the cache is left alone this long, so that no job waits on it again and again."""


class CacheServer:
    """`shares_queue` says that this is also the queue's Redis, which does not evict."""

    def __init__(self, redis: Redis, prefix: str, seconds: int, *, shares_queue: bool) -> None:
        self.redis, self.prefix, self.seconds, self._shares_queue = redis, prefix, seconds, shares_queue
        self._resting_until = 0.0

    def attempt(self, queue_commands: Callable[[Pipeline], object]) -> list[object] | None:
        """Run some commands in one pipeline, and return their replies. Return None if that failed."""
        if time.monotonic() < self._resting_until:
            return None
        try:
            with self.redis.pipeline(transaction=False) as pipeline:
                queue_commands(pipeline)
                return pipeline.execute()
        except OutOfMemoryError:
            self.give_way()
        except ResponseError:
            pass
        except RedisError:
            self._resting_until = time.monotonic() + REST_SECONDS
        return None

    def give_way(self) -> None:
        """Empty a cache that has filled the queue's Redis."""
        if self._shares_queue:
            with suppress(RedisError):
                for keys in batches(list(self.redis.scan_iter(f"{self.prefix}:*", count=5000))):
                    self.redis.delete(*keys)


class RedisCache(Cache):
    """One project's entries. Each sample has a Redis hash of its own entries, and a set of those that it shares."""

    is_on = True

    def __init__(self, server: CacheServer, project: str) -> None:
        self.server, self.prefix = server, f"{server.prefix}:{project}"

    def _key(self, kind: str, name: str) -> str:
        return f"{self.prefix}:{kind}:{name if kind == 'shared' else name[:OWNER_DIGITS]}"

    def get(self, keys: Sequence[CacheKey]) -> list[bytes | None]:
        wanted = defaultdict(list)
        for owner, name in keys:
            wanted[owner].append(name)

        def read(pipeline: Pipeline) -> None:
            for owner, names in wanted.items():
                pipeline.hmget(self._key("own", owner), names)

        if not (replies := self.server.attempt(read)):
            return super().get(keys)
        found = dict(zip(wanted, map(iter, cast(list[list[bytes | None]], replies)), strict=True))
        return [next(found[owner]) for owner, _ in keys]

    def put(self, entries: Sequence[tuple[CacheKey, bytes]]) -> None:
        hashes: dict[str, dict[FieldT, EncodableT]] = defaultdict(dict)
        for (owner, name), value in entries:
            hashes[self._key("own", owner)][name] = value

        def write(pipeline: Pipeline) -> None:
            for key, fields in hashes.items():
                pipeline.hset(key, mapping=fields)
                pipeline.expire(key, self.server.seconds)
                pipeline.hlen(key)

        sizes = cast(list[int], (self.server.attempt(write) or [])[2::3])
        if overgrown := [key for key, size in zip(hashes, sizes, strict=False) if size > MAX_FIELDS]:
            self.server.attempt(lambda pipeline: pipeline.unlink(*overgrown))

    def get_shared(self, name: str) -> bytes | None:
        replies = self.server.attempt(lambda pipeline: pipeline.get(self._key("shared", name)))
        return cast(bytes | None, replies[0]) if replies else None

    def put_shared(self, name: str, value: bytes, owners: Sequence[str]) -> None:
        def write(pipeline: Pipeline) -> None:
            for owner in set(owners):
                pipeline.sadd(self._key("shares", owner), self._key("shared", name))
                pipeline.expire(self._key("shares", owner), self.server.seconds)
            pipeline.set(self._key("shared", name), value, ex=self.server.seconds)

        if len(value) <= MAX_SHARED_BYTES:
            self.server.attempt(write)

    def forget(self, owner: str) -> None:
        """Remove all that was worked out from a sample's data, given its hash or id. This can raise RedisError."""
        own, shares, redis = self._key("own", owner), self._key("shares", owner), self.server.redis
        redis.delete(own, shares, *cast(set[bytes], redis.smembers(shares)))
