"""What a work horse does: claim one job's tasks, and run them."""

import errno
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from redis import RedisError

from cytodist import pipeline as jobs
from cytodist.errors import CytodistError, NotFoundError
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.queueing import is_small, staff, waiting
from cytodist_worker.store import lifecycle
from cytodist_worker.store.claims import Claim
from cytodist_worker.store.context import LostOutputError, QueuedContext
from cytodist_worker.store.project import Project

SLICE_SECONDS = 2
"""How long a shift keeps its worker while a job of its own size waits."""
MAX_DEATHS = 4


@dataclass
class Post:
    """What a horse inherits from its worker."""

    backend: Backend | None = None
    is_stopping: bool = False


post = Post()


class Shift:
    def __init__(self, backend: Backend, project: Project, job: str, name: str) -> None:
        self.backend, self.project, self.name = backend, project, name
        self.record, self.ledger = project.jobs.get(job), project.ledger(job)
        self.context = QueuedContext(project, job)
        self.schedule = jobs.schedule(self.context.brief, self.context)
        self.started = time.monotonic()

    def _should_yield(self, is_idle: bool) -> bool:
        others = [shift for shift in waiting(self.backend) if self.record.id not in shift]
        outranked = not is_small(self.name) and any(map(is_small, others))
        return bool(others) and (is_idle or outranked or time.monotonic() - self.started > SLICE_SECONDS)

    def _perform(self, claim: Claim) -> None:
        stage, task = self.schedule.task(claim.task)
        if claim.deaths >= MAX_DEATHS and not self.context.has_output(stage.name, task):
            cause = self.ledger.cause_of_death() or "its worker was lost"
            raise CytodistError(f"Task {task} of the stage '{stage.name}' died {claim.deaths} times. Last, {cause}.")
        if claim.task == self.schedule.barriers[-1] - 1:
            end(self.project, self.record.id, stage.run(task))
            return
        if not self.context.has_output(stage.name, task):
            started = time.perf_counter()
            self.context.put_output(stage.name, task, stage.run(task))
            logs.event("task done", logging.DEBUG, stage=stage.name, task=task, seconds=time.perf_counter() - started)
        if self.ledger.release(claim.task, done=True) in self.schedule.barriers:
            staff(self.backend, [(self.project, self.record)])

    def _attempt(self, claim: Claim) -> None:
        try:
            self._perform(claim)
        except LostOutputError:
            self.ledger.clear()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            logs.event("the disk is full; the job waits", logging.ERROR)
            self.ledger.release(claim.task, done=False)
            time.sleep(1)

    def run(self) -> None:
        pause = 0.0
        while self.context.is_wanted() and not post.is_stopping:
            if claim := self.ledger.claim(self.name, self.schedule.barriers):
                self._attempt(claim)
            pause = 0.0 if claim else min(pause * 1.1 + 0.0005, 0.05)
            if self._should_yield(is_idle=not claim):
                break
            time.sleep(pause)
        self.ledger.crew.strike(self.name)
        if self.context.is_wanted() and not pause:
            staff(self.backend, [(self.project, self.record)])


def end(project: Project, job: str, outcome: dict[str, object] | CytodistError) -> None:
    with suppress(NotFoundError):
        logs.event("job ended", status=lifecycle.finish(project, job, outcome).ending)


def work(project_name: str, job: str, name: str) -> None:
    """Work one shift. This is the function that RQ calls."""
    assert post.backend
    project = post.backend.project(project_name)
    logs.scope.set({"job_id": job, "project": project_name})
    try:
        project.ledger(job).crew.vouch(name)
        if lifecycle.tidy(project, job):
            Shift(post.backend, project, job, name).run()
    except RedisError:
        logs.event("Redis is away; the job goes on when it is back", logging.WARNING)
    except CytodistError as error:
        end(project, job, error)
    except Exception as error:
        if lifecycle.tidy(project, job):  # Otherwise the job ended, and took its files from under this shift.
            logs.event("task failed", logging.ERROR, error)
            end(project, job, CytodistError(f"A task failed with {type(error).__name__}. The worker's log has more."))
