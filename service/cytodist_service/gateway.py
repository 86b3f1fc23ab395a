"""The middleware that every request passes through."""

import re
import time

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cytodist_service import access, problems
from cytodist_worker import logs
from cytodist_worker.store.files import new_id
from cytodist_worker.store.keys import Keys

METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")


class Gateway:
    """Middleware that gives a request its id, checks its access, turns errors into replies, and logs and times it."""

    def __init__(self, app: ASGIApp, keys: Keys, is_exposed: bool, registry: CollectorRegistry) -> None:
        self.app, self.keys, self.is_exposed = app, keys, is_exposed
        self.seconds = Histogram(
            "cytodist_request_seconds", "Time to answer", ["method", "route", "status"], registry=registry
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, started, status = Request(scope), time.perf_counter(), 0
        given = request.headers.get("x-request-id", "")
        id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else new_id()
        logs.scope.set({"request_id": id})

        async def reply(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers.update({"X-Request-Id": id, "X-Content-Type-Options": "nosniff"})
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            request.state.project = access.admit(request, self.keys, self.is_exposed)
            await self.app(scope, receive, reply)
        except Exception as error:
            if status:
                raise
            await problems.respond(request, error)(scope, receive, reply)
        finally:  # Log the route's pattern and not the URL, because a query string can hold names and metadata.
            route, seconds = getattr(scope.get("route"), "path", "none"), time.perf_counter() - started
            method = request.method if request.method in METHODS else "other"
            self.seconds.labels(method, route, status).observe(seconds)
            logs.event("request", method=method, route=route, status=status, seconds=round(seconds, 4))
