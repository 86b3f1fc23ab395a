"""Jobs, their results and their reports."""

import io
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Literal

import numpy as np
from fastapi import Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import BaseModel
from redis import RedisError
from starlette.concurrency import run_in_threadpool

from cytodist import report
from cytodist.errors import NotFoundError
from cytodist.results import AnalysisResult, DistancesResult
from cytodist.specs.base import Spec
from cytodist_service.dependencies import OwnProject, Paging, Wait, router
from cytodist_service.views import Job, JobResult, Status
from cytodist_service.waiting import JSON, chunked, job_response, wait_for_end, watch
from cytodist_worker.store import lifecycle

routes = router("jobs")
MEDIA_TYPES = {"csv": "text/csv", "tsv": "text/tab-separated-values", "npy": "application/octet-stream"}
PAGE_HEADERS = {"Content-Security-Policy": report.POLICY}
KEEP_ALIVE_SECONDS = 15


class JobQuery(Paging):
    kind: str | None = None
    status: Status | None = None


class ResultQuery(Spec):
    format: Literal["json", "csv", "tsv", "npy"] = "json"


class JobPage(BaseModel):
    jobs: list[Job]
    next_cursor: str | None


@routes.get("/v1/jobs")
def list_jobs(query: Annotated[JobQuery, Query()], project: OwnProject) -> JobPage:
    """List jobs, newest first and without their results."""
    project.job_index.ensure()
    found = project.job_index.find(
        set() if query.kind is None else {("kind", query.kind)}, query.cursor, newest_first=True
    )
    records, cursor = query.page(
        record for record in found if not query.status or Job.of(project, record).status == query.status
    )
    return JobPage(jobs=[Job.of(project, record) for record in records], next_cursor=cursor)


@routes.get("/", response_class=HTMLResponse)
def recent_jobs(project: OwnProject) -> Response:
    """Show the most recent jobs as an HTML page."""
    page = report.pages.get_template("jobs.html").render(
        title="cytodist", jobs=list_jobs(JobQuery(limit=50), project).jobs
    )
    return HTMLResponse(page, headers=PAGE_HEADERS)


@routes.get("/v1/jobs/{id}", response_model=Job)
async def get_job(id: str, request: Request, project: OwnProject, wait: Wait) -> Response:
    """Get a job, with its result once it has succeeded."""
    return await run_in_threadpool(job_response, project, await wait_for_end(request, project, id, wait or 0))


@routes.post("/v1/jobs/{id}/cancel")
def cancel_job(id: str, project: OwnProject) -> Job:
    """Stop a job. A job that has already ended is not changed."""
    return Job.of(project, lifecycle.finish(project, id, None))


@routes.delete("/v1/jobs/{id}", status_code=204)
def delete_job(id: str, project: OwnProject) -> None:
    """Stop a job if it is running, and remove it with its result."""
    lifecycle.delete(project, id)


@routes.get("/v1/jobs/{id}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def job_events(id: str, request: Request, project: OwnProject) -> Response:
    """Stream the job as server-sent events, one for each change, until the job ends. The result is left out."""
    project.jobs.get(id)

    async def events() -> AsyncIterator[bytes]:
        last, sent = "", time.monotonic()
        with suppress(NotFoundError):
            async for record in watch(request, project, id, math.inf):
                with suppress(RedisError):
                    state = (await run_in_threadpool(Job.of, project, record)).model_dump_json()
                    if state != last or time.monotonic() - sent > KEEP_ALIVE_SECONDS:
                        yield format_sse_event(data_str=state)
                        last, sent = state, time.monotonic()

    return EventSourceResponse(events(), headers={"X-Accel-Buffering": "no"})


@routes.get(
    "/v1/jobs/{id}/result",
    response_model=JobResult,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
def get_result(id: str, query: Annotated[ResultQuery, Query()], project: OwnProject) -> Response:
    """Get the whole result as JSON, or its table (the matrix, diversities or coordinates) as CSV, TSV or NPY."""
    record = project.succeeded(id)
    if query.format == "json":
        return chunked(project.jobs.result_json(record), JSON)
    result, media_type = project.jobs.result(record), MEDIA_TYPES[query.format]
    headers = {"Content-Disposition": f'attachment; filename="{id}.{query.format}"'}
    if query.format != "npy":
        return chunked(result.to_text("," if query.format == "csv" else "\t"), media_type, headers=headers)
    if isinstance(result, DistancesResult):
        return FileResponse(project.jobs.matrix_path(id), headers=headers, media_type=media_type)
    np.save(data := io.BytesIO(), result.table().values)
    return Response(data.getvalue(), headers=headers, media_type=media_type)


@routes.get("/v1/jobs/{id}/report", response_class=HTMLResponse)
def get_report(id: str, project: OwnProject) -> Response:
    """Get a result as one self-contained HTML page, which uses the samples' current metadata."""
    result = project.jobs.result(project.succeeded(id))
    matrix = project.jobs.matrix(result.request.job) if isinstance(result, AnalysisResult) else None
    page = report.render(result, list(map(project.sample_metadata, result.samples)), matrix)
    return HTMLResponse(page, headers=PAGE_HEADERS)
