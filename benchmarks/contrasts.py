"""A contrast beside the default matrix of the same samples, and through each interface."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import cytodist
from benchmarks.harness import duration, ratio_row, ratio_table, row, serving, table
from benchmarks.preparation import median_time
from tests.samples import AS_IS, as_fcs, cohort


def study(seed, samples, events, channels):
    """Every second sample has one marker raised, so that there is a finding to work out."""
    for k, values in enumerate(cohort(seed, samples, events, channels)):
        yield (values + k % 2 * np.eye(channels)[0]).astype(np.float32), {"group": k % 2}


def beside_the_matrix(seed):
    ratio_table("Contrasts in the library")
    for shape in ((100, 50_000, 30), (10, 500_000, 30)):
        tubes = [cytodist.from_array(values, metadata=metadata) for values, metadata in study(seed, *shape)]
        ours = median_time(partial(cytodist.contrast, tubes, "group", prepare=AS_IS), 3)
        matrix = median_time(partial(cytodist.distances, tubes, prepare=AS_IS), 3)
        ratio_row("A contrast of {} x {:,} x {}; our default matrix".format(*shape), ours, matrix, 0.33, 1)


def seconds(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def interfaces(seed):
    table("Contrasts through each interface", "Samples x events x channels", "Library", "HTTP", "Its xlsx", "Command")
    for shape in ((8, 2000, 4), (40, 50_000, 30)):
        with serving() as (_, client), tempfile.TemporaryDirectory() as name:
            folder, local, remote = Path(name), [], []
            for k, (values, metadata) in enumerate(study(seed, *shape)):
                (path := folder / f"tube{k}.fcs").write_bytes(as_fcs(values))
                local += cytodist.read(path, metadata=metadata)
                remote += client.upload(path, metadata)
            sheet = folder / "samples.csv"
            sheet.write_text("file,group\n" + "".join(f"tube{k}.fcs,{k % 2}\n" for k in range(len(local))))
            command = [sys.executable, "-m", "cytodist_service", "compare", folder, "-o", folder / "out"]
            command += ["--sheet", sheet, "--group", "group"]
            in_library = median_time(partial(cytodist.contrast, local, "group"), 1)
            result, over_http = seconds(partial(client.contrast, remote, "group"))
            saved = median_time(partial(client.save_tables, result, folder / "tables.xlsx"), 1)
            commanded = median_time(partial(subprocess.run, command, check=True, capture_output=True), 1)
            row("{} x {:,} x {}".format(*shape), *map(duration, (in_library, over_http, saved, commanded)))


def run(seed):
    beside_the_matrix(seed)
    interfaces(seed)
