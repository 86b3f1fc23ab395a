"""Replies that can be large, and are therefore sent in chunks."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO

from starlette.responses import Response, StreamingResponse

from cytodist_service.views import Job
from cytodist_worker.backend import Project
from cytodist_worker.jobs import results
from cytodist_worker.records.jobs import JobRecord

JSON = "application/json"
CHUNKS_IN_ONE_BODY = 10


def chunked(
    chunks: Iterator[bytes], media_type: str, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """Send a few chunks as one body, and more as a stream."""
    start = list(islice(chunks, CHUNKS_IN_ONE_BODY))
    if len(start) < CHUNKS_IN_ONE_BODY:
        return Response(b"".join(start), status, headers, media_type)
    return StreamingResponse(chain(start, chunks), status, headers, media_type)


def file_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(results.CHUNK_BYTES), b"")


def job_response(project: Project, record: JobRecord, status: int = 200) -> Response:
    """Answer with a job. Its result is spliced in as stored text, since parsing a large matrix would be slow."""
    head = Job.of(record, project.settings).model_dump_json(exclude={"result"}).encode()[:-1] + b',"result":'
    result = results.as_json(project, record) if record.blobs else [b"null"]
    location = f"{project.settings.root_path}/v1/jobs/{record.id}"
    return chunked(chain([head], result, [b"}"]), JSON, status, {"Location": location})
