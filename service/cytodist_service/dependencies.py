"""The FastAPI dependencies of the handlers: the backend, the caller's project, shared headers, and paging."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Header, Request
from pydantic import Field

from cytodist.specs.base import Spec
from cytodist_service.bodies import JsonRoute
from cytodist_service.parsers import Parsers
from cytodist_service.problems import declared
from cytodist_worker.backend import Backend
from cytodist_worker.store.index import Listed, cursor_of
from cytodist_worker.store.project import Project

MAX_WAIT_SECONDS = 3600
R = TypeVar("R", bound=Listed)


def router(tag: str) -> APIRouter:
    """Return a router that reads JSON bodies strictly and declares the usual error responses."""
    return APIRouter(
        tags=[tag], route_class=JsonRoute, responses=declared(400, 401, 403, 404, 409, 413, 422, 429, 503, 507)
    )


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _parsers(request: Request) -> Parsers:
    parsers: Parsers = request.app.state.parsers
    return parsers


async def _project(request: Request) -> Project:
    return (await _backend(request)).project(request.state.project)


async def _wait(
    prefer: Annotated[str, Header(description="wait=SECONDS holds the reply until the job ends")] = "",
) -> float | None:
    asked = re.search(r'\bwait\s*=\s*"?([0-9]{1,9}(\.[0-9]+)?)', prefer, re.IGNORECASE)
    return min(float(asked[1]), MAX_WAIT_SECONDS) if asked else None


TheBackend = Annotated[Backend, Depends(_backend)]
TheParsers = Annotated[Parsers, Depends(_parsers)]
OwnProject = Annotated[Project, Depends(_project)]
Wait = Annotated[float | None, Depends(_wait)]
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="A retry with the same key does not repeat the work")
]


class Paging(Spec):
    cursor: str | None = Field(None, description="The previous page's next_cursor")
    limit: int = Field(100, ge=1, le=1000)

    def page(self, records: Iterator[R]) -> tuple[list[R], str | None]:
        """Return one page of the records, and the next page's cursor, which is None after the last page."""
        found = list(islice(records, self.limit + 1))
        return found[: self.limit], cursor_of(found[-2]) if len(found) > self.limit else None
