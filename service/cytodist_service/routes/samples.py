"""Samples."""

import asyncio
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from cytodist.errors import InputError
from cytodist.io.files import is_fcs
from cytodist.io.json_sample import JsonSample
from cytodist.metadata import as_text
from cytodist.pipeline.threads import cores
from cytodist.sample import Metadata
from cytodist.specs.base import Name, Spec
from cytodist.text.json_objects import json_object
from cytodist_service.bodies import file_body, uploads
from cytodist_service.dependencies import IdempotencyKey, OwnProject, Paging, TheParsers, router
from cytodist_service.views import Sample
from cytodist_worker.store import changes
from cytodist_worker.store.intake import Upload, UploadOptions, stage, upload_name
from cytodist_worker.store.requests import add_samples_once
from cytodist_worker.store.samples import StagedSample

routes = router("samples")


class UploadQuery(Spec):
    name: Name | None = Field(None, description="By default the file's name without its extension")
    external_id: Name | None = None
    metadata: str | None = Field(None, description="Metadata for every uploaded sample, as a JSON object")
    sample_column: Name | None = Field(None, description="The column whose values split a table into samples")
    weight_column: Name | None = None


class SampleQuery(Paging):
    name: str | None = None
    external_id: str | None = None
    sha256: str | None = None
    metadata: str | None = Field(None, description="A JSON object of keys and values that must all match")


class Patch(Spec):
    metadata: Metadata = Field(description="Keys to merge into the sample's metadata. A null removes its key.")


class Samples(BaseModel):
    samples: list[Sample]


class SamplePage(Samples):
    next_cursor: str | None


def _metadata(text: str | None) -> Metadata:
    return dict(json_object(text or "{}", "The query parameter metadata"))


@routes.post(
    "/v1/samples", status_code=201, openapi_extra=file_body(many=True, json_schema=JsonSample.model_json_schema())
)
async def upload_samples(
    request: Request,
    query: Annotated[UploadQuery, Query()],
    project: OwnProject,
    parsers: TheParsers,
    idempotency_key: IdempotencyKey = None,
) -> Samples:
    """Store the samples of one or more files. If any file is refused, nothing is stored.

    Each file's format is detected from its content.
    """
    options, limits = UploadOptions(**dict(query))._replace(metadata=_metadata(query.metadata)), project.limits
    slots, reading = asyncio.Semaphore(cores() + 2), list[asyncio.Task[list[StagedSample]]]()

    async def read(upload: Upload) -> list[StagedSample]:
        async with slots:
            if await run_in_threadpool(is_fcs, upload.path):  # FCS is streamed, so this process can read it safely.
                return await run_in_threadpool(stage, upload, options, limits)
            return await parsers.parse(upload_name(upload, options), stage, upload, options, limits)

    def check(size: int) -> None:
        limits.check("max_upload_bytes", size, "The request has at least {} bytes")

    with project.scratch.folder() as folder:
        try:
            async for upload in uploads(request, folder, limits, check):
                reading.append(asyncio.create_task(read(upload)))
        finally:  # No thread or process may still be writing when the folder is removed.
            await asyncio.gather(*reading, return_exceptions=True)
        staged = [each for task in reading for each in task.result()]
        limits.check("max_samples", len(staged), "The request has {} samples")
        if query.name and len(reading) > 1:
            raise InputError(
                "The query parameter name is for one file. With several files, samples are named after their files."
            )
        records = await run_in_threadpool(add_samples_once, project, staged, idempotency_key)
    return Samples(samples=list(map(Sample.of, records)))


@routes.get("/v1/samples")
def list_samples(query: Annotated[SampleQuery, Query()], project: OwnProject) -> SamplePage:
    """List samples, oldest first."""
    filters = set(query.model_dump(include={"name", "external_id", "sha256"}, exclude_none=True).items())
    filters |= {(f"metadata.{key}", as_text(value)) for key, value in _metadata(query.metadata).items()}
    project.sample_index.ensure()
    records, cursor = query.page(project.sample_index.find(filters, query.cursor))
    return SamplePage(samples=list(map(Sample.of, records)), next_cursor=cursor)


@routes.get("/v1/samples/{id}")
def get_sample(id: str, project: OwnProject) -> Sample:
    return Sample.of(project.samples.get(id))


@routes.patch("/v1/samples/{id}")
def patch_sample(id: str, patch: Patch, project: OwnProject) -> Sample:
    return Sample.of(changes.patch_samples(project, {id: patch.metadata})[0])


@routes.delete("/v1/samples/{id}", status_code=204)
def delete_sample(id: str, project: OwnProject) -> None:
    """Delete a sample. Its data and cached summaries are removed once no other sample or unfinished job uses them."""
    changes.delete_sample(project, id)
