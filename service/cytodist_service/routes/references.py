"""Stored references. Making and changing one are jobs."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from cytodist.errors import InputError
from cytodist.specs.base import Spec
from cytodist_service.dependencies import OwnProject, Paging, router
from cytodist_service.views import Reference, Revision, moment
from cytodist_worker.changes import deleting
from cytodist_worker.records import references

routes = router("references")


class ReferenceQuery(Paging):
    name: str | None = None


class RevisionQuery(Spec):
    revision: int | None = Field(None, ge=1, lt=2**31, description="By default the latest")


class ReferencePage(BaseModel):
    references: list[Reference]
    next_cursor: str | None


class Revisions(BaseModel):
    revisions: list[Revision]


@routes.get("/v1/references")
def list_references(query: Annotated[ReferenceQuery, Query()], project: OwnProject) -> ReferencePage:
    filters = [] if query.name is None else [("name", query.name)]
    with project.reading() as tx:
        records, cursor = query.cut(references.find(tx, filters, query.page()), lambda record: record)
        return ReferencePage(references=[Reference.of(tx, own, own.revision) for own in records], next_cursor=cursor)


@routes.get("/v1/references/{id}")
def get_reference(id: str, query: Annotated[RevisionQuery, Query()], project: OwnProject) -> Reference:
    with project.reading() as tx:
        record = references.get(tx, id)
        return Reference.of(tx, record, references.revision(tx, record, query.revision or record.revision).number)


@routes.get("/v1/references/{id}/revisions")
def list_revisions(id: str, project: OwnProject) -> Revisions:
    """List a reference's revisions, oldest first. Those that had a purged member are gone."""
    with project.reading() as tx:
        found = references.revisions_of(tx, references.get(tx, id).id)
    return Revisions(
        revisions=[Revision(revision=own.number, created=moment(own.created), members=own.size) for own in found]
    )


@routes.delete("/v1/references/{id}", status_code=204)
def delete_reference(id: str, project: OwnProject, request: Request) -> None:
    """Delete a reference with all its revisions. Its samples stay."""
    if request.query_params:
        raise InputError("This deletes the whole reference, so it takes no parameter, not even 'revision'.")
    deleting.delete_reference(project, id)
