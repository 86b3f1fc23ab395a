"""Clean-up and normalisation beside their peers, and the export of events through each interface."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import cytodist
from benchmarks import other_tools
from benchmarks.harness import (
    duration,
    megabytes,
    peak_memory,
    public_cohort,
    ratio_row,
    ratio_table,
    row,
    serving,
    table,
)
from cytodist.io.fcs_writer import fcs_bytes
from cytodist.results.events import SUFFIXES
from tests.samples import AS_IS, cohort, upload
from tests.tubes import BLOOD, CHANNELS, raw_events, tables_of, tube, with_gains

MORE_MARKERS = [f"M{k}-A :: CD{100 + k}" for k in range(9)]


def median_time(function, runs=5):
    """The first call is not timed, on either side."""
    function()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def dirty_events(rng, count):
    """Whole blood with 13 fluorescence channels, debris, doublets, dead cells and a clog."""
    events = raw_events(rng, BLOOD, count, debris=0.3, doublets=0.04, dead=0.1)[0]
    events = np.hstack([events, 150 * np.sinh(next(cohort(rng.integers(2**32), 1, count, 9)))])
    events[count // 2 : count // 2 + count // 20, 3:7] /= 2
    return events.astype(np.float32)


def race(name, ours, module, theirs, floor, goal):
    if other_tools.is_installed(module):
        ratio_row(name, median_time(ours), median_time(theirs), floor, goal)
    else:
        row(name, duration(median_time(ours)), other_tools.NOT_INSTALLED, "", f"{floor}x", f"{goal}x")


def cleaning(rng):
    """Our time is that of all preparation, and the peer is given its values compensated and transformed."""
    tubes = {f"{n:,} x 13": tube(dirty_events(rng, n), channels=CHANNELS + MORE_MARKERS) for n in (50_000, 500_000)}
    tubes |= {f"OT's {own.name}, 50,000 x 11": own for own in public_cohort("ot_activation_lsrii")[:1]}
    for name, sample in tubes.items():
        raw = cytodist.preprocess([sample], prepare={"clean": "none"})
        theirs = partial(other_tools.peacoqc_keeps, tables_of(raw)[0], raw.channels)
        race(f"Clean-up, {name}; peacoqc-rs", partial(cytodist.preprocess, [sample]), "peacoqc", theirs, 5, 20)


def normalising(rng):
    simulated = enumerate(cohort(rng.integers(2**32), 40, 20_000, 20))
    gains = rng.lognormal(0, 0.3, (8, 20))
    studies = {"40 x 20,000 x 20 in 8 batches": [(with_gains(own, gains[k % 8]), k % 8) for k, own in simulated]}
    for name, folder, part in (("Spectre", "spectre_wnv_bm", slice(-1, None)), ("Krieg", "krieg_pd1_cytof", slice(6))):
        if tubes := public_cohort(folder):
            studies[name] = list(zip(tables_of(cytodist.preprocess(tubes)), (t.name[part] for t in tubes), strict=True))
    for name, study in studies.items():
        tubes = [cytodist.from_array(events, metadata={"batch": batch}) for events, batch in study]
        ours = partial(cytodist.preprocess, tubes, prepare=AS_IS | {"normalize": {"by": "batch"}})
        theirs = partial(other_tools.cytonorm, *map(list, zip(*study, strict=True)))
        race(f"Normalisation, {name}; cytonormpy", ours, "cytonormpy", theirs, 3, 10)


def exports(rng):
    headings = "Job", *(f"Saved as {format}" for format in SUFFIXES), "Peak memory"
    table("Cleaned and normalised events, of 12 markers in 4 batches", "Samples x events", "Interface", *headings)
    prepare, channels = (
        {"normalize": {"by": "batch"}},
        dict([*name.split(" :: "), ""][:2] for name in CHANNELS + MORE_MARKERS),
    )
    for count, events in ((8, 5000), (24, 50_000), (240, 50_000)):
        with serving() as (stack, client), peak_memory(stack) as peaks, tempfile.TemporaryDirectory() as folder:
            local, remote = [], []
            for k in range(count):
                values = dirty_events(rng, events)
                local.append(tube(values, channels=CHANNELS + MORE_MARKERS, batch=k % 4))
                remote += upload(client, [fcs_bytes(values, channels, {})], metadata=f'{{"batch": {k % 4}}}')
            for way, tool, samples in (("Library", cytodist, local), ("HTTP", client, remote)):
                start, result = time.perf_counter(), tool.preprocess(samples, prepare=prepare)
                times = [time.perf_counter() - start]
                times += [
                    median_time(partial(result.save, Path(folder, f"events{end}")), 1) for end in SUFFIXES.values()
                ]
                row(f"{count} x {events:,}", way, *map(duration, times), megabytes(peaks) if way == "HTTP" else "")


def run(seed):
    rng = np.random.default_rng(seed)
    ratio_table("Preparation in the library")
    cleaning(rng)
    normalising(rng)
    exports(rng)
