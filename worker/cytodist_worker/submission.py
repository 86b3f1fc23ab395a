"""Accept a job: answer it from an equal one, run it at once, or hand it to the workers."""

from contextlib import suppress

from redis import RedisError

from cytodist import __version__
from cytodist import pipeline as jobs
from cytodist.bundle import Bundle
from cytodist.errors import BusyError, CytodistError, InputError, NotFoundError
from cytodist.pipeline import local
from cytodist.pipeline.model import VERSION, Brief
from cytodist.prepare.gates import gate_files_of
from cytodist.specs.base import digest
from cytodist.specs.jobs import DistancesSpec, DiversitySpec, EvaluationSpec, ExplanationSpec, JobSpec
from cytodist_worker.backend import Backend
from cytodist_worker.logs import event
from cytodist_worker.queueing import staff
from cytodist_worker.store import lifecycle
from cytodist_worker.store.catalog import ProjectCatalog
from cytodist_worker.store.context import InlineContext
from cytodist_worker.store.files import new_id, now
from cytodist_worker.store.jobs import JobRecord
from cytodist_worker.store.project import Project
from cytodist_worker.store.requests import check_retry, hash_of_release_0_1, request_hash
from cytodist_worker.webhooks import check_callback

REPEATABLE = DistancesSpec | DiversitySpec | EvaluationSpec | ExplanationSpec
"""Jobs whose result follows from their brief alone."""


def _brief(spec: JobSpec, catalog: ProjectCatalog) -> Brief:
    try:
        return jobs.brief(spec, catalog)
    except NotFoundError as error:  # The URL is right; it is the body that names something missing.
        raise InputError(str(error)) from None


def _earlier_result(project: Project, fingerprint: str | None) -> Bundle | None:
    earlier = project.cache.get_shared(fingerprint) if fingerprint else None
    with suppress(NotFoundError, FileNotFoundError):
        if earlier and (job := project.jobs.get(earlier.decode())).ending == "succeeded":
            result = project.jobs.result(job.id)
            if stats := result.get("stats"):
                stats["summaries_cached"] = job.samples
            if "matrix" in result:
                result |= {"matrix": project.jobs.matrix_path(job.id), "library": project.jobs.library_path(job.id)}
                pairs = sum(result["stats"][name] for name in ("pairs_solved", "pairs_cached", "pairs_reused"))
                result["stats"] |= {"pairs_solved": 0, "pairs_cached": 0, "pairs_reused": pairs}
            return result
    return None


def _check_room(project: Project) -> None:
    most = project.limits.max_queued_jobs
    if len(project.pending()) >= most:
        raise BusyError(f"The project has {most:,} unfinished jobs, which is the limit (CYTODIST_MAX_QUEUED_JOBS).")


def _accept(backend: Backend, catalog: ProjectCatalog, spec: JobSpec, id: str, request: str) -> JobRecord:
    project, created, brief = catalog.project, now(), _brief(spec, catalog)
    context = InlineContext(project, id, brief)
    schedule = jobs.schedule(brief, context)
    record = JobRecord(
        id=id,
        kind=brief.kind,
        created=created,
        request=request,
        fingerprint=digest(__version__, VERSION, brief.model_dump_json()) if isinstance(spec, REPEATABLE) else None,
        samples=len(brief.members),
        tasks=schedule.barriers[-1],
        width=max(sum(stage.tasks for stage in phase) for phase in schedule.phases),
        seconds=schedule.seconds,
        callback_url=spec.callback_url,
    )
    if result := _earlier_result(project, record.fingerprint):
        with suppress(FileNotFoundError):  # The earlier job may be deleted before its matrix is linked.
            return lifecycle.enter_finished(project, record, result)
    parses_gate_files = any(gate_files_of(recipe.spec.gate) for recipe in brief.recipes.values())
    if schedule.seconds < backend.settings.inline_seconds and not parses_gate_files:
        try:
            outcome: Bundle | CytodistError = local.run(schedule, context.outputs)
        except CytodistError as error:
            outcome = error
        return lifecycle.enter_finished(project, record, outcome)
    _check_room(project)
    record = lifecycle.enter_queued(project, record, brief)
    with suppress(RedisError):  # The job is on disk, so the reconciler will see to it.
        staff(backend, [(project, record)])
    return record


def submit(backend: Backend, catalog: ProjectCatalog, spec: JobSpec, idempotency_key: str | None) -> JobRecord:
    """Return the job once it is on disk. A retry under the same key gets the first job."""
    project = catalog.project
    id, request = digest(project.name, idempotency_key) if idempotency_key else new_id(), request_hash(spec)
    backend.redis.ping()
    with suppress(NotFoundError):
        first = project.jobs.get(id)
        if first.request != hash_of_release_0_1(spec):
            check_retry(first.request, request)
        return first
    check_callback(spec.callback_url, backend.settings)
    record = _accept(backend, catalog, spec, id, request)
    event("job accepted", job_id=id, kind=record.kind, samples=record.samples, status=record.ending or "queued")
    return record
