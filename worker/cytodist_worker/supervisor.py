"""One of a worker's two RQ workers, each in a process that the worker watches.

RQ's default worker forks for each job, which would load a job's samples and its reference anew for each task. So this
is RQ's `SimpleWorker`, which runs the tasks in its own process. The worker does what the fork is otherwise for: it
sends the heartbeats, kills the process to cancel a task, and says why a process died.
"""

import ctypes
import logging
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.process import BaseProcess

from redis import RedisError
from redis.client import Pipeline
from rq import SimpleWorker, worker_registration
from rq.serializers import JSONSerializer

from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.jobs import tasks
from cytodist_worker.jobs.activity import Activity, Computation
from cytodist_worker.jobs.queues import CAUSE_OF_DEATH
from cytodist_worker.records.jobs import Lane
from cytodist_worker.storage.redis import connect

PR_SET_PDEATHSIG = 1
HEARTBEAT_SECONDS = 8
"""An RQ worker with no heartbeat for this long is taken to be dead."""
IDLE_SECONDS = 60
"""A process that has been idle for this long is replaced, which frees all that it has loaded."""
LARGE_JOB_NICENESS = 5
"""On a busy core, a task of a small job then gets three times the processor time of one of a large job."""


class TaskWorker(SimpleWorker):
    max_connection_wait_time = 1.0

    @property
    def dequeue_timeout(self) -> int:
        return 2

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        super().heartbeat(HEARTBEAT_SECONDS, pipeline)

    def bootstrap(self, *_: object, **__: object) -> None:
        """The supervisor has registered the worker. It takes no commands, so Redis need not allow it any channel."""


def _cause_of(exit_code: int, computation: Computation | None) -> str:
    where = f" in the stage '{computation.stage}'" if computation else ""
    if exit_code >= 0:
        return f"its process exited with status {exit_code}{where}"
    hint = ", as happens when memory runs out" if exit_code == -signal.SIGKILL else ""
    return f"its process was killed by {signal.Signals(-exit_code).name}{where}{hint}"


class Supervisor:
    """Keeps one RQ worker on one queue."""

    def __init__(self, backend: Backend, lane: Lane) -> None:
        assert backend.settings.redis_url
        self._backend, self.lane = backend, lane
        self._redis = connect(backend.settings.redis_url, retries=2, timeout=12)
        self.process: BaseProcess | None = None
        self.activity = Activity()
        self._worker: TaskWorker | None = None
        self._cause: str | None = None

    def _work(self, worker: TaskWorker, parent: int) -> None:
        """Be the child process."""
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if sys.platform == "linux":  # It must not outlive a worker that was killed.
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            return
        os.nice(LARGE_JOB_NICENESS if self.lane == "large" else 0)
        tasks.runner.activity = self.activity
        with suppress(RedisError):
            worker.work(max_idle_time=IDLE_SECONDS)

    def start(self) -> None:
        self._backend.redis.ping()
        self._worker = worker = TaskWorker(
            [self._backend.queues.of_lane[self.lane].name],
            connection=self._redis,
            serializer=JSONSerializer,
            maintenance_interval=IDLE_SECONDS,
        )
        worker.register_birth()
        self.activity, self._cause = Activity(), None
        self._backend.store.database.close()
        self.process = multiprocessing.get_context("fork").Process(target=self._work, args=(worker, os.getpid()))
        self.process.start()

    def send_heartbeat(self) -> None:
        """Keep the RQ worker alive while it computes, and register it again if Redis has lost it."""
        if self._worker and self.process:
            with self._backend.redis.pipeline() as pipeline:
                worker_registration.register(self._worker, pipeline)
                for field, value in self._worker.serialize().items():
                    if field in ("birth", "queues", "pid", "hostname"):
                        pipeline.hsetnx(self._worker.key, field, value)
                self._worker.heartbeat(pipeline=pipeline)
                pipeline.execute()

    def stop(self) -> None:
        """Have the process finish its task, and then end."""
        if self.process:
            self.process.terminate()

    def kill(self, cause: str) -> None:
        if self.process:
            self._cause = cause
            self.process.kill()
            self.process.join()

    def reap(self) -> bool:
        """Tell RQ if the process has ended. Return True if it has, and did not end by its own choice."""
        if not (self._worker and self.process) or (exit_code := self.process.exitcode) is None:
            return False
        cause = self._cause or _cause_of(exit_code, self.activity.current())
        self.process.close()
        self.process, self.activity = None, Activity()
        if exit_code:
            logs.event("a task's process ended", logging.INFO if self._cause else logging.WARNING, cause=cause)
            self._redis.hset(self._worker.key, CAUSE_OF_DEATH, cause)
        self._worker.register_death()
        return exit_code != 0
