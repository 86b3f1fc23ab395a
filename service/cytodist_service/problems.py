"""Turn every error into an RFC 9457 problem response."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from cytodist.errors import CytodistError, InputError, ServiceError
from cytodist.specs.base import explain
from cytodist.text.json import to_json
from cytodist_worker.logs import event
from cytodist_worker.retrying import log_failure
from cytodist_worker.storage.outages import OutageError, is_disk_full

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = {429: 5, 503: 2, 507: 60}
ERROR_CODES: dict[str, tuple[tuple[int, ...], str]] = {
    "incomplete_body": ((400,), "The connection closed before the whole body had arrived."),
    "http_error": ((400, 405), "The request does not follow HTTP, or the path does not take this method."),
    "unauthorized": ((401,), "The API key is missing, unknown or revoked."),
    "forbidden": ((403,), "The key may not do this, or a server without keys was called from elsewhere."),
    "not_found": ((404,), "Nothing exists at this path."),
    "conflict": ((409,), "A sample is in use, a job has no result, or an idempotency key was used before."),
    "limit_exceeded": ((413, 422), "The request exceeds a stated limit."),
    "invalid_request": ((422,), "A field is wrong, or names something that does not exist."),
    "unreadable_file": ((422,), "A file is damaged or ambiguous."),
    "cannot_prepare": ((422,), "The channels, scales, gates or thresholds do not fit the samples."),
    "unsuitable_measure": ((422,), "The summary, metric or diversity measure does not suit the data."),
    "not_certified": ((422,), "A distance could not be proved exact."),
    "queue_full": ((429,), "The project has too many unfinished jobs."),
    "internal_error": ((500,), "The server failed, and its log has the cause."),
    "unusable_data_directory": ((500,), "Something stored is missing, damaged or of a later release."),
    "unavailable": ((503,), "The database, the object store, Redis or the workers are away. Nothing is lost."),
    "disk_full": ((507,), "The server's disk is full, so nothing was stored."),
}
"""Each problem code, with the HTTP statuses that it can have and its meaning."""


def declared(*statuses: int) -> dict[int | str, dict[str, object]]:
    """Return the OpenAPI responses of a route that can fail with these statuses."""

    def description(status: int) -> str:
        codes = (f"`{code}`" for code, (own_statuses, _) in ERROR_CODES.items() if status in own_statuses)
        return f"{HTTPStatus(status).phrase}: {', '.join(codes)}"

    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": description(status), "content": content} for status in statuses}


def _reported_error(error: Exception) -> CytodistError:
    """Turn any exception into the error that is reported to the caller, and log the unexpected ones."""
    if isinstance(error, RedisError) or (isinstance(error, OutageError) and error.reason):
        log_failure(error)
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
    if is_disk_full(error):
        return ServiceError("The server's disk is full, so nothing was stored. Try again later.", "disk_full", 507)
    return CytodistError("The server failed. Its log has the cause, under this reply's X-Request-Id.")


def respond(request: Request, error: Exception) -> Response:
    """Return the problem response for an error, with `Retry-After` or `WWW-Authenticate` where they apply."""
    known = _reported_error(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if known.status in RETRY_AFTER_SECONDS:
        headers["Retry-After"] = str(RETRY_AFTER_SECONDS[known.status])
    if known.status == 401:  # Basic makes a browser ask for the key.
        from_browser = "text/html" in request.headers.get("accept", "")
        headers["WWW-Authenticate"] = 'Basic realm="cytodist: your key is the password"' if from_browser else "Bearer"
    return Response(to_json(known.problem()), known.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """Replace FastAPI's own error bodies. Other errors propagate to the gateway, which calls `respond`."""
    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, respond)
