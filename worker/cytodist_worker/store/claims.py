"""Who is doing which task of a job, in Redis.

The ledger only saves work. If it is lost, each task is claimed again, found to be on disk, and ticked off.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from redis import Redis

LEASE_SECONDS = 8
"""A shift that has not been vouched for in this long is taken for dead."""
KEPT_SECONDS = 7 * 86_400

_NOW = "local clock = redis.call('TIME'); local now = clock[1] + clock[2] / 1e6\n"
_VOUCH = _NOW + "redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1]); redis.call('EXPIRE', KEYS[1], 3600)\n"
_LIVING = _NOW + "redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now); return redis.call('ZCARD', KEYS[1])"
# Take the first task of the current phase that is neither done nor held by a living shift.
_CLAIM = (
    _VOUCH
    + """
local done, holders, deaths = KEYS[2], KEYS[3], KEYS[4]
local first = redis.call('BITPOS', done, 0)
for i = 4, #ARGV do
  if first < tonumber(ARGV[i]) then
    for task = first, ARGV[i] - 1 do
      if redis.call('GETBIT', done, task) == 0 then
        local holder = redis.call('HGET', holders, task)
        if not holder or holder == ARGV[1] or tonumber(redis.call('ZSCORE', KEYS[1], holder) or 0) < now then
          redis.call('HSET', holders, task, ARGV[1])
          local died = redis.call('HINCRBY', deaths, task, (holder and holder ~= ARGV[1]) and 1 or 0)
          for k = 2, 4 do redis.call('EXPIRE', KEYS[k], ARGV[3]) end
          return {task, died}
        end
      end
    end
    return nil
  end
end
"""
)


class Roll:
    """Names that count as present for as long as they are vouched for, by Redis's own clock."""

    def __init__(self, redis: Redis, key: str) -> None:
        self.redis, self.key = redis, key

    def vouch(self, name: str) -> None:
        self.redis.eval(_VOUCH, 1, self.key, name, str(LEASE_SECONDS))

    def strike(self, name: str) -> None:
        self.redis.zrem(self.key, name)

    def count(self) -> int:
        return cast(int, self.redis.eval(_LIVING, 1, self.key))


class Claim(NamedTuple):
    task: int
    deaths: int
    """How many shifts died while they held it."""


class Ledger:
    def __init__(self, redis: Redis, prefix: str) -> None:
        self.redis, self.crew = redis, Roll(redis, f"{prefix}:crew")
        self._done, self._holders, self._deaths = (f"{prefix}:{name}" for name in ("done", "holders", "deaths"))

    def claim(self, shift: str, barriers: Sequence[int]) -> Claim | None:
        """Take a task, if the current phase has one free."""
        keys = self.crew.key, self._done, self._holders, self._deaths
        reply = self.redis.eval(_CLAIM, 4, *keys, shift, *map(str, (LEASE_SECONDS, KEPT_SECONDS, *barriers)))
        return Claim(*cast(Any, reply)) if reply else None

    def release(self, task: int, done: bool) -> int:
        """Give a task up, and return how many are done."""
        with self.redis.pipeline() as pipeline:
            if done:
                pipeline.setbit(self._done, task, 1)
            pipeline.hdel(self._holders, str(task))
            pipeline.bitcount(self._done)
            return int(pipeline.execute()[-1])

    def note_death(self, shift: str, cause: str) -> None:
        self.crew.strike(shift)
        self.redis.hset(self._deaths, "cause", cause)
        self.redis.expire(self._deaths, KEPT_SECONDS)

    def cause_of_death(self) -> str | None:
        cause = cast(bytes | None, self.redis.hget(self._deaths, "cause"))
        return cause.decode() if cause else None

    def progress(self) -> int | None:
        """Return how many tasks are done, or None if none was ever claimed."""
        with self.redis.pipeline(transaction=False) as pipeline:
            pipeline.exists(self._deaths)
            pipeline.bitcount(self._done)
            started, done = pipeline.execute()
        return int(done) if started else None

    def clear(self) -> None:
        self.redis.delete(self._done, self._holders, self._deaths)
