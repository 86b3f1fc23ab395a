"""Which runner is doing which task of a job. This is kept in Redis.

The claims only save work. If they are lost, each task is claimed again, found to be on disk, and marked as done.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

from redis import Redis

HEARTBEAT_SECONDS = 8
"""A worker or a runner with no heartbeat for this long is taken to be dead."""
KEPT_SECONDS = 7 * 86_400

_NOW = "local clock = redis.call('TIME'); local now = clock[1] + clock[2] / 1e6\n"
_BEAT = _NOW + "redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1]); redis.call('EXPIRE', KEYS[1], 3600)\n"
_COUNT_ALIVE = _NOW + "redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now); return redis.call('ZCARD', KEYS[1])"
# Take the first task of the current phase that is neither done nor held by a living runner.
_CLAIM = (
    _BEAT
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


class Heartbeats:
    """The names of some processes, each of which counts as alive while its heartbeat is recent by Redis's clock."""

    def __init__(self, redis: Redis, key: str) -> None:
        self.redis, self.key = redis, key

    def beat(self, name: str) -> None:
        self.redis.eval(_BEAT, 1, self.key, name, str(HEARTBEAT_SECONDS))

    def remove(self, name: str) -> None:
        self.redis.zrem(self.key, name)

    def count_alive(self) -> int:
        return cast(int, self.redis.eval(_COUNT_ALIVE, 1, self.key))


class Claim(NamedTuple):
    task: int
    deaths: int
    """How many runners have died while they held the task."""


class TaskClaims:
    """The claims on the tasks of one job."""

    def __init__(self, redis: Redis, prefix: str) -> None:
        self.redis, self.runners = redis, Heartbeats(redis, f"{prefix}:runners")
        self._done, self._holders, self._deaths = (f"{prefix}:{name}" for name in ("done", "holders", "deaths"))

    def claim(self, runner: str, phase_ends: Sequence[int]) -> Claim | None:
        """Take a task, if the current phase has one free."""
        keys = self.runners.key, self._done, self._holders, self._deaths
        reply = self.redis.eval(_CLAIM, 4, *keys, runner, *map(str, (HEARTBEAT_SECONDS, KEPT_SECONDS, *phase_ends)))
        return Claim(*cast(list[int], reply)) if reply else None

    def release(self, task: int, is_done: bool) -> int:
        """Give up a task, and return how many of the job's tasks are done."""
        with self.redis.pipeline() as pipeline:
            if is_done:
                pipeline.setbit(self._done, task, 1)
            pipeline.hdel(self._holders, str(task))
            pipeline.bitcount(self._done)
            return int(pipeline.execute()[-1])

    def note_death(self, runner: str, cause: str) -> None:
        self.runners.remove(runner)
        self.redis.hset(self._deaths, "cause", cause)
        self.redis.expire(self._deaths, KEPT_SECONDS)

    def cause_of_death(self) -> str | None:
        cause = cast(bytes | None, self.redis.hget(self._deaths, "cause"))
        return cause.decode() if cause else None

    def progress(self) -> int | None:
        """Return how many tasks are done, or None if none has been claimed yet."""
        with self.redis.pipeline(transaction=False) as pipeline:
            pipeline.exists(self._deaths)
            pipeline.bitcount(self._done)
            has_started, done = pipeline.execute()
        return int(done) if has_started else None

    def clear(self) -> None:
        self.redis.delete(self._done, self._holders, self._deaths)
