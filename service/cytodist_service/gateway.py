"""The middleware that every request passes through."""

import re
import time

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cytodist_service import access, problems
from cytodist_worker import logs
from cytodist_worker.storage.files import new_id

METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")


class Gateway:
    """Middleware that gives a request its id, checks its access, turns errors into replies, and logs and times it."""

    def __init__(self, app: ASGIApp, rules: access.Access, root_path: str, registry: CollectorRegistry) -> None:
        self.app, self.rules, self.root_path = app, rules, root_path
        self.seconds = Histogram(
            "cytodist_request_seconds", "Time to answer", ["method", "route", "status"], registry=registry
        )

    def _add_root_path(self, scope: Scope) -> None:
        """Make the path start with the proxy's prefix, whether or not the proxy has taken that off."""
        path = scope["path"] if scope["path"] != self.root_path else f"{self.root_path}/"
        scope["path"] = path if path.startswith(f"{self.root_path}/") else self.root_path + path
        scope["root_path"] = self.root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        self._add_root_path(scope)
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
            request.state.caller = await self.rules.admit(request)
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
