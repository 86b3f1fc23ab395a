"""`cytodist worker`: a process for each of the two queues, and the loop that watches them."""

import gc
import logging
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import wait

from cytodist.errors import InputError, StoreError
from cytodist.warmup import warm_up
from cytodist_worker import logs
from cytodist_worker.backend import Backend, use
from cytodist_worker.hosts import Host
from cytodist_worker.jobs.queues import LANES
from cytodist_worker.jobs.reconciler import OVERRAN, Reconciler
from cytodist_worker.records import jobs
from cytodist_worker.retrying import Attempts, once_available
from cytodist_worker.settings import Settings
from cytodist_worker.storage import installation
from cytodist_worker.storage.store import Store
from cytodist_worker.supervisor import Supervisor

TICK_SECONDS = 0.25
MAX_SMALL_TASK_SECONDS = 2
"""A task that keeps other small jobs waiting for longer is stopped, and its job is moved to the queue of large ones."""
START_SECONDS = 15
"""How long a worker waits for an API that is being started at the same time."""
WATCH_WAIT_SECONDS = 2
"""The loop that sends heartbeats must not wait long for the database."""


class Worker:
    def __init__(self, backend: Backend, watching: Backend) -> None:
        """The tasks use `backend`. `watching` is the same installation with less patience, for this process's loop."""
        self._backend, self._host, self._reconciler = watching, Host(watching), Reconciler(watching)
        self._supervisors = [Supervisor(watching, lane) for lane in LANES]
        self._is_stopping = self._was_ready = False
        use(backend)

    def _stop(self, *_: object) -> None:
        self._is_stopping = True
        for supervisor in self._supervisors:
            supervisor.stop()

    def _keep_processes(self) -> None:
        for supervisor in self._supervisors:
            has_died = supervisor.reap()
            if not (supervisor.process or self._is_stopping):
                supervisor.start()
            supervisor.send_heartbeat()
            if has_died:
                self._reconciler.reconcile(at_once=True)
        if not self._was_ready:
            self._was_ready = True
            logs.event("worker ready")

    def _stop_unwanted_tasks(self) -> None:
        for supervisor in self._supervisors:
            if not (computation := supervisor.activity.current()):
                continue
            with self._backend.store.database.reading() as connection:
                state = jobs.states(connection, [computation.job]).get(computation.job)
            is_overdue = supervisor.lane == "small" and computation.seconds > MAX_SMALL_TASK_SECONDS
            if state is None or state.status not in jobs.UNFINISHED:
                cause = "its job was cancelled"
            elif is_overdue and not self._backend.queues.of_lane["small"].is_empty():
                cause = OVERRAN
            else:
                continue
            if supervisor.activity.current() == computation:
                supervisor.kill(cause)

    def run(self) -> None:
        """Work until told to stop, through any outage. The tasks at hand are finished first."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        duties: list[Callable[[], None]] = [
            self._keep_processes,
            self._host.keep_directory,
            lambda: self._host.follow_erasures(self._stop_unwanted_tasks),
            self._reconciler.reconcile,
        ]
        attempts = list(map(Attempts, duties))
        while not self._is_stopping or any(each.process for each in self._supervisors):
            for attempt in attempts:
                attempt()
            wait([each.process.sentinel for each in self._supervisors if each.process], TICK_SECONDS)


def _joined(store: Store) -> str:
    """Return the installation's name once `serve` has set it up. A worker never makes a store of its own."""
    deadline, has_logged = time.monotonic() + START_SECONDS, False
    while True:
        try:
            return once_available(lambda: installation.join(store))
        except (installation.NotSetUpError, installation.UpgradeNeededError) as error:
            if isinstance(error, installation.NotSetUpError) and time.monotonic() > deadline:
                raise
            if not has_logged:
                logs.event("the worker waits for the API", logging.WARNING, cause=str(error))
            has_logged = True
            time.sleep(0.1)


def _exit_unless_blobs_match(store: Store, instance: str) -> None:
    try:
        once_available(lambda: installation.check_blobs(store, instance))
    except StoreError as error:
        sys.exit(f"Error: {error}")


def _check_blobs(store: Store, instance: str) -> None:
    """Look at the blobs from a child process, because this one must make no request to S3 before it forks."""
    store.database.close()
    child = multiprocessing.get_context("fork").Process(target=_exit_unless_blobs_match, args=(store, instance))
    child.daemon = True
    child.start()
    child.join()
    if child.exitcode:
        sys.exit(1)


def _check_redis(backend: Backend) -> None:
    """Refuse a Redis whose APIs all have another installation's data. The worker would never get a task."""
    deadline = time.monotonic() + START_SECONDS
    while (served := once_available(backend.announced_instances)) and backend.instance not in served:
        if time.monotonic() > deadline:
            raise StoreError(
                "No API on this Redis uses the data that this worker has. Give it the same --data-dir, --database-url "
                "and --redis-url as `cytodist serve`."
            )
        time.sleep(0.25)


def run_worker(settings: Settings) -> None:
    logs.configure(settings.log_level)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    if not settings.redis_url:
        raise InputError("Give --redis-url, or set CYTODIST_REDIS_URL.")
    store = Store(settings)
    instance = _joined(store)
    _check_blobs(store, instance)
    backend = Backend(store, instance)
    _check_redis(backend)
    warm_up()
    gc.freeze()  # The collector then leaves inherited pages alone, so a child copies few of them.
    Worker(backend, Backend(Store(settings, WATCH_WAIT_SECONDS), instance)).run()
