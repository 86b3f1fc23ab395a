"""Make Redis agree with the data directory, whatever was killed, restarted or wiped.

Every API process and every idle worker calls this often. Only one of them does the work in any one second.
"""

import logging

from cytodist_worker.backend import Backend
from cytodist_worker.logs import event
from cytodist_worker.queueing import enqueue_runners
from cytodist_worker.store import changes, lifecycle

ABANDONED_SECONDS = 3600


def _is_due(backend: Backend, task: str, milliseconds: int) -> bool:
    return bool(backend.redis.set(f"{backend.prefix}:{task}", 1, nx=True, px=milliseconds))


def reconcile(backend: Backend, at_once: bool = False) -> None:
    """Enqueue runners for every unfinished job, and remove what nothing uses any more."""
    if not (at_once or _is_due(backend, "reconciled", 900)):
        return
    directory = backend.directory
    try:
        pending = [(backend.project(name), id) for name, id in directory.markers(directory.pending)]
        jobs = [(project, job) for project, id in pending if (job := lifecycle.clean_up_if_ended(project, id))]
        enqueue_runners(backend, sorted(jobs, key=lambda found: found[1].created))
        for name, hash in directory.markers(directory.trash):
            changes.empty_trash(backend.project(name), hash)
        if _is_due(backend, "swept", 600_000):
            directory.scratch.sweep(ABANDONED_SECONDS)
    except OSError as error:
        event("the data directory cannot be cleaned up", logging.ERROR, error)
