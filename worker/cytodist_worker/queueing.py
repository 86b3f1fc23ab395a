"""Keep enough runners in RQ's queue for each job.

An RQ job here is a runner, and not a single task. A runner claims the tasks of one job until that job ends or another
is waiting. So a fork is paid for only once, and no job has more runners than there are workers.
"""

from collections.abc import Iterable

from cytodist_worker.backend import Backend
from cytodist_worker.store.files import new_id
from cytodist_worker.store.jobs import JobRecord
from cytodist_worker.store.project import Project

SMALL_SECONDS = 3
"""A job that is estimated below this goes ahead of larger ones."""
SMALL, LARGE = "small", "large"


def is_small(runner: str) -> bool:
    return runner.startswith(SMALL)


def queued_runners(backend: Backend) -> list[str]:
    """Return the names of the runners in the queue. Each starts with its job's size and id."""
    return backend.queue.get_job_ids()


def enqueue_runners(backend: Backend, jobs: Iterable[tuple[Project, JobRecord]]) -> None:
    """Enqueue the runners that each job lacks. One too many does no harm."""
    queued, workers = queued_runners(backend), backend.workers.count_alive()
    for project, job in jobs:
        prefix = f"{SMALL if job.seconds < SMALL_SECONDS else LARGE}-{job.id}"
        waiting = [runner for runner in queued if runner.startswith(prefix)]
        lacking = max(1, min(workers, job.width)) - len(waiting) - project.claims(job.id).runners.count_alive()
        goes_first = is_small(prefix) and not any(map(is_small, queued))
        for _ in range(lacking):
            queued.append(name := f"{prefix}-{new_id()[:12]}")
            backend.queue.enqueue_call(
                "cytodist_worker.runner.run",
                (project.name, job.id, name),
                job_id=name,
                timeout=-1,
                result_ttl=0,
                failure_ttl=60,
                at_front=goes_first,
            )
