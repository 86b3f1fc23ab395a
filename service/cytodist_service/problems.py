"""Every error as an RFC 9457 problem, in one place."""

import errno
import logging
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from cytodist.bundle import to_json
from cytodist.errors import CytodistError, InputError, ServiceError
from cytodist.specs.base import explain
from cytodist_worker.logs import event

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER = {429: "5", 503: "2", 507: "60"}


class Problem(BaseModel):
    """`detail` names the cause and the way out. `code` is for programs."""

    type: str
    title: str
    status: int
    detail: str
    code: str


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI responses of a route that can fail with these statuses."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": ServiceError("", "", status).problem()["title"], "content": content}
        for status in statuses
    }


def _known(error: Exception) -> CytodistError:
    if isinstance(error, CytodistError):
        return error
    if isinstance(error, RequestValidationError):
        return InputError(explain(error.errors()))
    if isinstance(error, HTTPException):
        return ServiceError(
            f"{error.detail}.", "not_found" if error.status_code == 404 else "http_error", error.status_code
        )
    if isinstance(error, ClientDisconnect):
        return ServiceError("The connection closed before the whole body had arrived.", "incomplete_body", 400)
    if isinstance(error, RedisError):
        return ServiceError("Redis is not available. Nothing is lost: try again shortly.", "unavailable", 503)
    event("request failed", logging.ERROR, error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return ServiceError("The server's disk is full, so nothing was stored. Try again later.", "disk_full", 507)
    return CytodistError("The server failed. Its log has the cause, under this reply's X-Request-Id.")


def respond(request: Request, error: Exception) -> Response:
    known = _known(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if known.status in RETRY_AFTER:
        headers["Retry-After"] = RETRY_AFTER[known.status]
    if known.status == 401:  # Basic makes a browser ask for the key.
        from_browser = "text/html" in request.headers.get("accept", "")
        headers["WWW-Authenticate"] = 'Basic realm="cytodist: your key is the password"' if from_browser else "Bearer"
    return Response(to_json(known.problem()), known.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """Replace FastAPI's own error bodies. Other errors rise to the gateway, which calls `respond`."""
    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, respond)
