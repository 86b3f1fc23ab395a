"""Stored references. Making or extending a reference is a job, so those endpoints are in `computing`."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from cytodist_service.dependencies import OwnProject, Paging, router
from cytodist_service.views import Reference
from cytodist_worker.store import changes

routes = router("references")


class ReferenceQuery(Paging):
    name: str | None = None


class ReferencePage(BaseModel):
    references: list[Reference]
    next_cursor: str | None


@routes.get("/v1/references")
def list_references(query: Annotated[ReferenceQuery, Query()], project: OwnProject) -> ReferencePage:
    project.reference_index.ensure()
    filters = set() if query.name is None else {("name", query.name)}
    records, cursor = query.page(project.reference_index.find(filters, query.cursor))
    return ReferencePage(references=list(map(Reference.of, records)), next_cursor=cursor)


@routes.get("/v1/references/{id}")
def get_reference(id: str, project: OwnProject) -> Reference:
    return Reference.of(project.references.get(id))


@routes.delete("/v1/references/{id}", status_code=204)
def delete_reference(id: str, project: OwnProject) -> None:
    """Delete a reference. Its samples are not deleted."""
    changes.delete_reference(project, id)
