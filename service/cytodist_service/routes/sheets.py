"""Sample sheets."""

from itertools import islice
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from cytodist.io.sheet import read_sheet
from cytodist.io.sheet_matching import KnownSample, Row, UnmatchedRow, match_rows
from cytodist.limits import MAX_SIDE_FILE_BYTES
from cytodist.specs.base import Spec
from cytodist_service.bodies import file_body, one_file
from cytodist_service.dependencies import OwnProject, TheParsers, router
from cytodist_worker.store import changes
from cytodist_worker.store.project import Project

MAX_UNMATCHED = 1000
routes = router("samples")


class SheetQuery(Spec):
    sha256: str | None = Field(None, description="Match only the samples of this uploaded file")
    external_id: str | None = Field(None, description="Match only the samples with this external id")


class Named(BaseModel, from_attributes=True):
    id: str
    name: str


class SheetReport(BaseModel):
    matched: list[Named]
    unmatched_rows: list[UnmatchedRow]
    unmatched_samples: list[Named] = Field(
        description=f"The samples that no row names, up to the newest {MAX_UNMATCHED}"
    )


def _apply(project: Project, rows: list[Row], query: SheetQuery) -> SheetReport:
    index = project.sample_index
    scope = set(query.model_dump(exclude_none=True).items())
    index.ensure()

    def find(key: str) -> list[KnownSample]:
        return [KnownSample(found.id, found.hash, found.known_as) for found in index.find(scope | {("known_as", key)})]

    metadata, unmatched = match_rows(rows, find)
    others = (record for record in index.find(scope, newest_first=True) if record.id not in metadata)
    found = {
        "matched": changes.patch_samples(project, metadata),
        "unmatched_samples": list(islice(others, MAX_UNMATCHED)),
    }
    return SheetReport.model_validate(found | {"unmatched_rows": unmatched})


@routes.post("/v1/sample-sheets", openapi_extra=file_body())
async def apply_sample_sheet(
    request: Request, query: Annotated[SheetQuery, Query()], project: OwnProject, parsers: TheParsers
) -> SheetReport:
    """Merge a table's columns into the metadata of the samples that its rows name."""
    with project.scratch.folder() as folder:
        upload = await one_file(request, folder, project.limits, MAX_SIDE_FILE_BYTES)
        name = upload.file_name or "the sample sheet"
        rows = await parsers.parse(name, read_sheet, upload.path, name, project.limits)
    return await run_in_threadpool(_apply, project, rows, query)
