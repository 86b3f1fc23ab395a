"""A job's life on disk. Each step leaves a state from which the reconciler can go on after a crash."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel
from redis import RedisError

from cytodist.errors import ConflictError, CytodistError, NotFoundError
from cytodist.pipeline.resolved import JobOutput, ResolvedJob, gate_files_of, samples_read_by
from cytodist_worker.store.files import make_folder, move, now, put, sync
from cytodist_worker.store.inputs import RESOLVED_FILE, SOURCE_DELETED, SOURCE_LINK, source_of
from cytodist_worker.store.jobs import Ending, JobRecord, ReusedOutput, put_output
from cytodist_worker.store.project import Project
from cytodist_worker.store.requests import check_retry

Outcome = JobOutput | ReusedOutput | CytodistError | None
"""How a job ends: with its output, with an error, or with None if it is cancelled."""


class OwedWebhook(BaseModel):
    attempts: int = 0
    due: int = 0


def _owe_webhook(project: Project, record: JobRecord) -> None:
    if record.callback_url:
        path = project.marker(project.directory.webhooks, record.id)
        project.scratch.write(path, OwedWebhook().model_dump_json().encode())


def _mark_pending(project: Project, id: str, job: ResolvedJob) -> None:
    """The marker lists the data and gate files that the job needs, which keeps them from being removed."""
    samples = samples_read_by(job)
    project.require_samples(samples)
    needs = {sample.hash for sample in samples} | gate_files_of(job)
    project.scratch.write(project.marker(project.directory.pending, id), "\n".join(needs).encode())


def _move_in(project: Project, record: JobRecord, folder: Path, pending: ResolvedJob | None) -> JobRecord:
    """Put a new job's folder in its place. If a retry of the request got there first, return that job."""
    put(folder / "job.json", record.model_dump_json().encode())
    sync(folder)
    with project.lock():
        if project.jobs.folder(record.id).exists():
            first = project.jobs.get(record.id)
            check_retry(first.request, record.request)
            return first
        make_folder(project.jobs.root)
        project.job_index.add([record])
        if pending:
            _mark_pending(project, record.id, pending)
        _owe_webhook(project, record)
        move(folder, project.jobs.folder(record.id))
    with suppress(RedisError):  # The job is stored, and the index is rebuilt anyway once Redis is back.
        project.job_index.add([record])
    return record


def add_queued(project: Project, record: JobRecord, job: ResolvedJob) -> JobRecord:
    """Store a job for the workers."""
    with project.scratch.folder() as folder:
        (work := folder / "work").mkdir()
        put(work / RESOLVED_FILE, job.model_dump_json().encode())
        if source := source_of(project, job):
            try:
                (work / SOURCE_LINK).hardlink_to(source)
            except FileNotFoundError:
                raise ConflictError(SOURCE_DELETED) from None
        sync(work)
        return _move_in(project, record, folder, job)


def _ended(record: JobRecord, outcome: Outcome) -> JobRecord:
    ending: Ending = "cancelled" if outcome is None else "failed" if isinstance(outcome, CytodistError) else "succeeded"
    error = outcome.problem() if isinstance(outcome, CytodistError) else None
    return record.model_copy(update={"ending": ending, "ended": now(), "error": error})


def _offer_for_reuse(project: Project, record: JobRecord) -> None:
    if record.fingerprint and record.ending == "succeeded":
        project.cache.put_shared(record.fingerprint, record.id.encode(), [])


def add_finished(project: Project, record: JobRecord, outcome: Outcome) -> JobRecord:
    """Store a job that needed no worker."""
    with project.scratch.folder() as folder:
        if isinstance(outcome, JobOutput | ReusedOutput):
            put_output(folder, outcome)
        record = _move_in(project, _ended(record, outcome), folder, None)
    _offer_for_reuse(project, record)
    return record


def finish(project: Project, id: str, outcome: Outcome) -> JobRecord:
    """End a queued job. If it has ended already, it stays as it is."""
    with project.scratch.folder() as folder:
        if isinstance(outcome, JobOutput | ReusedOutput):
            put_output(folder, outcome)
        with project.lock():
            record = project.jobs.get(id)
            if record.ending is None:
                for file in folder.iterdir():
                    move(file, project.jobs.folder(id) / file.name)
                _offer_for_reuse(project, record := _ended(record, outcome))
                project.jobs.put(record)
    clean_up_if_ended(project, id)
    return record


def _unfinished(project: Project, id: str) -> JobRecord | None:
    with suppress(NotFoundError):
        if (record := project.jobs.get(id)).ending is None:
            return record
    return None


def clean_up_if_ended(project: Project, id: str) -> JobRecord | None:
    """Remove the working files of a job that has ended or been deleted. Return the job if it is still unfinished."""
    if record := _unfinished(project, id):
        return record
    with project.lock():
        if record := _unfinished(project, id):  # It was being added when it was looked for without the lock.
            return record
        project.scratch.remove(project.jobs.work_folder(id))
        project.marker(project.directory.pending, id).unlink(missing_ok=True)
    with suppress(RedisError):
        project.claims(id).clear()
    return None


def delete(project: Project, id: str) -> None:
    """Remove a job and its result, which stops it if it is running."""
    project.redis.ping()
    with project.lock():
        record = project.jobs.get(id)
        project.scratch.remove(project.jobs.folder(id))
    clean_up_if_ended(project, id)
    project.job_index.remove(record)
