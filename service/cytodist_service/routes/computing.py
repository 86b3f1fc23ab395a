"""The endpoints that start jobs. They differ only in their spec."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from cytodist.specs import jobs
from cytodist_service.dependencies import IdempotencyKey, OwnProject, TheBackend, TheParsers, Wait, router
from cytodist_service.views import Job
from cytodist_service.waiting import awaited, job_response
from cytodist_worker.store.catalog import ProjectCatalog
from cytodist_worker.submission import submit

routes = router("computing")
SPECS: dict[str, type[jobs.JobSpec]] = {
    "distances": jobs.DistancesSpec,
    "diversity": jobs.DiversitySpec,
    "references": jobs.ReferenceSpec,
    "neighbors": jobs.NeighborsSpec,
    "explanations": jobs.ExplanationSpec,
    "evaluations": jobs.EvaluationSpec,
    "analyses": jobs.AnalysisSpec,
}
REPLIES: dict[str, Any] = {
    "status_code": 202,
    "response_model": Job,
    "responses": {200: {"model": Job, "description": "The job ended within Prefer: wait"}},
}
Starter = Callable[[jobs.JobSpec], Awaitable[Response]]


async def _starter(
    request: Request,
    backend: TheBackend,
    project: OwnProject,
    parsers: TheParsers,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Starter:
    async def start(spec: jobs.JobSpec) -> Response:
        record = await run_in_threadpool(submit, backend, ProjectCatalog(project, parsers), spec, idempotency_key)
        if wait and not record.ending:
            record = await awaited(request, project, record.id, wait)
        return await run_in_threadpool(
            job_response, project, record, 200 if wait is not None and record.ending else 202
        )

    return start


Start = Annotated[Starter, Depends(_starter)]


def _add(name: str, model: type[jobs.JobSpec]) -> None:
    async def handler(spec: jobs.JobSpec, start: Start) -> Response:
        return await start(spec)

    handler.__annotations__["spec"] = model
    routes.post(f"/v1/{name}", name=f"start_{name}", description=model.__doc__, **REPLIES)(handler)


for _name, _model in SPECS.items():
    _add(_name, _model)


@routes.post("/v1/references/{id}/samples", **REPLIES)
async def add_to_reference(id: str, addition: jobs.Addition, project: OwnProject, start: Start) -> Response:
    """Add members to a reference. Its recipe and bins do not change."""
    await run_in_threadpool(project.references.get, id)
    return await start(jobs.AdditionSpec(reference=id, **addition.model_dump(exclude_unset=True)))


@routes.post("/v1/references/{id}/rebuild", **REPLIES)
async def rebuild_reference(
    id: str, project: OwnProject, start: Start, changes: jobs.Rebuild | None = None
) -> Response:
    """Make a new reference from this one's members and recipe, with fresh bins and the default centres."""
    await run_in_threadpool(project.references.get, id)
    return await start(jobs.RebuildSpec(reference=id, **(changes or jobs.Rebuild()).model_dump(exclude_unset=True)))
