"""Summaries, bins and solved pairs in Redis. A cache that is full or away is not an error."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import cast

from redis import Redis, RedisError, ResponseError
from redis.client import Pipeline
from redis.typing import EncodableT, FieldT

from cytodist.pipeline.cache import Cache, CacheKey

MAX_FIELDS = 20_000
MAX_SHARED_BYTES = 32 * 2**20
REST_SECONDS = 5
"""After a lost connection the cache is left alone this long, so that no job waits on it again and again."""


class CacheServer:
    def __init__(self, redis: Redis, seconds: int) -> None:
        self.redis, self.seconds, self._resting_until = redis, seconds, 0.0

    def attempt(self, queue_commands: Callable[[Pipeline], object]) -> list[object] | None:
        """Run some commands in one pipeline, and return their replies. Return None if that failed."""
        if time.monotonic() < self._resting_until:
            return None
        try:
            with self.redis.pipeline(transaction=False) as pipeline:
                queue_commands(pipeline)
                return pipeline.execute()
        except RedisError as error:
            if not isinstance(error, ResponseError):
                self._resting_until = time.monotonic() + REST_SECONDS
            return None


class RedisCache(Cache):
    """One project's entries. Each sample has a Redis hash of its own entries, and a set of those that it shares."""

    is_on = True

    def __init__(self, server: CacheServer, prefix: str) -> None:
        self.server, self.prefix = server, prefix

    def _key(self, kind: str, owner: str) -> str:
        return f"{self.prefix}:{kind}:{owner}"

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

    def forget(self, owner: str) -> bool:
        """Remove all that was worked out from one sample's data, and tell whether that could be done."""
        own, shares = self._key("own", owner), self._key("shares", owner)
        if not (replies := self.server.attempt(lambda pipeline: pipeline.smembers(shares))):
            return False
        shared = cast(set[bytes], replies[0])
        return self.server.attempt(lambda pipeline: pipeline.unlink(own, shares, *shared)) is not None
