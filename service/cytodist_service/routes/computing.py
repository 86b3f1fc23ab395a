"""The endpoints that start jobs."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from cytodist.specs import jobs
from cytodist.specs.base import parse
from cytodist_service.dependencies import IdempotencyKey, OwnProject, TheDelegate, TheWatcher, Wait, caller_of, router
from cytodist_service.replies import job_response
from cytodist_service.routes.jobs import stored_job
from cytodist_service.views import Job
from cytodist_worker.backend import Project
from cytodist_worker.jobs.submission import has_job_with_key
from cytodist_worker.records import references
from cytodist_worker.records.transaction import checked_id, missing
from cytodist_worker.storage.files import new_id

REMOVAL_WAIT_SECONDS = 60
routes = router("computing")
starts_job = partial(
    routes.api_route,
    methods=["POST"],
    status_code=202,
    response_model=Job,
    response_description="The job was accepted",
    responses={200: {"model": Job, "description": "The job ended within the time given in `Prefer: wait`"}},
)
Starter = Callable[[jobs.AnyJobSpec], Awaitable[Response]]


async def _starter(
    request: Request,
    project: OwnProject,
    delegate: TheDelegate,
    watcher: TheWatcher,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Starter:
    async def start(spec: jobs.AnyJobSpec) -> Response:
        if spec.keep_days:
            caller_of(request).check_may_delete()
        seconds = REMOVAL_WAIT_SECONDS if wait is None and isinstance(spec, jobs.RemovalSpec) else wait
        # A request without a key gets one, so that the job is stored only once even if its process is lost.
        record = await delegate.submit(project, spec, idempotency_key or new_id())
        if seconds and not record.has_ended:
            await watcher.wait_for_end(record.id, seconds)
            record = await run_in_threadpool(stored_job, project, record.id)
        status = 200 if seconds is not None and record.has_ended else 202
        return await run_in_threadpool(job_response, project, record, status)

    return start


def _check_reference(project: Project, id: str, member: str | None = None) -> None:
    """Answer 404 where the path names no reference, or no member of it."""
    with project.reading() as tx:
        references.get(tx, id)
        if member is not None:
            memberships = references.memberships(tx, checked_id("member", member))
            if not any(each.reference == id and each.removed is None for each in memberships):
                raise missing("member", member)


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


@starts_job("/v1/contrasts")
async def start_contrasts(spec: jobs.ContrastSpec, start: Start) -> Response:
    """Find the markers and populations that differ between groups of samples."""
    return await start(spec)


@starts_job("/v1/preparations")
async def start_preparations(spec: jobs.PreparationSpec, start: Start) -> Response:
    """Prepare the samples, and keep their events. The job's result gives them as Parquet, h5ad or FCS."""
    return await start(spec)


@starts_job("/v1/references/{id}/samples")
async def add_to_reference(id: str, addition: jobs.Addition, project: OwnProject, start: Start) -> Response:
    """Add members to a reference. Its recipe and bins do not change."""
    await run_in_threadpool(_check_reference, project, id)
    return await start(jobs.AdditionSpec(reference=id, **addition.model_dump(exclude_unset=True)))


@starts_job("/v1/references/{id}/samples/{sample}", methods=["DELETE"])
async def remove_from_reference(
    id: str, sample: str, project: OwnProject, start: Start, idempotency_key: IdempotencyKey = None
) -> Response:
    """Make a new revision without one member. Unless `Prefer` says otherwise, this waits for up to a minute."""
    is_retry = await run_in_threadpool(has_job_with_key, project, idempotency_key)
    await run_in_threadpool(_check_reference, project, id, None if is_retry else sample)
    return await start(parse(jobs.RemovalSpec, {"reference": id, "sample": sample}))


@starts_job("/v1/references/{id}/rebuild")
async def rebuild_reference(
    id: str, project: OwnProject, start: Start, changes: jobs.Rebuild | None = None
) -> Response:
    """Make a new reference from this one's members and recipe, with refitted bins and the default centres."""
    await run_in_threadpool(_check_reference, project, id)
    return await start(jobs.RebuildSpec(reference=id, **(changes or jobs.Rebuild()).model_dump(exclude_unset=True)))
