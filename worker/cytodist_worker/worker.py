"""The RQ worker. It forks a work horse for each runner, sends its heartbeats, and kills it if its job is cancelled."""

import ctypes
import gc
import logging
import os
import signal
import sys
import time
from contextlib import suppress
from resource import struct_rusage

from redis import RedisError
from redis.client import Pipeline
from rq import Queue, Worker
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from cytodist.warmup import warm_up
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.reconciler import reconcile
from cytodist_worker.runner import worker_state
from cytodist_worker.settings import Settings

PR_SET_PDEATHSIG = 1


class RunnerWorker(Worker):
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        super().__init__(
            [backend.queue],
            connection=backend.redis,
            serializer=JSONSerializer,
            maintenance_interval=60,
            job_monitoring_interval=1,
            work_horse_killed_handler=self._horse_died,
        )

    @property
    def dequeue_timeout(self) -> int:
        return 2

    def subscribe(self) -> None:
        """Take no commands over pub/sub: its thread is unsafe to fork beside, and can hang an exit."""

    def bootstrap(self, *_: object, **__: object) -> None:
        self.register_birth()
        logs.event("worker ready")

    def heartbeat(self, timeout: int | None = None, pipeline: Pipeline | None = None) -> None:
        super().heartbeat(timeout, pipeline)
        if not self.is_horse:
            self.backend.workers.beat(self.name)
            if not self.horse_pid:
                reconcile(self.backend)

    def maintain_heartbeats(self, job: Job, execution: Execution) -> None:
        name, id, runner = job.args
        project = self.backend.project(name)
        if not project.marker(project.directory.pending, id).exists():
            self._stopped_job_id = job.id
            self._signal_horse(signal.SIGKILL)
            return
        with suppress(RedisError):
            project.claims(id).runners.beat(runner)
            super().maintain_heartbeats(job, execution)

    def _signal_horse(self, number: int) -> None:
        if self.horse_pid:
            with suppress(ProcessLookupError):
                os.kill(self.horse_pid, number)

    def _horse_died(self, job: Job, _pid: int, status: int, _usage: struct_rusage) -> None:
        name, id, runner = job.args
        cause = f"its process exited with status {os.WEXITSTATUS(status)}"
        if os.WIFSIGNALED(status):
            killer = signal.Signals(os.WTERMSIG(status))
            hint = ", as happens when memory runs out" if killer == signal.SIGKILL else ""
            cause = f"its process was killed by {killer.name}{hint}"
        self.backend.project(name).claims(id).note_death(runner, cause)
        reconcile(self.backend, at_once=True)

    def main_work_horse(self, job: Job, queue: Queue) -> None:
        if sys.platform == "linux":  # A horse must not outlive a worker that was killed.
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != self.pid:
            os._exit(1)
        super().main_work_horse(job, queue)

    def handle_warm_shutdown_request(self) -> None:
        worker_state.is_stopping = True
        self._signal_horse(signal.SIGUSR1)

    def teardown(self) -> None:
        if self.horse_pid:
            self._signal_horse(signal.SIGKILL)
            self.wait_for_horse()
        self.backend.workers.remove(self.name)
        super().teardown()  # type: ignore[no-untyped-call]


def _stop(*_: object) -> None:
    worker_state.is_stopping = True


def run_worker(settings: Settings) -> None:
    """Work until told to stop, through any outage of Redis. The task at hand is finished first."""
    logs.configure(settings.log_level)
    worker_state.backend = backend = Backend(settings, is_worker=True)
    warm_up()
    gc.freeze()  # The collector then leaves inherited pages alone, so a horse copies few of them.
    while not worker_state.is_stopping:
        for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, _stop)
        try:
            RunnerWorker(backend).work()
        except RedisError:
            logs.event("Redis is away; the worker waits", logging.WARNING)
        time.sleep(0 if worker_state.is_stopping else 1)
