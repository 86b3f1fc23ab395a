"""Who may make a request, and in which project."""

import base64
import ipaddress
import re

from starlette.requests import Request

from cytodist.errors import AuthenticationError, ForbiddenError
from cytodist_worker.store.keys import Keys

DOCS_ASSETS = "/static-offline-docs"
OPEN_PATHS = ("/healthz", "/readyz", "/docs", "/openapi.json")
READING = ("GET", "HEAD")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _token(request: Request) -> str | None:
    """Return the API key that a request carries, or None.

    A browser sends Basic credentials automatically, even when another site makes the request. So they are accepted only
    for reading.
    """
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic" and request.method in READING:
        try:
            user, _, password = base64.b64decode(value).decode().partition(":")
        except ValueError:
            return None
        return password or user
    return value.strip() if scheme.lower() == "bearer" else None


def _check_local(request: Request) -> None:
    """Refuse a request that another site's page makes to a server without API keys.

    Such a page can reach a loopback address by submitting a form, or by DNS rebinding.
    """
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not is_loopback(re.sub(r":\d+$", "", host)) or origin not in (None, f"http://{host}"):
        raise ForbiddenError(
            "Without API keys this server answers only as localhost, and only to its own pages. "
            "Make a key with `cytodist keys create`."
        )


def admit(request: Request, keys: Keys, is_exposed: bool) -> str | None:
    """Check a request's access, and return its project, or None for a path that anyone may see."""
    path = request.scope["path"]
    if path in OPEN_PATHS or path.startswith(f"{DOCS_ASSETS}/"):
        return None
    if not is_exposed and not keys.exist():
        _check_local(request)
        return "default"
    token = _token(request)
    if not token:
        raise AuthenticationError("Send an API key as 'Authorization: Bearer KEY'.")
    key = keys.verify(token)
    if key.read_only and request.method not in READING:
        raise ForbiddenError("This key is read-only.")
    return key.project
