"""The public cohorts on their transformed scales, and the measures that stand beside the default."""

import csv
from functools import cache

import numpy as np

import cytodist
from benchmarks.harness import prepared, public_files, require, row, table
from tests.samples import AS_IS

FOLDERS = {"Krieg": "krieg_pd1_cytof", "OT": "ot_activation_lsrii", "Spectre": "spectre_wnv_bm"}
MEASURES = {
    "Default": {},
    "Pooled centres": {"summary": {"type": "sum_of_squares", "center": "mean"}},
    "Marginals": {"summary": {"type": "marginals"}},
    "Channel means": {"summary": {"type": "first_moment"}},
    "Cluster frequencies": {"summary": {"type": "kmeans", "bins": 20}, "metric": {"type": "lp", "p": 1}},
}
MEASURES = {name: request | {"prepare": AS_IS} for name, request in MEASURES.items()}
MAX_FALSE, MIN_FOUND = 0.1, 0.9


def sample(events, name="tube", **metadata):
    return cytodist.from_array(events, name=name, metadata=metadata)


@cache
def cohort(name):
    """Return a cohort's stained tubes, compensated and transformed, as samples with numbered channels."""
    folder = public_files(FOLDERS[name])[0].parent
    rows = csv.DictReader((folder / "samples.csv").read_text().splitlines())
    tubes = [cytodist.read(folder / r["file"], metadata=r)[0] for r in rows if r.get("Treatment") != "Unstained"]
    return [sample(points, tube.name, **tube.metadata) for points, tube in zip(prepared(tubes), tubes, strict=True)]


def events_of(tube):
    return tube.events.values


def drawn(rng, tube, count):
    return rng.choice(events_of(tube), count, replace=False)


def largest(tubes, count):
    return sorted(tubes, key=lambda tube: -tube.header.events)[:count]


def rate_table(title):
    table(title, "Case", "Runs", *MEASURES, "Must")


def rate_row(name, case, rng, is_true, measures=MEASURES, is_required=True):
    """Print how often each measure says that there is an effect. `case` yields that verdict for each of its runs."""
    seed = rng.integers(2**32)
    verdicts = {label: list(case(np.random.default_rng(seed), MEASURES[label])) for label in measures}
    rate = np.mean(verdicts["Default"])
    require(name, not is_required or (rate >= MIN_FOUND if is_true else rate <= MAX_FALSE))
    must = f"at least {MIN_FOUND:.0%}" if is_true else f"at most {MAX_FALSE:.0%}"
    rates = (f"{np.mean(verdicts[label]):.0%}" if label in verdicts else "" for label in MEASURES)
    row(name, len(verdicts["Default"]), *rates, must if is_required else "")
