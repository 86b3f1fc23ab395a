"""Complete the OpenAPI description that FastAPI generates, and adapt it to client generators."""

import json
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI

from cytodist_service.problems import ERROR_CODES, RETRY_AFTER_SECONDS

Schema = dict[str, Any]


def _header(description: str) -> Schema:
    return {"description": description, "schema": {"type": "string"}}


def _operations(document: Schema) -> Iterator[Schema]:
    return (operation for path in document["paths"].values() for operation in path.values())


def _add_headers(operation: Schema) -> None:
    request_id = "The id of the request in the server's log. A client may send its own id."
    operation.setdefault("parameters", []).append({"name": "X-Request-Id", "in": "header"} | _header(request_id))
    starts_job = "202" in operation["responses"]
    for status, response in operation["responses"].items():
        headers = response["headers"] = {"X-Request-Id": _header(request_id)}
        if starts_job and status in ("200", "202"):
            headers["Location"] = _header("The job's path")
        if int(status) in RETRY_AFTER_SECONDS:
            headers["Retry-After"] = _header("The seconds to wait before trying again")
        if status == "401":
            headers["WWW-Authenticate"] = _header("Bearer, or Basic for a browser")


def _describe_error_codes(problem: Schema) -> None:
    lines = (f"- `{code}`: {meaning}" for code, (_, meaning) in ERROR_CODES.items())
    problem["properties"]["code"] |= {"enum": list(ERROR_CODES), "description": "\n".join(lines)}


def _without_defaults(schema: Schema) -> None:
    """Move each field's default into its description, and require the `type` that tells the specs of a union apart.

    Generators otherwise take a field that has a default to be required, or refuse a default that is an object.
    """
    for name, field in schema.get("properties", {}).items():
        if "default" not in field:
            continue
        default = field.pop("default")
        if name == "type":
            schema["required"] = [name, *schema.get("required", [])]
        elif default not in (None, {}, []):
            description = field["description"].removesuffix(".") + ". " if "description" in field else ""
            field["description"] = f"{description}The default is `{json.dumps(default)}`."


def _constants_as_choices(part: object) -> None:
    """Write each constant in a union as a list of one choice. A generated Python client fails at a plain constant."""
    if isinstance(part, dict):
        for choice in part.get("anyOf", []):
            if "const" in choice:
                choice["enum"] = [choice.pop("const")]
    if isinstance(part, dict | list):
        for child in part.values() if isinstance(part, dict) else part:
            _constants_as_choices(child)


def describe(app: FastAPI) -> Schema:
    """Return the application's OpenAPI document, with the headers, error codes and security scheme added."""
    document = app.openapi()
    schemas = document["components"]["schemas"]
    for operation in _operations(document):
        _add_headers(operation)
    for schema in schemas.values():
        _without_defaults(schema)
    _constants_as_choices(schemas)
    _describe_error_codes(schemas["Problem"])
    for webhook in document["webhooks"].values():
        webhook["post"]["responses"].pop("422", None)
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"key": []}, {}]}
