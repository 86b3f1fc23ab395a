"""The cache of summaries, bins and solved pairs, as jobs see it."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from cytodist.pipeline.encoding import decode, encode

T = TypeVar("T")
VERSION = 4
"""Part of the name of every cache entry and task output, so that an upgrade never picks up another version's work.

Raise it when an algorithm's output changes, or its type, or the way in which a job is cut into tasks."""
MAX_ENTRY_BYTES = 2 * 2**20


class CacheKey(NamedTuple):
    owner: str
    """The hash of the sample that the entry was worked out from. The entry is removed with that sample."""
    name: str


class Cache:
    """A store of bytes that may forget anything. This base class stores nothing, and the service has one in Redis."""

    is_on = False

    def get(self, keys: Sequence[CacheKey]) -> list[bytes | None]:
        return [None] * len(keys)

    def put(self, entries: Sequence[tuple[CacheKey, bytes]]) -> None:
        """Store entries that belong to one sample each."""

    def get_shared(self, name: str) -> bytes | None:
        return None

    def put_shared(self, name: str, value: bytes, owners: Sequence[str]) -> None:
        """Store an entry that is removed with any one of several samples."""


class CachedValues(Generic[T]):
    """One value for each of some samples. They are all looked up at once, and the new ones are stored at once."""

    def __init__(self, cache: Cache, kind: type[T], indexes: Sequence[int], key_of: Callable[[int], CacheKey]) -> None:
        self._cache, self._kind = cache, kind
        self._keys = {index: key_of(index) for index in indexes} if cache.is_on else {}
        entries = zip(self._keys, cache.get(list(self._keys.values())), strict=True)
        self.hits = {index: data for index, data in entries if data}
        self._new: list[tuple[CacheKey, bytes]] = []

    def get(self, index: int, compute: Callable[[], T]) -> T:
        """Return a sample's cached value, or else compute it."""
        if index in self.hits:
            return decode(self.hits[index], self._kind)
        value = compute()
        if index in self._keys and len(data := encode(value)) <= MAX_ENTRY_BYTES:
            self._new.append((self._keys[index], data))
        return value

    def store_new(self) -> None:
        if self._new:
            self._cache.put(self._new)
