"""Bundles: named arrays and JSON values, and their form as bytes. No pickle is involved."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
from safetensors.numpy import load, save

Bundle = dict[str, Any]


def to_json(value: object) -> bytes:
    """Serialise arrays, models and plain values. Infinity and NaN become null."""

    def plain(other: Any) -> object:
        return other.tolist() if isinstance(other, np.ndarray) else other.model_dump(mode="json")

    return orjson.dumps(value, default=plain, option=orjson.OPT_SERIALIZE_NUMPY)


def dumps(bundle: Bundle) -> bytes:
    """Serialise as safetensors, with all that is not an array as one JSON entry."""
    arrays = {name: np.ascontiguousarray(value) for name, value in bundle.items() if isinstance(value, np.ndarray)}
    rest = {name: value for name, value in bundle.items() if name not in arrays}
    return save(arrays | {"json": np.frombuffer(to_json(rest), np.uint8)})


def loads(data: bytes) -> Bundle:
    """Undo `dumps`."""
    bundle: Bundle = load(data)
    rest: Bundle = orjson.loads(bundle.pop("json").tobytes())
    return bundle | rest


def size(bundle: Bundle) -> int:
    """Return the bytes that a bundle of arrays holds."""
    return sum(array.nbytes for array in bundle.values())


def pack(bundles: Sequence[Bundle]) -> Bundle:
    """Join bundles of arrays that have the same names and differ only in their lengths."""
    packed = {}
    for name in bundles[0] if bundles else ():
        packed[f"all.{name}"] = np.concatenate([bundle[name] for bundle in bundles])
        packed[f"ends.{name}"] = np.cumsum([len(bundle[name]) for bundle in bundles])
    return packed


def unpack(packed: Bundle) -> list[Bundle]:
    """Undo `pack`, with views of its arrays."""
    columns = {}
    for name in (key.removeprefix("all.") for key in packed if key.startswith("all.")):
        whole, ends = packed[f"all.{name}"], packed[f"ends.{name}"].tolist()
        columns[name] = [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
