"""Run a job in this process: on the calling thread, or on every core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController

from cytodist.bundle import Bundle
from cytodist.pipeline.schedule import Schedule

Outputs = dict[tuple[str, int], Bundle]
Progress = Callable[[int, int], object]
"""Told the tasks done and the tasks in all."""

WORTH_THREADS_SECONDS = 0.005


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _native_threads() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  The kernels call its BLAS, which must be loaded to be limited.

    return ThreadpoolController()


def run(schedule: Schedule, outputs: Outputs, threads: int = 1, progress: Progress | None = None) -> Bundle:
    """Run every task into `outputs`, which the job's context reads, and return the result."""

    def perform(number: int) -> None:
        stage, task = schedule.task(number)
        outputs[stage.name, task] = stage.run(task)

    pool, done = ThreadPoolExecutor(threads), 0
    try:
        with _native_threads().limit(limits=1):
            for phase, barrier in zip(schedule.phases, schedule.barriers, strict=True):
                shared = threads > 1 and barrier - done > 1 and sum(s.seconds for s in phase) > WORTH_THREADS_SECONDS
                for _ in (pool.map if shared else map)(perform, range(done, barrier)):
                    done += 1
                    if progress:
                        progress(done, schedule.barriers[-1])
    finally:
        pool.shutdown(cancel_futures=True)
    return outputs[schedule.stages[-1].name, 0]
