"""The cache of summaries, bins and solved pairs, as jobs see it."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from cytodist.pipeline.encoding import decode, encode

T = TypeVar("T")
VERSION = 5
"""Part of the name of every cache entry and task output, so that an upgrade never picks up another version's work.

Raise it when an algorithm's output changes, or its type, or the way in which a job is cut into tasks."""
MAX_ENTRY_BYTES = 2 * 2**20


class CacheKey(NamedTuple):
    owner: str
    """The hash of the sample that the entry was computed from. The entry is removed when that sample is deleted."""
    name: str


class Cache:
    """A store of bytes that may drop any entry. This base class stores nothing, and the service's cache is in Redis."""

    is_on = False

    def get(self, keys: Sequence[CacheKey]) -> list[bytes | None]:
        """Return the entry for each key, or None where there is none."""
        return [None] * len(keys)

    def put(self, entries: Sequence[tuple[CacheKey, bytes]]) -> None:
        """Store entries that belong to one sample each."""

    def get_shared(self, name: str) -> bytes | None:
        """Return an entry that `put_shared` stored, or None."""
        return None

    def put_shared(self, name: str, value: bytes, owners: Sequence[str]) -> None:
        """Store an entry that comes from several samples. It is removed when any of these `owners` is deleted."""


class CachedValues(Generic[T]):
    """One kind of cached value, such as the summary, for a batch of samples.

    The values are looked up together when this object is made, and `store_new` stores the newly computed ones together.
    """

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
