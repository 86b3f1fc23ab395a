"""Timing, memory and tables."""

import os
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import cytodist
from cytodist.pipeline.threads import cores
from tests.processes import family
from tests.stack import Stack
from tests.tubes import tables_of

missed = []


def timed(function, seconds=0.0):
    """Return the value and the best time: of one run, or of all that fit in `seconds` and two unless long."""
    times = []
    while not times or sum(times) < seconds or (len(times) == 1 and times[0] < 15 * seconds):
        value, start = None, time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return value, min(times)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(title, *headings):
    print(f"\n## {title}\n")
    row(*headings)
    row(*["---"] * len(headings))


def ratio_table(title):
    table(title, "Work", "cytodist", "Peer", "Ratio", "Floor", "Goal")


def require(name, holds):
    if not holds:
        missed.append(name)


def ratio_row(name, ours, theirs, floor, goal=None):
    require(name, theirs / ours >= floor)
    row(name, duration(ours), duration(theirs), f"{theirs / ours:.1f}x", f"{floor}x", f"{goal}x" if goal else "")


def prepared(samples):
    """Return each sample's events after the default preparation, but without clean-up."""
    return tables_of(cytodist.preprocess(samples, prepare={"clean": "none"}, threads=1))


def public_files(name):
    """Return a real cohort's files, or none if CYTODIST_TEST_DATA is not set."""
    return sorted(Path(os.environ.get("CYTODIST_TEST_DATA", "/nowhere"), "data/cohorts", name).glob("*.fcs"))


def public_cohort(name):
    return [cytodist.read(path)[0] for path in public_files(name)]


@contextmanager
def serving(workers=None, **settings):
    with tempfile.TemporaryDirectory() as folder, Stack(folder, log_level="INFO", **settings) as stack:
        stack.start(cores() if workers is None else workers)
        with stack.client() as client:
            yield stack, client


@contextmanager
def peak_memory(stack):
    """Yield a dictionary that fills with each role's highest resident memory, as the kernel records it."""
    peaks, stop = {}, threading.Event()

    def look():
        roles = {
            "API": [stack.api],
            "its children": family(stack.api)[1:],
            "worker": stack.workers,
            "task process": stack.task_processes(),
            "Redis": [stack.redis, stack.cache],
        }
        for role, processes in roles.items():
            for process in processes:
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[role] = max(peaks.get(role, 0), int(status.split("VmHWM:")[1].split()[0]) // 1024)

    def watch():
        while not stop.wait(0.2):
            with suppress(psutil.Error):
                look()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        stop.set()
        look()


def megabytes(peaks):
    return ", ".join(f"{role} {size} MB" for role, size in peaks.items())
