"""Every error that cytodist raises on purpose.

CytodistError
├── InputError            the request cannot be met as it stands
│   ├── ReadError         a file cannot be read
│   ├── PreparationError  channels, scales, gates or thresholds do not fit the samples
│   ├── MeasureError      the measure does not suit the data
│   └── LimitError        a stated limit is exceeded
│       └── TooLargeError a file is over the size limit
├── SolverError           a distance could not be proved exact
├── NotFoundError         an id names nothing that is stored
├── ConflictError         the request clashes with what is stored
├── AuthenticationError   the request has no valid API key
├── ForbiddenError        the API key, or the web page that sent the request, may not do this
├── BusyError             too many jobs are waiting
├── UnavailableError      a server that the service depends on is away for now
├── StoreError            what is stored is damaged, is not there, or is of a later release
└── ServiceError          any other refusal by a server, or a failed job as its client sees it
"""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from typing_extensions import TypedDict


class Problem(TypedDict):
    """An error as RFC 9457 problem details. `detail` gives the cause and the remedy, and `code` is for programs."""

    type: str
    title: str
    status: int
    detail: str
    code: str


class CytodistError(Exception):
    """The base class of cytodist's errors.

    The message gives the cause and the remedy. The HTTP API reports the error with its `code` and `status`.
    """

    code = "internal_error"
    status = 500

    def problem(self) -> Problem:
        """Return the error as RFC 9457 problem details."""
        title = HTTPStatus(self.status).phrase
        return Problem(type="about:blank", title=title, status=self.status, detail=str(self), code=self.code)


class InputError(CytodistError, ValueError):
    code = "invalid_request"
    status = 422


class ReadError(InputError):
    code = "unreadable_file"


class PreparationError(InputError):
    code = "cannot_prepare"


class MeasureError(InputError):
    code = "unsuitable_measure"


class LimitError(InputError):
    code = "limit_exceeded"


class TooLargeError(LimitError):
    status = 413


class SolverError(CytodistError):
    code = "not_certified"
    status = 422


class NotFoundError(CytodistError):
    code = "not_found"
    status = 404


class ConflictError(CytodistError):
    code = "conflict"
    status = 409


class AuthenticationError(CytodistError):
    code = "unauthorized"
    status = 401


class ForbiddenError(CytodistError):
    code = "forbidden"
    status = 403


class BusyError(CytodistError):
    code = "queue_full"
    status = 429


class StoreError(CytodistError):
    code = "unusable_data_directory"


class UnavailableError(CytodistError):
    code = "unavailable"
    status = 503


class ServiceError(CytodistError):
    def __init__(self, detail: str, code: str, status: int) -> None:
        super().__init__(detail)
        self.code, self.status = code, status


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Enclose the import of an optional library, and say how to install it if it is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"{what} needs {error.name}. Install cytodist with its extra '{extra}'.") from None
