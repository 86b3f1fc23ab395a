"""Wait for a job to end, and send a job as a response."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from itertools import chain, islice

from fastapi import Request
from starlette.responses import Response, StreamingResponse

from cytodist_service.views import Job
from cytodist_worker.store.jobs import JobRecord
from cytodist_worker.store.project import Project

JSON = "application/json"


async def watch(request: Request, project: Project, id: str, seconds: float) -> AsyncIterator[JobRecord]:
    """Poll a job and yield its record each time, until the job ends, `seconds` have passed or the server stops.

    The record is read from the data directory, so this keeps working while Redis is down.
    """
    started = time.monotonic()
    while True:
        yield (record := project.jobs.get(id))
        waited = time.monotonic() - started
        if record.ending or waited >= seconds or request.app.state.is_stopping():
            return
        await asyncio.sleep(min(0.003 + waited / 100, 0.25))


def chunked(
    chunks: Iterator[bytes], media_type: str, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """Return a response that is one plain body if there are only a few chunks, and a stream otherwise."""
    start = list(islice(chunks, 8))
    if len(start) < 8:
        return Response(b"".join(start), status, headers, media_type)
    return StreamingResponse(chain(start, chunks), status, headers, media_type)


def job_response(project: Project, record: JobRecord, status: int = 200) -> Response:
    """Return a job as a response. The result's stored JSON is spliced in, because parsing a large matrix is slow."""
    head = Job.of(project, record).model_dump_json(exclude={"result"}).encode()[:-1] + b',"result":'
    result = project.jobs.result_json(record) if record.ending == "succeeded" else [b"null"]
    return chunked(chain([head], result, [b"}"]), JSON, status, {"Location": f"/v1/jobs/{record.id}"})


async def wait_for_end(request: Request, project: Project, id: str, seconds: float) -> JobRecord:
    """Return a job's record once the job has ended, `seconds` have passed or the server stops."""
    async for record in watch(request, project, id, seconds):
        latest = record
    return latest
