"""Run a job's tasks in this process, either on the calling thread or on a pool of threads."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from cytodist.pipeline.resolved import JobOutput
from cytodist.pipeline.schedule import Schedule, TaskOutputs
from cytodist.specs.arguments import Progress

CGROUP = Path("/sys/fs/cgroup")
MIN_THREADED_SECONDS = 0.005
"""A phase that is estimated to be shorter than this is not worth sharing among threads."""


def _cpu_quota() -> float:
    """Return how many cores' worth of time the process's container may use, under cgroup version 2 or 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = (word for name in names for word in (CGROUP / name).read_text().split())
            return int(quota) / int(period) if quota.isdecimal() else math.inf
    return math.inf


@cache
def cores() -> int:
    """Return the number of cores that this process may use."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(visible, _cpu_quota()))


@cache
def _native_threads() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Kernels call SciPy's BLAS, which must be loaded before it can be limited.

    return ThreadpoolController()


def run(schedule: Schedule, outputs: TaskOutputs, threads: int = 1, progress: Progress | None = None) -> JobOutput:
    """Run every task, and return the job's output.

    Each task's output is saved in `outputs`, which must be the same object that the job's later tasks read from.
    """

    def perform(number: int) -> None:
        stage, task = schedule.task(number)
        outputs.save(stage, task, stage.perform(task))

    pool, done = ThreadPoolExecutor(threads), 0
    try:
        with _native_threads().limit(limits=1):
            for phase, end in zip(schedule.phases, schedule.phase_ends, strict=False):
                is_long = sum(stage.seconds for stage in phase) > MIN_THREADED_SECONDS
                for _ in (pool.map if threads > 1 and end - done > 1 and is_long else map)(perform, range(done, end)):
                    done += 1
                    if progress:
                        progress(done, schedule.task_count)
            output = schedule.assemble()
    finally:
        pool.shutdown(cancel_futures=True)
    if progress:
        progress(schedule.task_count, schedule.task_count)
    return output
