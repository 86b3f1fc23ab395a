"""The FastAPI application."""

import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry, ProcessCollector
from pydantic.warnings import UnsupportedFieldAttributeWarning

from cytodist import __version__
from cytodist_service import access, background, problems
from cytodist_service.delegation import Delegate
from cytodist_service.gateway import Gateway
from cytodist_service.openapi import Schema, describe
from cytodist_service.routes import audit, computing, gates, health, jobs, references, samples, sheets, webhooks
from cytodist_service.waiting import JobWatcher
from cytodist_worker.backend import Backend

THREADS = 200
"""Enough that reads go on while many writes wait for the database."""


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    backend: Backend = app.state.backend
    current_default_thread_limiter().total_tokens = THREADS
    with Delegate(backend) as app.state.delegate, background.running(backend):
        yield


def _app_with_routes() -> FastAPI:
    # FastAPI hides this warning about its own aliases, but not for the specs, whose models are built on first use.
    warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)
    app = FastAPIOffline(
        title="cytodist",
        version=__version__,
        summary="How alike flow cytometry samples are, and how diverse each one is.",
        static_url=access.DOCS_ASSETS,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        lifespan=_lifespan,
    )
    for module in (samples, sheets, gates, computing, jobs, references, audit, health):
        app.include_router(module.routes)
    app.webhooks.include_router(webhooks.routes)
    problems.install(app)
    return app


def openapi() -> Schema:
    """Return the API's description, as it is committed in openapi/openapi.json."""
    return describe(_app_with_routes())


def create_app(backend: Backend, is_stopping: Callable[[], bool]) -> FastAPI:
    """Make the application.

    Once `is_stopping` returns true, requests that are waiting for a job answer early, so that the server can shut down.
    """
    app, registry = _app_with_routes(), CollectorRegistry()
    app.openapi = cache(openapi)  # type: ignore[method-assign]
    app.state.backend, app.state.registry = backend, registry
    app.state.watcher = JobWatcher(backend.store.database, is_stopping)
    registry.register(health.ServiceGauges(backend))
    ProcessCollector(registry=registry)
    rules = access.Access(backend.store.database, is_exposed=not access.is_loopback(backend.settings.host))
    app.add_middleware(Gateway, rules=rules, root_path=backend.settings.root_path, registry=registry)
    return app
