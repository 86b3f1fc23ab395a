"""What every spec has in common."""

import codecs
import hashlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from cytodist.errors import InputError
from cytodist.limits import MAX_JSON_DEPTH

Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(min_length=1, max_length=512)]
Order = Annotated[float, Field(ge=1)] | Literal["inf"]
"""The order of a Minkowski distance."""
Form = Literal["vector", "shared_bins", "own_bins", "events", "density", "cdf", "marginals"]
"""What a summary is, to the metric that compares it."""


class Spec(BaseModel):
    """An immutable request, which refuses fields that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)


S = TypeVar("S", bound=BaseModel)


def _is_branch(part: object) -> bool:
    """Tell the parts of an error's path that name no field, but the body or one of a field's possible types."""
    return part == "body" or "[" in str(part) or str(part).startswith("constrained-")


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Turn validation errors into sentences that name each field."""
    sentences = []
    for error in errors:
        path = ".".join(str(part)[:60] for part in error["loc"] if not _is_branch(part))
        message = "No such field" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
        sentences.append(f"{path}: {message.rstrip('.')}." if path else f"{message.rstrip('.')}.")
    return " ".join(list(dict.fromkeys(sentences))[:6]).encode(errors="replace").decode()


def parse(model: type[S], fields: object) -> S:
    """Validate a request, and refuse it with the library's own error."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error.errors())) from None


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [
        x
        for parent in level
        for x in (parent.values() if isinstance(parent, dict) else parent)
        if isinstance(x, dict | list)
    ]:
        depth += 1
    return depth


def json_object(text: bytes | str, what: str) -> dict[str, Any]:
    """Parse a JSON object strictly: no NaN, no broken Unicode, and no endless nesting."""
    try:
        parsed = orjson.loads(text.removeprefix(codecs.BOM_UTF8) if isinstance(text, bytes) else text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{what} is not JSON: {error}.") from None
    if not isinstance(parsed, dict) or _depth(parsed) > MAX_JSON_DEPTH:
        raise InputError(f"{what} must be a JSON object, nested at most {MAX_JSON_DEPTH} deep.")
    return parsed


def digest(*parts: object) -> str:
    """Hash specs and JSON values into a key."""
    return hashlib.sha256(orjson.dumps(parts, default=to_jsonable_python, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]
