"""Summaries, bins and solved pairs in Redis. A cache that is full or away is not an error."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from redis import Redis, RedisError, ResponseError
from redis.client import Pipeline

from cytodist.pipeline.model import Cache

MAX_FIELDS = 20_000
MAX_SHARED_BYTES = 32 * 2**20
REST_SECONDS = 5
"""After a lost connection the cache is left alone this long, so that no job waits on it again and again."""


class CacheServer:
    def __init__(self, redis: Redis, seconds: int) -> None:
        self.redis, self.seconds, self._resting_until = redis, seconds, 0.0

    def attempt(self, fill: Callable[[Pipeline], object]) -> list[Any] | None:
        """Run the commands that `fill` queues, and return their replies. None if that failed."""
        if time.monotonic() < self._resting_until:
            return None
        try:
            with self.redis.pipeline(transaction=False) as pipeline:
                fill(pipeline)
                return pipeline.execute()
        except RedisError as error:
            if not isinstance(error, ResponseError):
                self._resting_until = time.monotonic() + REST_SECONDS
            return None


class RedisCache(Cache):
    """One project's entries. Each sample has a hash of its own entries and a set of those that it shares."""

    is_on = True

    def __init__(self, server: CacheServer, prefix: str) -> None:
        self.server, self.prefix = server, prefix

    def _key(self, kind: str, owner: str) -> str:
        return f"{self.prefix}:{kind}:{owner}"

    def get(self, entries: Sequence[tuple[str, str]]) -> list[bytes | None]:
        wanted = defaultdict(list)
        for owner, key in entries:
            wanted[owner].append(key)
        replies = self.server.attempt(lambda p: [p.hmget(self._key("own", o), keys) for o, keys in wanted.items()])
        if replies is None:
            return super().get(entries)
        found = {owner: iter(values) for owner, values in zip(wanted, replies, strict=True)}
        return [next(found[owner]) for owner, _ in entries]

    def put(self, entries: Sequence[tuple[str, str, bytes]]) -> None:
        fields: dict[str, dict[Any, Any]] = defaultdict(dict)
        for owner, key, value in entries:
            fields[self._key("own", owner)][key] = value

        def fill(pipeline: Pipeline) -> None:
            for key, mapping in fields.items():
                pipeline.hset(key, mapping=mapping)
                pipeline.expire(key, self.server.seconds)
                pipeline.hlen(key)

        sizes = (self.server.attempt(fill) or [])[2::3]
        if full := [key for key, size in zip(fields, sizes, strict=False) if size > MAX_FIELDS]:
            self.server.attempt(lambda pipeline: pipeline.unlink(*full))

    def get_shared(self, key: str) -> bytes | None:
        replies = self.server.attempt(lambda pipeline: pipeline.get(self._key("shared", key)))
        return bytes(replies[0]) if replies and replies[0] else None

    def put_shared(self, key: str, value: bytes, owners: Sequence[str]) -> None:
        def fill(pipeline: Pipeline) -> None:
            for owner in set(owners):
                pipeline.sadd(self._key("shares", owner), self._key("shared", key))
                pipeline.expire(self._key("shares", owner), self.server.seconds)
            pipeline.set(self._key("shared", key), value, ex=self.server.seconds)

        if len(value) <= MAX_SHARED_BYTES:
            self.server.attempt(fill)

    def forget(self, owner: str) -> bool:
        """Remove all that was worked out from one sample's data, and tell whether that could be done."""
        own = self._key("own", owner), self._key("shares", owner)
        shared = self.server.attempt(lambda pipeline: pipeline.smembers(own[1]))
        return shared is not None and self.server.attempt(lambda p: p.unlink(*own, *shared[0])) is not None
