"""Parse and check the JSON objects that users send."""

import codecs

import orjson
from pydantic import JsonValue

from cytodist.errors import InputError
from cytodist.limits import MAX_JSON_DEPTH

JsonObject = dict[str, JsonValue]


def _nesting_depth(outermost: JsonObject) -> int:
    containers: list[JsonObject | list[JsonValue]] = [outermost]
    depth = 0
    while containers := [
        child
        for parent in containers
        for child in (parent.values() if isinstance(parent, dict) else parent)
        if isinstance(child, dict | list)
    ]:
        depth += 1
    return depth


def json_object(text: bytes | str, what: str) -> JsonObject:
    """Parse a JSON object, and refuse NaN, invalid Unicode and nesting deeper than `MAX_JSON_DEPTH`.

    `what` is the name by which error messages refer to the text.
    """
    try:
        parsed = orjson.loads(text.removeprefix(codecs.BOM_UTF8) if isinstance(text, bytes) else text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{what} is not JSON: {error}.") from None
    if not isinstance(parsed, dict) or _nesting_depth(parsed) > MAX_JSON_DEPTH:
        raise InputError(f"{what} must be a JSON object, nested at most {MAX_JSON_DEPTH} deep.")
    return parsed
