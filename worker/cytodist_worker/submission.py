"""Accept a job: answer it from an equal one, run it at once, or hand it to the workers."""

from contextlib import suppress

from redis import RedisError

from cytodist import __version__, pipeline
from cytodist.errors import BusyError, CytodistError, InputError, NotFoundError
from cytodist.pipeline import threads
from cytodist.pipeline.cache import VERSION
from cytodist.pipeline.resolved import AnalysisJob, ResolvedJob, gate_files_of
from cytodist.results import DistancesResult, DiversityResult
from cytodist.results.distances import PairStats, SampleStats
from cytodist.specs.jobs import AnyJobSpec, DistancesSpec, DiversitySpec, EvaluationSpec, ExplanationSpec
from cytodist.text.json import digest
from cytodist_worker.backend import Backend
from cytodist_worker.logs import event
from cytodist_worker.queueing import enqueue_runners
from cytodist_worker.store import lifecycle
from cytodist_worker.store.catalog import ProjectCatalog
from cytodist_worker.store.files import new_id, now
from cytodist_worker.store.inputs import InlineInputs
from cytodist_worker.store.jobs import JobRecord, ReusedOutput
from cytodist_worker.store.project import Project
from cytodist_worker.store.requests import check_retry, hash_of_release_0_1, request_hash
from cytodist_worker.webhooks import check_callback

REUSABLE = DistancesSpec | DiversitySpec | EvaluationSpec | ExplanationSpec
"""The jobs whose result follows from the resolved job alone."""


def _resolve(spec: AnyJobSpec, catalog: ProjectCatalog) -> ResolvedJob:
    try:
        return pipeline.resolve(spec, catalog)
    except NotFoundError as error:  # The URL is right, and it is the body that names something missing.
        raise InputError(str(error)) from None


def _earlier_output(project: Project, fingerprint: str | None) -> ReusedOutput | None:
    """Return the output of an equal job, with statistics that say that nothing was worked out again."""
    earlier = project.cache.get_shared(fingerprint) if fingerprint else None
    with suppress(NotFoundError, FileNotFoundError):
        if earlier and (job := project.jobs.get(earlier.decode())).ending == "succeeded":
            result = project.jobs.result(job)
            if isinstance(result, DistancesResult):
                pairs = result.stats["pairs_solved"] + result.stats["pairs_cached"] + result.stats["pairs_reused"]
                result.stats = PairStats(
                    pairs_solved=0, pairs_cached=0, pairs_reused=pairs, summaries_cached=job.samples
                )
            elif isinstance(result, DiversityResult):
                result.stats = SampleStats(summaries_cached=job.samples)
            return ReusedOutput(result, project.jobs.folder(job.id))
    return None


def _check_queue_length(project: Project) -> None:
    limit = project.limits.max_queued_jobs
    if len(project.pending()) >= limit:
        raise BusyError(f"The project has {limit:,} unfinished jobs, which is the limit (CYTODIST_MAX_QUEUED_JOBS).")


def _accept(backend: Backend, catalog: ProjectCatalog, spec: AnyJobSpec, id: str, request: str) -> JobRecord:
    project, created, job = catalog.project, now(), _resolve(spec, catalog)
    inputs = InlineInputs(project, id, job)
    schedule = pipeline.schedule(job, inputs)
    record = JobRecord(
        id=id,
        kind=job.kind,
        created=created,
        request=request,
        fingerprint=digest(__version__, VERSION, job.model_dump_json()) if isinstance(spec, REUSABLE) else None,
        samples=len(job.rows if isinstance(job, AnalysisJob) else job.cohort.samples),
        tasks=schedule.task_count,
        width=schedule.max_parallel_tasks,
        seconds=schedule.seconds,
        callback_url=spec.callback_url,
    )
    if reused := _earlier_output(project, record.fingerprint):
        with suppress(FileNotFoundError):  # The earlier job may be deleted before its matrix is linked.
            return lifecycle.add_finished(project, record, reused)
    if schedule.seconds < backend.settings.inline_seconds and not gate_files_of(job):  # The API parses no gate file.
        try:
            outcome: lifecycle.Outcome = threads.run(schedule, inputs.outputs)
        except CytodistError as error:
            outcome = error
        return lifecycle.add_finished(project, record, outcome)
    _check_queue_length(project)
    record = lifecycle.add_queued(project, record, job)
    with suppress(RedisError):  # The job is on disk, so the reconciler will enqueue it.
        enqueue_runners(backend, [(project, record)])
    return record


def submit(backend: Backend, catalog: ProjectCatalog, spec: AnyJobSpec, idempotency_key: str | None) -> JobRecord:
    """Return the job once it is on disk. A retry under the same key gets the first job."""
    project, request = catalog.project, request_hash(spec)
    id = digest(project.name, idempotency_key) if idempotency_key else new_id()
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
