"""The FastAPI application."""

import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry, ProcessCollector
from pydantic.warnings import UnsupportedFieldAttributeWarning

from cytodist import __version__
from cytodist.pipeline.threads import cores
from cytodist_service import access, background, problems
from cytodist_service.gateway import Gateway
from cytodist_service.openapi import Schema, describe
from cytodist_service.parsers import Parsers
from cytodist_service.routes import computing, gates, health, jobs, references, samples, sheets, webhooks
from cytodist_worker.backend import Backend
from cytodist_worker.store.keys import Keys


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    backend: Backend = app.state.backend
    # Use one more parser than there are cores, so that a small table need not wait while large ones take every core.
    with Parsers(cores() + 1, backend.settings) as app.state.parsers, background.running(backend):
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
    for module in (samples, sheets, gates, computing, jobs, references, health):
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
    app.state.backend, app.state.registry, app.state.is_stopping = backend, registry, is_stopping
    registry.register(health.StoreGauges(backend))
    ProcessCollector(registry=registry)
    is_exposed = not access.is_loopback(backend.settings.host)
    app.add_middleware(Gateway, keys=Keys(backend.directory), is_exposed=is_exposed, registry=registry)
    return app
