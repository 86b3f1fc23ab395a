"""Decide which tasks are ready, and hand them to RQ.

A task gets its row in the transaction that makes it ready, and is enqueued once that has committed. If the process or
Redis fails in between, the reconciler finds the row and enqueues the task.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from redis import RedisError
from sqlalchemy import ColumnElement, Connection, and_, delete, false, insert, select, update

from cytodist.errors import CytodistError
from cytodist_worker.backend import Project
from cytodist_worker.jobs.queues import ReadyTask, Task
from cytodist_worker.logs import event
from cytodist_worker.records import blobs, jobs, references
from cytodist_worker.records.jobs import Ending, JobRecord
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage import schema
from cytodist_worker.storage.files import now
from cytodist_worker.storage.redis import reason_of
from cytodist_worker.storage.schema import tasks

TASKS_PER_WORKER = 2
"""A job has this many tasks in flight for each worker. That keeps the workers busy, and lets jobs take turns."""
SMALL_JOBS_PER_WORKER = 2
"""A project has this many small jobs under way for each worker, so that it cannot hold up other projects."""


def _is_outstanding(task: Task) -> ColumnElement[bool]:
    return and_(tasks.c.job == task.job, tasks.c.number == task.number, tasks.c.is_done == false())


def is_outstanding(connection: Connection, task: Task) -> bool:
    """Tell whether a task is ready and has not been done."""
    return connection.scalar(select(tasks.c.number).where(_is_outstanding(task))) is not None


def outstanding_tasks(connection: Connection) -> list[ReadyTask]:
    query = select(schema.jobs.c.project, schema.jobs.c.lane, tasks.c.job, tasks.c.number)
    rows = connection.execute(query.where(schema.jobs.c.id == tasks.c.job, tasks.c.is_done == false()))
    return [ReadyTask(row.project, Task(row.job, row.number), row.lane) for row in rows]


class Dispatcher:
    """Changes the state of a project's jobs within one transaction, and collects the tasks that become ready."""

    def __init__(self, tx: Transaction, workers: int) -> None:
        self.tx, self._workers = tx, workers
        self.ready: list[ReadyTask] = []

    def advance(self, record: JobRecord) -> None:
        """Make further tasks of the current phase ready, and save the job."""
        work = record.work
        assert work
        phase_end = next(end for end in work.phase_ends if end > record.done)
        numbers = range(work.dispatched, min(phase_end, record.done + TASKS_PER_WORKER * self._workers))
        if numbers:
            rows = [{"job": record.id, "number": number, "is_done": False, "deaths": 0} for number in numbers]
            self.tx.connection.execute(insert(tasks), rows)
            self.ready += [ReadyTask(record.project, Task(record.id, number), work.lane) for number in numbers]
            work.dispatched = numbers.stop
        jobs.save(self.tx, record)

    def _start(self, id: str) -> None:
        record = jobs.get(self.tx, id)
        assert record.work
        if record.changes_reference and (reference := record.work.source.reference):
            record.work.source.revision = references.existing(self.tx, [reference])[0].revision
        self.advance(record)

    def start_waiting(self) -> None:
        """Start the jobs whose turn has come, oldest first. Those that change one reference run one at a time."""
        queue = jobs.queue_of(self.tx)
        being_changed = {job.changes for job in queue if job.has_started and job.changes}
        free = SMALL_JOBS_PER_WORKER * self._workers - sum(
            1 for job in queue if job.has_started and job.lane == "small"
        )
        for job in queue:
            if job.has_started or job.changes in being_changed:
                continue
            if job.changes:
                being_changed.add(job.changes)
            if job.lane == "large" or free > 0:
                self._start(job.id)
                free -= 1 if job.lane == "small" else 0

    def finish_task(self, task: Task) -> bool:
        """Mark a task as done. Return False if it was done already, or is no longer wanted."""
        if not self.tx.connection.execute(update(tasks).where(_is_outstanding(task)).values(is_done=True)).rowcount:
            return False
        record = jobs.get(self.tx, task.job)
        record.done += 1
        self.advance(record)
        return True

    def count_death(self, task: Task) -> int:
        """Note that a process died while it ran a task, and return how often that has happened."""
        counting = update(tasks).where(_is_outstanding(task)).values(deaths=tasks.c.deaths + 1)
        self.tx.connection.execute(counting)
        return self.tx.connection.scalar(select(tasks.c.deaths).where(_is_outstanding(task))) or 0

    def restart(self, record: JobRecord) -> None:
        """Have a job do all its tasks again."""
        assert record.work
        self.tx.connection.execute(delete(tasks).where(tasks.c.job == record.id))
        record.done = record.work.dispatched = 0
        jobs.save(self.tx, record)
        self.start_waiting()

    def end(self, record: JobRecord, outcome: Ending | CytodistError) -> None:
        """End a queued job, and start those that waited for it."""
        assert record.work
        self.tx.connection.execute(delete(tasks).where(tasks.c.job == record.id))
        blobs.discard(self.tx, record.work.resolved_blob, record.work.source.blob)
        mark_ended(record, outcome)
        jobs.save(self.tx, record)
        self.start_waiting()


def mark_ended(record: JobRecord, outcome: Ending | CytodistError) -> None:
    record.status = "failed" if isinstance(outcome, CytodistError) else outcome
    record.error = outcome.problem() if isinstance(outcome, CytodistError) else None
    record.done = record.tasks if record.status == "succeeded" else 0
    record.ended, record.work = now(), None
    record.webhook_due = record.ended if record.callback_url else None


@contextmanager
def dispatching(project: Project) -> Iterator[Dispatcher]:
    """Open a transaction. Once it has committed, enqueue the tasks that it made ready."""
    queues = project.backend.queues
    workers = queues.recent_workers()
    with project.writing() as tx:
        yield (dispatcher := Dispatcher(tx, workers))
    try:
        if dispatcher.ready:
            queues.enqueue(dispatcher.ready)
    except RedisError as error:
        event("Redis did not take a task, so it is enqueued later", logging.WARNING, cause=reason_of(error))
