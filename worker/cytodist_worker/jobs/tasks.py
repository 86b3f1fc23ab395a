"""Run one task of a job. RQ calls `run_task`."""

import logging
import mmap
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from cytodist import pipeline
from cytodist.errors import CytodistError
from cytodist.pipeline.cache import VERSION
from cytodist_worker import libraries, logs
from cytodist_worker.backend import Project, current_backend
from cytodist_worker.jobs import results
from cytodist_worker.jobs.activity import Activity
from cytodist_worker.jobs.dispatch import dispatching, is_outstanding
from cytodist_worker.jobs.inputs import RESOLVED_JOB, BlobOutputs, LostOutputError, StoredInputs
from cytodist_worker.jobs.queues import Task
from cytodist_worker.records import jobs
from cytodist_worker.records.blobs import new_blobs
from cytodist_worker.records.jobs import JobRecord, Work
from cytodist_worker.storage.outages import OutageError, is_disk_full

MAX_OPEN_JOBS = 6
OPEN_JOBS_SHARE = 0.25
"""Other jobs are closed once the process holds this share of the memory that a task may use."""
RETRY_SECONDS = 1


class OpenJob:
    """A job's schedule and inputs. A process keeps it from one task to the next, with all that it has loaded."""

    def __init__(self, project: Project, id: str, work: Work) -> None:
        job = RESOLVED_JOB.validate_json(project.blobs.read(work.resolved_blob))
        self.inputs = StoredInputs(project, id, job, work.source, BlobOutputs(project.blobs, id))
        self.schedule = pipeline.schedule(job, self.inputs)


def _private_bytes() -> int:
    """Return the memory that this process holds, apart from mapped files. It is 0 where that cannot be told."""
    with suppress(OSError):
        _, resident, mapped, *_ = map(int, Path("/proc/self/statm").read_text().split())
        return (resident - mapped) * mmap.PAGESIZE
    return 0


class TaskRunner:
    """Runs the tasks that one process gets."""

    def __init__(self) -> None:
        self.activity = Activity()
        self._open: OrderedDict[str, OpenJob] = OrderedDict()

    def _opened(self, project: Project, id: str, work: Work) -> OpenJob:
        opened = self._open.pop(id, None)
        if self._open and _private_bytes() > OPEN_JOBS_SHARE * project.settings.max_memory_bytes:
            self._open.clear()
        if opened is None or opened.inputs.source != work.source:
            with self.activity.computing(id, "schedule"):
                opened = OpenJob(project, id, work)
        self._open[id] = opened
        if len(self._open) > MAX_OPEN_JOBS:
            self._open.popitem(last=False)
        return opened

    def _perform(self, project: Project, opened: OpenJob, task: Task) -> None:
        (stage, number), started = opened.schedule.task(task.number), time.perf_counter()
        with self.activity.computing(task.job, stage.name):
            opened.inputs.outputs.save(stage, number, stage.perform(number))
        with dispatching(project) as dispatcher:
            dispatcher.finish_task(task)
        logs.event("task done", logging.DEBUG, stage=stage.name, task=number, seconds=time.perf_counter() - started)

    def _assemble(self, project: Project, opened: OpenJob, record: JobRecord, task: Task) -> None:
        with self.activity.computing(task.job, "assemble"):
            output = opened.schedule.assemble()
        results.offer_for_reuse(project, record)
        with new_blobs(project.blobs) as written:
            stored = results.WrittenOutput(project, written, record, opened.inputs.source, output)
            with dispatching(project) as dispatcher:
                if not is_outstanding(dispatcher.tx.connection, task):
                    return
                stored.commit(dispatcher.tx, record := jobs.get(dispatcher.tx, task.job))
                dispatcher.end(record, "succeeded")
        del self._open[task.job]
        logs.event("job ended", status="succeeded")

    def _restart(self, project: Project, task: Task, opened: OpenJob | None = None) -> None:
        """Start the job again. If `opened` is given, the job is cut into tasks anew, by that schedule."""
        with dispatching(project) as dispatcher:
            if is_outstanding(dispatcher.tx.connection, task):
                record = jobs.get(dispatcher.tx, task.job)
                if opened and record.work:
                    record.work.pipeline_version, record.work.phase_ends = VERSION, opened.schedule.phase_ends
                    record.tasks = opened.schedule.task_count
                dispatcher.restart(record)

    def _fail(self, project: Project, task: Task, error: CytodistError) -> None:
        with dispatching(project) as dispatcher:
            if is_outstanding(dispatcher.tx.connection, task):
                dispatcher.end(jobs.get(dispatcher.tx, task.job), error)
                logs.event("job ended", status="failed")

    def _wanted(self, project: Project, task: Task) -> JobRecord | None:
        """Return the task's job, marked as running, unless the task has been done or its job has ended."""
        with project.reading() as tx:
            record = jobs.existing(tx, task.job) if is_outstanding(tx.connection, task) else None
        if record and record.status == "queued":
            with project.writing() as tx:
                if (record := jobs.existing(tx, task.job)) and record.status == "queued":
                    record.status = "running"
                    jobs.save(tx, record)
        return record

    def _attempt(self, project: Project, task: Task) -> None:
        record = self._wanted(project, task)
        if not (record and record.work):
            return
        try:
            opened = self._opened(project, task.job, record.work)
            if record.work.pipeline_version != VERSION:  # Another release accepted the job, and cut it up differently.
                self._restart(project, task, opened)
            elif task.number == opened.schedule.task_count - 1:
                self._assemble(project, opened, record, task)
            else:
                self._perform(project, opened, task)
        except (LostOutputError, libraries.OutdatedError):
            self._restart(project, task)
        except (OutageError, OSError):
            raise
        except CytodistError as error:
            self._fail(project, task, error)
        except Exception as error:
            logs.event("task failed", logging.ERROR, error)
            message = f"A task failed with {type(error).__name__}. The worker's log has more."
            self._fail(project, task, CytodistError(message))

    def run(self, project: Project, task: Task) -> None:
        """After a failure of storage the task is left undone, and the reconciler enqueues it again."""
        logs.scope.set({"job_id": task.job, "project": project.name})
        try:
            self._attempt(project, task)
        except OutageError as error:
            logs.event("storage is away; the job waits", logging.WARNING, cause=error.reason)
            time.sleep(RETRY_SECONDS)
        except OSError as error:
            cause = "the disk is full" if is_disk_full(error) else "a file cannot be read or written"
            logs.event(f"{cause}; the job waits", logging.ERROR, error)
            time.sleep(RETRY_SECONDS)
        finally:
            logs.scope.set(None)


runner = TaskRunner()


def run_task(project: str, job: str, number: int) -> None:
    runner.run(Project(current_backend(), project), Task(job, number))
