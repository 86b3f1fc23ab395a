"""What handlers ask for: the backend, the caller's project, shared headers, and paging."""

import re
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Header, Request
from pydantic import Field

from cytodist.sample import Metadata
from cytodist.specs.base import Spec
from cytodist.text.json_objects import json_object
from cytodist_service.access import Caller
from cytodist_service.bodies import JsonRoute
from cytodist_service.delegation import Delegate
from cytodist_service.problems import declared
from cytodist_service.waiting import JobWatcher
from cytodist_worker.backend import Backend, Project
from cytodist_worker.records.listing import Listed, Page, cursor_of

MAX_WAIT_SECONDS = 3600
T = TypeVar("T")


def router(tag: str) -> APIRouter:
    return APIRouter(
        tags=[tag], route_class=JsonRoute, responses=declared(400, 401, 403, 404, 409, 413, 422, 429, 503, 507)
    )


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _delegate(request: Request) -> Delegate:
    delegate: Delegate = request.app.state.delegate
    return delegate


async def _watcher(request: Request) -> JobWatcher:
    watcher: JobWatcher = request.app.state.watcher
    return watcher


def caller_of(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _project(request: Request) -> Project:
    return Project(await _backend(request), caller_of(request).project, caller_of(request).key)


async def _wait(
    prefer: Annotated[str, Header(description="wait=SECONDS holds the reply until the work has ended")] = "",
) -> float | None:
    asked = re.search(r'\bwait\s*=\s*"?([0-9]{1,9}(\.[0-9]+)?)', prefer, re.IGNORECASE)
    return min(float(asked[1]), MAX_WAIT_SECONDS) if asked else None


TheBackend = Annotated[Backend, Depends(_backend)]
TheDelegate = Annotated[Delegate, Depends(_delegate)]
TheWatcher = Annotated[JobWatcher, Depends(_watcher)]
OwnProject = Annotated[Project, Depends(_project)]
Wait = Annotated[float | None, Depends(_wait)]
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="A retry with the same key does nothing twice")
]


def metadata_in_query(text: str | None) -> Metadata:
    return dict(json_object(text or "{}", "The query parameter metadata"))


class Paging(Spec):
    cursor: str | None = Field(None, description="The previous page's next_cursor")
    limit: int = Field(100, ge=1, le=1000)

    def page(self, *, newest_first: bool = False) -> Page:
        """Ask for one record more than the limit, which tells whether there is a further page."""
        return Page(self.limit + 1, self.cursor, newest_first)

    def cut(self, found: list[T], record_of: Callable[[T], Listed]) -> tuple[list[T], str | None]:
        """Return the page's own items, and the cursor of the next page if there is one."""
        return found[: self.limit], cursor_of(record_of(found[-2])) if len(found) > self.limit else None
