"""Make RQ agree with the database, whatever was killed, restarted or wiped.

Every API process and every worker calls `reconcile` often. Only one of them does the work in any one second.
"""

import time

from redis import OutOfMemoryError

from cytodist.errors import CytodistError
from cytodist_worker.backend import Backend, Project
from cytodist_worker.jobs.dispatch import dispatching, outstanding_tasks
from cytodist_worker.jobs.queues import ReadyTask, Task
from cytodist_worker.records import jobs

MAX_DEATHS = 4
MISSING_SECONDS = 0.8
"""A task is out of sight for an instant whenever it changes hands, so it counts as lost only after this long."""
OVERRAN = "it took too long for the queue of small jobs"
"""The cause of death of a task that its supervisor stopped, so that it can go on in the other queue."""


class Reconciler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._missing_since: dict[Task, float] = {}

    def _recover(self, lost: ReadyTask, cause: str | None) -> None:
        """Run a dead worker's task again. A task that keeps killing its process fails its job instead."""
        with dispatching(Project(self._backend, lost.project)) as dispatcher:
            record = jobs.existing(dispatcher.tx, lost.task.job)
            if not (record and record.work):
                return
            if cause == OVERRAN:
                record.work.lane = "large"
                dispatcher.restart(record)
            elif (deaths := dispatcher.count_death(lost.task)) < MAX_DEATHS:
                dispatcher.ready.append(lost)
            else:
                message = f"A task died {deaths} times. The last time, {cause or 'its worker was lost'}."
                dispatcher.end(record, CytodistError(message))

    def _enqueue_missing(self, missing: list[ReadyTask]) -> None:
        moment = time.monotonic()
        self._missing_since = {each.task: self._missing_since.get(each.task, moment) for each in missing}
        lost = [each for each in missing if moment - self._missing_since[each.task] > MISSING_SECONDS]
        self._backend.queues.enqueue(lost)
        for each in lost:
            del self._missing_since[each.task]

    def _reconcile(self) -> None:
        with self._backend.store.database.reading() as connection:
            outstanding = {each.task: each for each in outstanding_tasks(connection)}
            with_waiting_jobs = jobs.projects_with_waiting_jobs(connection)
        in_hand, abandoned = self._backend.queues.state()
        for rq_job, cause in abandoned:
            if (task := Task.of(rq_job.id)) in outstanding and task not in in_hand:
                self._recover(outstanding.pop(task), cause)
            rq_job.delete()
        self._enqueue_missing([each for task, each in outstanding.items() if task not in in_hand])
        for name in with_waiting_jobs:
            with dispatching(Project(self._backend, name)) as dispatcher:
                dispatcher.start_waiting()

    def reconcile(self, *, at_once: bool = False) -> None:
        try:
            if self._backend.is_due("reconciled", 0.9) or at_once:
                self._reconcile()
        except OutOfMemoryError:
            self._backend.cache.give_way()
            raise
