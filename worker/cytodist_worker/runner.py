"""What RQ's forked work horse does: claim the tasks of one job, and run them."""

import errno
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from redis import RedisError

from cytodist import pipeline
from cytodist.errors import CytodistError, NotFoundError
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.queueing import enqueue_runners, is_small, queued_runners
from cytodist_worker.store import lifecycle
from cytodist_worker.store.claims import Claim
from cytodist_worker.store.inputs import LostOutputError, QueuedInputs
from cytodist_worker.store.project import Project

TURN_SECONDS = 2
"""How long a runner keeps its worker while another job of its own size is waiting."""
MAX_DEATHS = 4


@dataclass
class WorkerState:
    """What a work horse inherits from its worker."""

    backend: Backend | None = None
    is_stopping: bool = False


worker_state = WorkerState()


class Runner:
    def __init__(self, backend: Backend, project: Project, job: str, name: str) -> None:
        self.backend, self.project, self.name = backend, project, name
        self.record, self.claims = project.jobs.get(job), project.claims(job)
        self.inputs = QueuedInputs(project, job)
        self.schedule = pipeline.schedule(self.inputs.job, self.inputs)
        self.started = time.monotonic()

    def _should_give_way(self, is_idle: bool) -> bool:
        others = [runner for runner in queued_runners(self.backend) if self.record.id not in runner]
        is_outranked = not is_small(self.name) and any(map(is_small, others))
        return bool(others) and (is_idle or is_outranked or time.monotonic() - self.started > TURN_SECONDS)

    def _check_deaths(self, claim: Claim, task: str) -> None:
        """Fail a job whose task keeps killing its process, so that it does not take down worker after worker."""
        if claim.deaths >= MAX_DEATHS:
            cause = self.claims.cause_of_death() or "its worker was lost"
            raise CytodistError(f"{task} died {claim.deaths} times. The last time, {cause}.")

    def _perform(self, claim: Claim) -> None:
        if claim.task == self.schedule.task_count - 1:
            self._check_deaths(claim, "The task that assembles the result")
            _finish(self.project, self.record.id, self.schedule.assemble())
            return
        stage, task = self.schedule.task(claim.task)
        if not self.inputs.outputs.has(stage, task):
            self._check_deaths(claim, f"Task {task} of the stage '{stage.name}'")
            started = time.perf_counter()
            self.inputs.outputs.save(stage, task, stage.perform(task))
            logs.event("task done", logging.DEBUG, stage=stage.name, task=task, seconds=time.perf_counter() - started)
        if self.claims.release(claim.task, is_done=True) in self.schedule.phase_ends:
            enqueue_runners(self.backend, [(self.project, self.record)])

    def _attempt(self, claim: Claim) -> None:
        try:
            self._perform(claim)
        except LostOutputError:
            self.claims.clear()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            logs.event("the disk is full; the job waits", logging.ERROR)
            self.claims.release(claim.task, is_done=False)
            time.sleep(1)

    def run(self) -> None:
        """Work until the job ends or this runner gives way. Between phases, wait for the other runners' tasks."""
        pause = 0.0
        while self.inputs.is_wanted() and not worker_state.is_stopping:
            if claim := self.claims.claim(self.name, self.schedule.phase_ends):
                self._attempt(claim)
            pause = 0.0 if claim else min(pause * 1.1 + 0.0005, 0.05)
            if self._should_give_way(is_idle=not claim):
                break
            time.sleep(pause)
        self.claims.runners.remove(self.name)
        was_busy = pause == 0
        if was_busy and self.inputs.is_wanted():
            enqueue_runners(self.backend, [(self.project, self.record)])


def _finish(project: Project, job: str, outcome: lifecycle.Outcome) -> None:
    with suppress(NotFoundError):
        logs.event("job ended", status=lifecycle.finish(project, job, outcome).ending)


def run(project_name: str, job: str, name: str) -> None:
    """Be one runner of a job. This is the function that RQ calls."""
    assert worker_state.backend
    project = worker_state.backend.project(project_name)
    logs.scope.set({"job_id": job, "project": project_name})
    try:
        project.claims(job).runners.beat(name)
        if lifecycle.clean_up_if_ended(project, job):
            Runner(worker_state.backend, project, job, name).run()
    except RedisError:
        logs.event("Redis is away; the job goes on when it is back", logging.WARNING)
    except CytodistError as error:
        _finish(project, job, error)
    except Exception as error:
        if lifecycle.clean_up_if_ended(
            project, job
        ):  # If the job has ended, the cause is only that its files are gone.
            logs.event("task failed", logging.ERROR, error)
            message = f"A task failed with {type(error).__name__}. The worker's log has more."
            _finish(project, job, CytodistError(message))
