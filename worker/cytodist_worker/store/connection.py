"""Connections to Redis."""

from redis import Redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry


def connect(url: str, retries: int, timeout: float) -> Redis:
    """Return a client that reconnects after a restart, and never waits for ever on a lost network."""
    retry = Retry(ExponentialBackoff(cap=1, base=0.02), retries)
    return Redis.from_url(url, retry=retry, socket_timeout=timeout, socket_connect_timeout=min(timeout, 2))
