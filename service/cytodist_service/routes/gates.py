"""Gate files."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from cytodist.limits import MAX_SIDE_FILE_BYTES
from cytodist_service.bodies import file_body, one_file
from cytodist_service.dependencies import OwnProject, Paging, TheDelegate, router
from cytodist_service.views import GateFile
from cytodist_worker.changes import deleting, uploading
from cytodist_worker.intake import read_gates
from cytodist_worker.records import gates

routes = router("gates")


class GatePage(BaseModel):
    gates: list[GateFile]
    next_cursor: str | None


@routes.post("/v1/gates", status_code=201, openapi_extra=file_body())
async def upload_gates(request: Request, project: OwnProject, delegate: TheDelegate) -> GateFile:
    """Store a Gating-ML 2.0 file or a FlowJo 10 workspace, and list its populations."""
    with project.store.scratch.folder() as folder:
        upload = await one_file(request, folder, project.settings, MAX_SIDE_FILE_BYTES)
        record = await delegate.parse(project, upload.file_name or "the gate file", partial(read_gates, upload))
        return GateFile.of(await run_in_threadpool(uploading.add_gates, project, record, upload))


@routes.get("/v1/gates")
def list_gates(query: Annotated[Paging, Query()], project: OwnProject) -> GatePage:
    with project.reading() as tx:
        records, cursor = query.cut(gates.find(tx, query.page()), lambda record: record)
    return GatePage(gates=list(map(GateFile.of, records)), next_cursor=cursor)


@routes.get("/v1/gates/{id}")
def get_gates(id: str, project: OwnProject) -> GateFile:
    with project.reading() as tx:
        return GateFile.of(gates.get(tx, id))


@routes.delete("/v1/gates/{id}", status_code=204)
def delete_gates(id: str, project: OwnProject) -> None:
    deleting.delete_gates(project, id)
