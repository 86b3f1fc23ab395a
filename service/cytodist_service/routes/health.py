"""Health checks and metrics."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel
from redis import RedisError

from cytodist.errors import ServiceError
from cytodist_service.dependencies import TheBackend
from cytodist_service.problems import declared
from cytodist_worker.backend import Backend

routes = APIRouter(tags=["health"])
LEAST_FREE_BYTES = 2**20


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class StoreGauges(Collector):
    """Prometheus gauges that describe the whole service, so every API process reports the same values."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def collect(self) -> Iterator[GaugeMetricFamily]:
        backend, directory = self.backend, self.backend.directory
        cache_is_up = backend.cache.attempt(lambda p: p.ping()) is not None
        gauges = {
            "jobs_unfinished": ("Jobs that are queued or running", len(directory.markers(directory.pending))),
            "webhooks_owed": ("Webhooks not yet delivered", len(directory.markers(directory.webhooks))),
            "disk_free_bytes": ("Free space in the data directory", shutil.disk_usage(directory.root).free),
            "cache_up": ("Whether the cache answers", 1 if cache_is_up else 0),
        }
        with suppress(RedisError):
            gauges["workers"] = "Living workers", backend.workers.count_alive()
            gauges["shifts_waiting"] = "Entries in the queue", backend.queue.count
        gauges["redis_up"] = "Whether Redis answers", 1 if "workers" in gauges else 0
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"cytodist_{name}", description, value)


@routes.get("/healthz", openapi_extra={"security": []})
async def health() -> Health:
    """Check that the API process is alive."""
    return Health()


@routes.get("/readyz", responses=declared(503), openapi_extra={"security": []})
def readiness(backend: TheBackend) -> Health:
    """Check that a job could run now: Redis answers, a worker is alive, and the data directory can be written."""
    root = backend.directory.scratch.root
    if not backend.workers.count_alive():
        raise ServiceError("No worker is running.", "unavailable", 503)
    if not os.access(root, os.W_OK) or shutil.disk_usage(root).free < LEAST_FREE_BYTES:
        raise ServiceError("The data directory is full or cannot be written.", "unavailable", 503)
    return Health()


@routes.get("/metrics", response_class=PlainTextResponse, responses=declared(401, 403))
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)
