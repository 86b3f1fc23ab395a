"""Samples."""

import asyncio
import time
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from cytodist.errors import InputError
from cytodist.io.files import is_fcs
from cytodist.io.json_sample import JsonSample
from cytodist.pipeline.threads import cores
from cytodist.sample import Metadata
from cytodist.specs.base import Name, Spec
from cytodist_service.bodies import file_body, uploads
from cytodist_service.dependencies import (
    IdempotencyKey,
    OwnProject,
    Paging,
    TheDelegate,
    TheWatcher,
    Wait,
    metadata_in_query,
    router,
)
from cytodist_service.replies import file_chunks
from cytodist_service.views import Sample
from cytodist_worker.changes import deleting, editing, purging, uploading
from cytodist_worker.intake import StagedSample, Upload, UploadOptions, stage, upload_name
from cytodist_worker.records import samples
from cytodist_worker.records.listing import metadata_filters

routes = router("samples")
PURGE_WAIT_SECONDS = 60
BYTES = "application/octet-stream"


class UploadQuery(Spec):
    name: Name | None = Field(None, description="By default the file's name without its extension")
    external_id: Name | None = None
    metadata: str | None = Field(None, description="A JSON object")
    sample_column: Name | None = Field(None, description="The column that splits a table into samples")
    weight_column: Name | None = None


class SampleQuery(Paging):
    name: str | None = None
    external_id: str | None = None
    sha256: str | None = None
    metadata: str | None = Field(None, description="A JSON object of keys and values that must all match")


class DeletionQuery(Spec):
    purge: bool = Field(False, description="Also take it out of its references, and delete every job that names it")


class Patch(Spec):
    """A field that is left out stays as it is."""

    name: Name | None = None
    external_id: Name | None = Field(None, description="A null removes it")
    metadata: Metadata = Field({}, description="These keys are merged into the sample's. A null removes its key.")


class Samples(BaseModel):
    samples: list[Sample]


class SamplePage(Samples):
    next_cursor: str | None


@routes.post(
    "/v1/samples", status_code=201, openapi_extra=file_body(many=True, json_schema=JsonSample.model_json_schema())
)
async def upload_samples(
    request: Request,
    query: Annotated[UploadQuery, Query()],
    project: OwnProject,
    delegate: TheDelegate,
    idempotency_key: IdempotencyKey = None,
) -> Samples:
    """Store every sample of one or more files, or none of them. The format is told from the content."""
    options, limits = (
        UploadOptions(**dict(query))._replace(metadata=metadata_in_query(query.metadata)),
        project.settings,
    )
    slots, reading = asyncio.Semaphore(cores() + 2), list[asyncio.Task[list[StagedSample]]]()

    async def read(upload: Upload) -> list[StagedSample]:
        async with slots:
            if await run_in_threadpool(is_fcs, upload.path):  # FCS is streamed, so it is safe to read here.
                return await run_in_threadpool(stage, upload, options, limits)
            return await delegate.parse(project, upload_name(upload, options), partial(stage, upload, options, limits))

    def check(size: int) -> None:
        limits.check("max_upload_bytes", size, "The request has at least {} bytes")

    with project.store.scratch.folder() as folder:
        try:
            async for upload in uploads(request, folder, limits, check):
                reading.append(asyncio.create_task(read(upload)))
        finally:  # No thread or process may still be writing when the folder is removed.
            await asyncio.gather(*reading, return_exceptions=True)
        staged = [each for task in reading for each in task.result()]
        limits.check("max_samples", len(staged), "The request has {} samples")
        if query.name and len(reading) > 1:
            raise InputError("The query parameter name is for one file. Several files are named after themselves.")
        stored = await run_in_threadpool(uploading.add_samples, project, staged, idempotency_key)
    return Samples(samples=list(map(Sample.of, stored)))


@routes.get("/v1/samples")
def list_samples(query: Annotated[SampleQuery, Query()], project: OwnProject) -> SamplePage:
    """List samples, oldest first."""
    filters = set(query.model_dump(include={"name", "external_id", "sha256"}, exclude_none=True).items())
    filters |= metadata_filters(metadata_in_query(query.metadata))
    with project.reading() as tx:
        ids = samples.find(tx, filters, query.page())
        found = samples.with_headers(tx, ids)
        while len(found) < len(ids):  # One was deleted between the two queries, which could hide a further page.
            found = samples.with_headers(tx, ids := samples.find(tx, filters, query.page()))
    found, cursor = query.cut(found, lambda sample: sample.record)
    return SamplePage(samples=list(map(Sample.of, found)), next_cursor=cursor)


@routes.get("/v1/samples/{id}")
def get_sample(id: str, project: OwnProject) -> Sample:
    with project.reading() as tx:
        return Sample.of(samples.get(tx, id))


@routes.get("/v1/samples/{id}/file", response_class=Response, responses={200: {"content": {BYTES: {}}}})
def get_sample_file(id: str, project: OwnProject) -> Response:
    """Get the file that a sample came from, exactly as it was received."""
    record, file, size = uploading.open_upload(project, id)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(record.file or record.name, safe='')}",
        "Content-Length": str(size),
    }
    return StreamingResponse(file_chunks(file), headers=headers, media_type=BYTES)


@routes.patch("/v1/samples/{id}")
def patch_sample(id: str, patch: Patch, project: OwnProject) -> Sample:
    """Change a sample's name, external id or metadata. Its id stays the same."""
    labels = patch.model_dump(include={"name", "external_id"}, exclude_unset=True)
    if "name" in labels and patch.name is None:
        raise InputError("name: A sample cannot be without a name.")
    return Sample.of(editing.patch_sample(project, id, patch.metadata, labels))


@routes.delete(
    "/v1/samples/{id}",
    status_code=204,
    responses={202: {"description": "The sample is gone, but its purge has not finished. Send the request again."}},
)
async def delete_sample(
    id: str, query: Annotated[DeletionQuery, Query()], project: OwnProject, watcher: TheWatcher, wait: Wait
) -> Response:
    """Delete a sample. Its data goes once no other sample or unfinished job uses it.

    A purge also works on a sample that has been deleted before. It waits for up to a minute, or as `Prefer` says.
    """
    if not query.purge:
        await run_in_threadpool(deleting.delete_sample, project, id)
        return Response(status_code=204)
    await run_in_threadpool(purging.start, project, id)
    deadline = time.monotonic() + (PURGE_WAIT_SECONDS if wait is None else wait)
    while await run_in_threadpool(purging.is_pending, project, id):
        if time.monotonic() > deadline or watcher.is_stopping():
            return Response(status_code=202)
        await asyncio.sleep(0.05)
    return Response(status_code=204)
