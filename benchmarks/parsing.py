"""The time and memory that large tables take, in the library and in the service."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from benchmarks.harness import duration, peak_memory, require, row, serving, table, timed

MAX_API_MEGABYTES = 700
# A fresh process reads a tiny file, which loads the readers, and then the large one. Memory is the peak's growth.
READ = """
import sys, time, cytodist
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
cytodist.read(sys.argv[1])
before, start = peak(), time.perf_counter()
size = sum(sample.events.values.nbytes for sample in cytodist.read(sys.argv[2]))
print(time.perf_counter() - start, size, peak() - before)
"""


def write_files(folder, seed):
    """Write large files of each kind, and return their paths by description."""
    rng = np.random.default_rng(seed)
    integers = pl.DataFrame(rng.integers(0, 1024, (1_030_000, 20)))
    floats = pl.DataFrame(rng.normal(0, 1000, (400_000, 20)))
    labelled = floats.with_columns(sample=pl.format("tube {}", pl.int_range(pl.len()) % 50), population=pl.lit("T"))
    constant = pl.select(pl.repeat(float(k), 2_000_000).alias(f"M{k}") for k in range(40))
    as_json = {"channels": integers.columns, "events": integers.head(380_000).rows()}
    writers = {
        "integers.csv": integers.write_csv,
        "labelled.csv": labelled.write_csv,
        "decimal_commas.csv": lambda path: floats.write_csv(path, separator=";", decimal_comma=True, float_precision=2),
        "integers.json": lambda path: path.write_text(json.dumps(as_json, separators=(",", ":"))),
        "constant.parquet": constant.write_parquet,
        "floats.xlsx": floats.head(25_000).write_excel,
    }
    for name, write in writers.items():
        write(folder / name)
    return [folder / name for name in writers]


def megabytes(size):
    return f"{size / 1e6:,.1f} MB"


def slowest_health_check(url, work):
    """Return the time that `work` takes, and the longest that `/healthz` took meanwhile."""
    waits, done = [], threading.Event()

    def ask():
        with httpx.Client() as http:
            while not done.wait(0.02):
                waits.append(timed(lambda: http.get(f"{url}/healthz").raise_for_status())[1])

    (asking := threading.Thread(target=ask)).start()
    try:
        return timed(work)[1], max(waits)
    finally:
        done.set()
        asking.join()


def run(seed):
    with serving(workers=0) as (stack, client):
        paths = write_files(stack.folder, seed)
        (tiny := Path(stack.folder, "tiny.csv")).write_text("CD3,CD4\n1,2\n3,4\n")
        table("Reading in the library", "File", "Size", "Events", "Time", "Added memory", "Multiple of the events")
        for path in paths:
            seconds, events, added = map(
                float, subprocess.check_output([sys.executable, "-c", READ, tiny, path]).split()
            )
            sizes = megabytes(path.stat().st_size), megabytes(events)
            row(path.name, *sizes, duration(seconds), megabytes(added), f"{added / events:.1f}")
        table("Uploading", "File", "Time", "Slowest `/healthz`", "Peak of the API so far")
        row(tiny.name, duration(timed(lambda: client.upload(tiny), 0.5)[1]), "", "")
        for path in paths:
            with peak_memory(stack) as peaks:
                seconds, wait = slowest_health_check(stack.url, lambda path=path: client.upload(path))
            require(f"the API while it takes {path.name}", wait < 1 and peaks["API"] < MAX_API_MEGABYTES)
            row(path.name, duration(seconds), duration(wait), f"{peaks['API']} MB")
