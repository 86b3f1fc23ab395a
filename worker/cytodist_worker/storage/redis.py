"""Connections to Redis."""

from redis import Redis, RedisError
from redis.backoff import ExponentialBackoff
from redis.retry import Retry

from cytodist.errors import InputError


def connect(url: str, retries: int, timeout: float) -> Redis:
    """Return a client that reconnects after a restart, and never waits for ever on a lost network."""
    retry = Retry(ExponentialBackoff(cap=1, base=0.02), retries)
    try:
        return Redis.from_url(url, retry=retry, socket_timeout=timeout, socket_connect_timeout=min(timeout, 2))
    except ValueError:
        raise InputError("A Redis URL must start with redis://, rediss:// or unix://.") from None


def reason_of(error: RedisError) -> str:
    """Say for the log why a command failed. A pipeline's error starts by quoting the command, which is cut."""
    return f"{type(error).__name__}: {str(error).rpartition('caused error: ')[2][:200]}"
