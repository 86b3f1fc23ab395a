"""Keep enough shifts on each job.

RQ carries shifts, not tasks. A shift claims one job's tasks until the job ends or another job
is waiting, so a fork is paid for once, and no job has more shifts than there are workers.
"""

from collections.abc import Iterable

from cytodist_worker.backend import Backend
from cytodist_worker.store.files import new_id
from cytodist_worker.store.jobs import JobRecord
from cytodist_worker.store.project import Project

SMALL_SECONDS = 3
"""A job estimated below this goes ahead of larger ones."""
SMALL, LARGE = "small", "large"


def is_small(shift: str) -> bool:
    return shift.startswith(SMALL)


def waiting(backend: Backend) -> list[str]:
    """Return the shifts in the queue. Each is named by its job's size and id."""
    return backend.queue.get_job_ids()


def staff(backend: Backend, jobs: Iterable[tuple[Project, JobRecord]]) -> None:
    """Enqueue the shifts that each job lacks. One too many does no harm."""
    queued, workers = waiting(backend), backend.workers.count()
    for project, job in jobs:
        name = f"{SMALL if job.seconds < SMALL_SECONDS else LARGE}-{job.id}"
        present = sum(shift.startswith(name) for shift in queued) + project.ledger(job.id).crew.count()
        ahead = is_small(name) and not any(map(is_small, queued))
        for _ in range(max(1, min(workers, job.width)) - present):
            queued.append(f"{name}-{new_id()[:12]}")
            backend.queue.enqueue_call(
                "cytodist_worker.runner.work",
                (project.name, job.id, queued[-1]),
                job_id=queued[-1],
                timeout=-1,
                result_ttl=0,
                failure_ttl=60,
                at_front=ahead,
            )
