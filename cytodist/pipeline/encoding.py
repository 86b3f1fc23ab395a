"""Encode task outputs and cache entries as MessagePack. They are decoded by their declared type, without pickle."""

from typing import TypeVar, get_origin

import msgspec
import numpy as np
from pydantic import BaseModel

T = TypeVar("T")
CHUNK_BYTES = 2**30
"""An array is written in chunks, because MessagePack limits one run of bytes to 4 GiB."""


def _encode_other(value: object) -> object:
    if isinstance(value, np.ndarray):
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        chunks = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
        return value.dtype.str, value.shape, chunks
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, BaseModel):
        return value.model_dump()
    raise TypeError(f"A task's output cannot hold {type(value).__name__}.")


def _decode_other(kind: type, value: object) -> object:
    if get_origin(kind) is np.ndarray:
        assert isinstance(value, list)
        dtype, shape, chunks = value
        return np.frombuffer(bytearray().join(chunks), dtype).reshape(shape)
    return kind.model_validate(value) if issubclass(kind, BaseModel) else value


def encode(value: object) -> bytes:
    """Return a value as bytes. It may hold structs, named tuples, arrays, pydantic models and plain values."""
    return msgspec.msgpack.encode(value, enc_hook=_encode_other)


def decode(data: bytes | memoryview, kind: type[T]) -> T:
    """Read bytes from `encode` back as a value of the given type."""
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_decode_other)
