"""Sample sheets."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from cytodist.io.sheet_matching import UnmatchedRow
from cytodist.limits import MAX_SIDE_FILE_BYTES
from cytodist.specs.base import Spec
from cytodist_service.bodies import file_body, one_file
from cytodist_service.dependencies import OwnProject, TheDelegate, router
from cytodist_worker.changes.editing import MAX_UNMATCHED, apply_sheet

routes = router("samples")


class SheetQuery(Spec):
    sha256: str | None = Field(None, description="Match only the samples of this uploaded file")
    external_id: str | None = Field(None, description="Match only the samples with this external id")


class Named(BaseModel, from_attributes=True):
    id: str
    name: str


class SheetReport(BaseModel, from_attributes=True):
    matched: list[Named]
    unmatched_rows: list[UnmatchedRow]
    unmatched_samples: list[Named] = Field(description=f"The newest {MAX_UNMATCHED} samples that no row is about")


@routes.post("/v1/sample-sheets", openapi_extra=file_body())
async def apply_sample_sheet(
    request: Request, query: Annotated[SheetQuery, Query()], project: OwnProject, delegate: TheDelegate
) -> SheetReport:
    """Merge a table's columns into the metadata of the samples that its rows name."""
    scope = list(query.model_dump(exclude_none=True).items())
    with project.store.scratch.folder() as folder:
        upload = await one_file(request, folder, project.settings, MAX_SIDE_FILE_BYTES)
        name = upload.file_name or "the sample sheet"
        applied = await delegate.parse(project, name, partial(apply_sheet, project, upload.path, name, scope))
    return SheetReport.model_validate(applied)
