"""Who may make a request, and in which project."""

import base64
import ipaddress
import re
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from cytodist.errors import AuthenticationError, ForbiddenError
from cytodist_worker.records import keys
from cytodist_worker.records.keys import Role
from cytodist_worker.storage.database import Database

DOCS_ASSETS = "/static-offline-docs"
OPEN_PATHS = ("/healthz", "/readyz", "/readyz/api", "/docs", "/openapi.json")
READING = ("GET", "HEAD")


class Caller(NamedTuple):
    project: str
    key: str | None
    role: Role

    def check_may_delete(self) -> None:
        if self.role != "read-write":
            raise ForbiddenError("This key may not delete anything.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _token(request: Request) -> str | None:
    """Return the key that a request carries. A browser sends Basic credentials by itself, so those may only read."""
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and request.method in READING:
        try:
            user, _, password = base64.b64decode(value).decode().partition(":")
        except ValueError:
            return None
        return password or user
    return value.strip() if scheme.lower() == "bearer" else None


def _check_local(request: Request) -> None:
    """Keep other sites' pages out of a server without keys. They can reach loopback by a form or by DNS rebinding."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not is_loopback(re.sub(r":\d+$", "", host)) or origin not in (None, f"http://{host}"):
        raise ForbiddenError(
            "Without API keys this server answers only as localhost, and only to its own pages. "
            "Make a key with `cytodist keys create`."
        )


class Access:
    def __init__(self, database: Database, *, is_exposed: bool) -> None:
        self._database, self._needs_key = database, is_exposed

    def _identify(self, request: Request) -> Caller:
        with self._database.reading() as connection:
            self._needs_key = self._needs_key or keys.any_exist(connection)
            if not self._needs_key:
                _check_local(request)
                return Caller("default", None, "read-write")
            if not (token := _token(request)):
                raise AuthenticationError("Send an API key as 'Authorization: Bearer KEY'.")
            key = keys.verify(connection, token)
        return Caller(key.project, key.id, key.role)

    async def admit(self, request: Request) -> Caller | None:
        """Return who is calling, or None for a path that anyone may see."""
        path = request.scope["path"].removeprefix(request.scope["root_path"])
        if path in OPEN_PATHS or path.startswith(f"{DOCS_ASSETS}/"):
            return None
        caller = await run_in_threadpool(self._identify, request)
        if caller.role == "read-only" and request.method not in READING:
            raise ForbiddenError("This key is read-only.")
        if request.method == "DELETE":
            caller.check_may_delete()
        return caller
