"""A job's life on disk. Each step leaves a state from which the reconciler can go on after a crash."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel
from redis import RedisError

from cytodist.bundle import Bundle
from cytodist.errors import ConflictError, CytodistError, NotFoundError
from cytodist.pipeline.model import Brief
from cytodist.prepare.gates import gate_files_of
from cytodist_worker.store.context import SOURCE_DELETED, source_of
from cytodist_worker.store.files import make_folder, move, now, put, sync
from cytodist_worker.store.jobs import Ending, JobRecord, put_result
from cytodist_worker.store.project import Project
from cytodist_worker.store.requests import check_retry


class OwedWebhook(BaseModel):
    attempts: int = 0
    due: int = 0


def _owe_webhook(project: Project, record: JobRecord) -> None:
    if record.callback_url:
        path = project.mark(project.directory.webhooks, record.id)
        project.scratch.write(path, OwedWebhook().model_dump_json().encode())


def _needs(brief: Brief) -> str:
    files = {file for recipe in brief.recipes.values() for file in gate_files_of(recipe.spec.gate)}
    return "\n".join({member.hash for member in brief.members} | files)


def _admit(project: Project, record: JobRecord, folder: Path, brief: Brief | None) -> JobRecord:
    """Move a job's folder in, with its brief if it has yet to run. If a retry got there first, return that job."""
    put(folder / "job.json", record.model_dump_json().encode())
    sync(folder)
    with project.lock():
        if project.jobs.folder(record.id).exists():
            first = project.jobs.get(record.id)
            check_retry(first.request, record.request)
            return first
        make_folder(project.jobs.root)
        project.job_index.add([record])
        if brief:
            project.require_samples([member for member in brief.members if member.hash])
            project.scratch.write(project.mark(project.directory.pending, record.id), _needs(brief).encode())
        _owe_webhook(project, record)
        move(folder, project.jobs.folder(record.id))
    with suppress(RedisError):  # The job stands, and a Redis that comes back is indexed afresh.
        project.job_index.add([record])
    return record


def enter_queued(project: Project, record: JobRecord, brief: Brief) -> JobRecord:
    """Write down a job for the workers."""
    with project.scratch.folder() as folder:
        (work := folder / "work").mkdir()
        put(work / "brief.json", brief.model_dump_json().encode())
        if source := source_of(project, brief):
            try:
                (work / "source").hardlink_to(source)
            except FileNotFoundError:
                raise ConflictError(SOURCE_DELETED) from None
        sync(work)
        return _admit(project, record, folder, brief)


def _ended(record: JobRecord, outcome: Bundle | CytodistError | None) -> JobRecord:
    ending: Ending = "cancelled" if outcome is None else "failed" if isinstance(outcome, CytodistError) else "succeeded"
    error = outcome.problem() if isinstance(outcome, CytodistError) else None
    return record.model_copy(update={"ending": ending, "ended": now(), "error": error})


def _offer(project: Project, record: JobRecord) -> None:
    """Let an equal job reuse this one's result."""
    if record.fingerprint and record.ending == "succeeded":
        project.cache.put_shared(record.fingerprint, record.id.encode(), [])


def enter_finished(project: Project, record: JobRecord, outcome: Bundle | CytodistError) -> JobRecord:
    """Write down a job that ran at once."""
    with project.scratch.folder() as folder:
        if isinstance(outcome, dict):
            put_result(folder, outcome)
        record = _admit(project, _ended(record, outcome), folder, None)
    _offer(project, record)
    return record


def finish(project: Project, id: str, outcome: Bundle | CytodistError | None) -> JobRecord:
    """End a queued job with its result, its error, or None to cancel it. The first ending stands."""
    with project.scratch.folder() as folder:
        if isinstance(outcome, dict):
            put_result(folder, outcome)
        with project.lock():
            record = project.jobs.get(id)
            if record.ending is None:
                for file in folder.iterdir():
                    move(file, project.jobs.folder(id) / file.name)
                _offer(project, record := _ended(record, outcome))
                project.jobs.put(record)
    tidy(project, id)
    return record


def tidy(project: Project, id: str) -> JobRecord | None:
    """Return a job that has yet to end. Of any other, remove what only running needs."""
    with suppress(NotFoundError):
        if (record := project.jobs.get(id)).ending is None:
            return record
    with project.lock():
        with suppress(NotFoundError):  # It may have been on its way in.
            if (record := project.jobs.get(id)).ending is None:
                return record
        project.scratch.remove(project.jobs.folder(id) / "work")
        project.mark(project.directory.pending, id).unlink(missing_ok=True)
    with suppress(RedisError):
        project.ledger(id).clear()
    return None


def delete(project: Project, id: str) -> None:
    """Remove a job and its result, which stops it if it is running."""
    project.redis.ping()
    with project.lock():
        record = project.jobs.get(id)
        project.scratch.remove(project.jobs.folder(id))
    tidy(project, id)
    project.job_index.remove(record)
