"""The endpoints that start jobs."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from cytodist.specs import jobs
from cytodist_service.dependencies import IdempotencyKey, OwnProject, TheBackend, TheParsers, Wait, router
from cytodist_service.views import Job
from cytodist_service.waiting import job_response, wait_for_end
from cytodist_worker.store.catalog import ProjectCatalog
from cytodist_worker.submission import submit

routes = router("computing")
starts_job = partial(
    routes.post,
    status_code=202,
    response_model=Job,
    response_description="The job was accepted",
    responses={200: {"model": Job, "description": "The job ended within the time given in `Prefer: wait`"}},
)
Starter = Callable[[jobs.AnyJobSpec], Awaitable[Response]]


async def _starter(
    request: Request,
    backend: TheBackend,
    project: OwnProject,
    parsers: TheParsers,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Starter:
    async def start(spec: jobs.AnyJobSpec) -> Response:
        record = await run_in_threadpool(submit, backend, ProjectCatalog(project, parsers), spec, idempotency_key)
        if wait and not record.ending:
            record = await wait_for_end(request, project, record.id, wait)
        status = 200 if wait is not None and record.ending else 202
        return await run_in_threadpool(job_response, project, record, status)

    return start


Start = Annotated[Starter, Depends(_starter)]


@starts_job("/v1/distances")
async def start_distances(spec: jobs.DistancesSpec, start: Start) -> Response:
    """Compute the distance between every pair of samples, or from each of `samples` to each of `against`."""
    return await start(spec)


@starts_job("/v1/diversity")
async def start_diversity(spec: jobs.DiversitySpec, start: Start) -> Response:
    """Measure how diverse each sample is."""
    return await start(spec)


@starts_job("/v1/references")
async def start_references(spec: jobs.ReferenceSpec, start: Start) -> Response:
    """Make a reference of these samples, with its recipe and bins frozen."""
    return await start(spec)


@starts_job("/v1/neighbors")
async def start_neighbors(spec: jobs.NeighborsSpec, start: Start) -> Response:
    """Find each sample's nearest members of a reference, and judge whether the sample is like the members."""
    return await start(spec)


@starts_job("/v1/explanations")
async def start_explanations(spec: jobs.ExplanationSpec, start: Start) -> Response:
    """Find which markers, and which moves of cells, make up the distance from one sample to another."""
    return await start(spec)


@starts_job("/v1/evaluations")
async def start_evaluations(spec: jobs.EvaluationSpec, start: Start) -> Response:
    """Rank candidate measures on these samples."""
    return await start(spec)


@starts_job("/v1/analyses")
async def start_analyses(spec: jobs.AnalysisSpec, start: Start) -> Response:
    """Ordinate, cluster and test the matrix of a distances job."""
    return await start(spec)


@starts_job("/v1/references/{id}/samples")
async def add_to_reference(id: str, addition: jobs.Addition, project: OwnProject, start: Start) -> Response:
    """Add members to a reference. Its recipe and bins do not change."""
    await run_in_threadpool(project.references.get, id)
    return await start(jobs.AdditionSpec(reference=id, **addition.model_dump(exclude_unset=True)))


@starts_job("/v1/references/{id}/rebuild")
async def rebuild_reference(
    id: str, project: OwnProject, start: Start, changes: jobs.Rebuild | None = None
) -> Response:
    """Make a new reference from this one's members and recipe, with refitted bins and the default centres."""
    await run_in_threadpool(project.references.get, id)
    return await start(jobs.RebuildSpec(reference=id, **(changes or jobs.Rebuild()).model_dump(exclude_unset=True)))
