"""Write values as JSON, and hash them."""

import hashlib

import orjson
from pydantic_core import to_jsonable_python


def _plain(value: object) -> object:
    """Convert a value that orjson cannot write by itself, such as a non-contiguous array or a pydantic model."""
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)


def to_json(value: object) -> bytes:
    """Write arrays, models and plain values as JSON. Infinity and NaN become null."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def digest(*parts: object) -> str:
    """Hash models and plain values into a key of 32 hexadecimal digits."""
    return hashlib.sha256(orjson.dumps(parts, default=to_jsonable_python, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def given(**fields: object) -> dict[str, object]:
    """Return the fields of a request that are not None, so that the others take their defaults."""
    return {name: value for name, value in fields.items() if value is not None}
