"""Gate files."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from cytodist.limits import MAX_SIDE_FILE_BYTES
from cytodist_service.bodies import file_body, one_file
from cytodist_service.dependencies import OwnProject, Paging, TheParsers, router
from cytodist_service.views import GateFile
from cytodist_worker.store import changes
from cytodist_worker.store.gates import read_gates

routes = router("gates")


class GatePage(BaseModel):
    gates: list[GateFile]
    next_cursor: str | None


@routes.post("/v1/gates", status_code=201, openapi_extra=file_body())
async def upload_gates(request: Request, project: OwnProject, parsers: TheParsers) -> GateFile:
    """Store a Gating-ML 2.0 file or a FlowJo 10 workspace, and list its populations."""
    with project.scratch.folder() as folder:
        upload = await one_file(request, folder, project.limits, MAX_SIDE_FILE_BYTES)
        record = await parsers.parse(upload.file_name or "the gate file", read_gates, upload)
        return GateFile.of(await run_in_threadpool(changes.add_gates, project, record, upload))


@routes.get("/v1/gates")
def list_gates(query: Annotated[Paging, Query()], project: OwnProject) -> GatePage:
    project.gate_index.ensure()
    records, cursor = query.page(project.gate_index.find(set(), query.cursor))
    return GatePage(gates=list(map(GateFile.of, records)), next_cursor=cursor)


@routes.get("/v1/gates/{id}")
def get_gates(id: str, project: OwnProject) -> GateFile:
    return GateFile.of(project.gates.get(id))


@routes.delete("/v1/gates/{id}", status_code=204)
def delete_gates(id: str, project: OwnProject) -> None:
    changes.delete_gates(project, id)
