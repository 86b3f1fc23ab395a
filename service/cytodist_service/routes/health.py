"""Health checks and metrics."""

import os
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

from cytodist.errors import UnavailableError
from cytodist_service.dependencies import TheBackend
from cytodist_service.problems import declared
from cytodist_worker.backend import Backend
from cytodist_worker.records import erasures, jobs
from cytodist_worker.storage import installation

routes = APIRouter(tags=["health"])
MIN_FREE_BYTES = 2**20


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class ServiceGauges(Collector):
    """Prometheus gauges that describe the whole service, so every API process reports the same values."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def collect(self) -> Iterator[GaugeMetricFamily]:
        backend = self.backend
        gauges = {"disk_free_bytes": ("Free space in the data directory", backend.store.directory.free_bytes())}
        with suppress(UnavailableError), backend.store.database.reading() as connection:
            backlog = jobs.backlog(connection)
            gauges["jobs_unfinished"] = "Jobs that are queued or running", backlog.jobs
            gauges["tasks_unfinished"] = "Tasks that those jobs have yet to do", backlog.tasks
            gauges["webhooks_owed"] = "Webhooks that are due or will be tried again", backlog.webhooks
            gauges["erasures_unfinished"] = "Purges that have not finished", len(erasures.pending(connection))
        with suppress(RedisError):
            gauges["workers"] = "Living workers", backend.queues.count_workers()
            gauges["shifts_waiting"] = "Tasks in RQ's queues", sum(map(len, backend.queues.of_lane.values()))
        answers = {
            "database": "jobs_unfinished" in gauges,
            "redis": "workers" in gauges,
            "cache": backend.cache.attempt(lambda pipeline: pipeline.ping()) is not None,
        }
        gauges |= {f"{name}_up": ("1 if it answers", 1 if is_up else 0) for name, is_up in answers.items()}
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"cytodist_{name}", description, value)


@routes.get("/healthz", openapi_extra={"security": []})
async def health() -> Health:
    """Check that the API process is alive."""
    return Health()


@routes.get("/readyz/api", responses=declared(503), openapi_extra={"security": []})
def api_readiness(backend: TheBackend) -> Health:
    """Check that this API can answer requests, for which it needs only the database. Use this as a readiness probe."""
    with backend.store.database.reading() as connection:
        erasures.latest_round(connection)
    return Health()


@routes.get("/readyz", responses=declared(503), openapi_extra={"security": []})
def readiness(backend: TheBackend) -> Health:
    """Check that a job could run now: the database, the blobs and Redis answer, and a worker is alive."""
    api_readiness(backend)
    installation.check_blobs(backend.store, backend.instance)
    if not backend.queues.count_workers():
        raise UnavailableError("No worker is running.")
    if not os.access(backend.store.scratch.root, os.W_OK) or backend.store.directory.free_bytes() < MIN_FREE_BYTES:
        raise UnavailableError("The data directory is full or cannot be written.")
    return Health()


@routes.get("/metrics", response_class=PlainTextResponse, responses=declared(401, 403, 503))
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)
