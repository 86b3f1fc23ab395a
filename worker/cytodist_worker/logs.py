"""One JSON object for each line of the log. It carries ids, and never names or metadata."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

log = logging.getLogger("cytodist")
scope: ContextVar[dict[str, str] | None] = ContextVar("scope", default=None)
"""The request or job that the current code is working on."""


def event(message: str, level: int = logging.INFO, error: BaseException | None = None, **fields: object) -> None:
    log.log(level, message, exc_info=error, extra={"fields": fields})


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "message": record.getMessage(),
            "process": record.process,
        }
        line |= (scope.get() or {}) | getattr(record, "fields", {})
        if record.exc_info and record.exc_info[1]:  # An exception's own message may quote a user's data.
            line |= {"error": type(record.exc_info[1]).__name__, "traceback": traceback.format_tb(record.exc_info[2])}
        return orjson.dumps(line, default=str).decode()


def configure(level: str) -> None:
    """Send every logger to standard error as JSON. Libraries log only their warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("rq.worker").setLevel(logging.WARNING)
    logging.captureWarnings(True)
    log.setLevel(level)
