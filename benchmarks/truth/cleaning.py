"""What clean-up keeps and removes, on real tubes and on simulated ones."""

import numpy as np

import cytodist
from benchmarks import other_tools
from benchmarks.harness import public_cohort, public_files, require, row, table
from tests.tubes import BLOOD, PBMC, kept_masks, raw_events, tables_of, tube

ONLY_TIME = {"clean": dict.fromkeys(["margins", "beads", "debris", "doublets", "viability"], False)}
HARD_CASES = {
    "PBMC, 5% debris": (PBMC, {"debris": 0.05}),
    "PBMC, 30% debris, 5% doublets, 10% dead": (PBMC, {"debris": 0.3, "doublets": 0.05, "dead": 0.1}),
    "PBMC, 75% debris": (PBMC, {"debris": 0.75}),
    "PBMC, 80% dead": (PBMC, {"dead": 0.8}),
    "Whole blood, 40% debris, 4% doublets, 3% dead": (BLOOD, {"debris": 0.4, "doublets": 0.04, "dead": 0.03}),
    "Whole blood, clean": (BLOOD, {}),
    "15% lymphocytes beside tumour cells": ({"lymphocytes": 0.15, "tumour cells": 0.85}, {}),
    "Bacteria with 20% counting beads": ({"bacteria": 0.8, "beads": 0.2}, {}),
}


def data_folder():
    return public_files("ot_activation_lsrii")[0].parents[2]


def ot_tubes():
    return [own for own in public_cohort("ot_activation_lsrii") if own.name != "Activation_33"]


def ot_panel():
    return {"panel": {"table": (data_folder() / "cohorts/ot_activation_lsrii/markers.csv").read_text()}}


def kept(samples, prepare=None):
    return kept_masks(samples, cytodist.preprocess(samples, prepare=prepare))


def check(name, value, peer="", *, least=0.0, most=1.0, goal="", form=".1%"):
    require(name, least <= value <= most)
    row(name, format(value, form), peer, f"at least {least:{form}}" if least else f"at most {most:{form}}", goal)


def with_values(sample, values):
    return cytodist.from_array(values, [channel.name for channel in sample.header.channels], name=sample.name)


def kept_by_peacoqc(sample):
    prepared = cytodist.preprocess([sample], prepare={"clean": "none"})
    return other_tools.peacoqc_keeps(tables_of(prepared)[0], prepared.channels)


def against_the_author():
    tubes = ot_tubes()
    files = (data_folder() / f"raw/ot_kept/{own.name}.keep.npy" for own in tubes)
    theirs = np.concatenate([np.unpackbits(np.load(file), count=50_000) for file in files]).astype(bool)
    ours = np.concatenate(kept(tubes, ot_panel()))
    score = 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum())
    check("OT against its author's live single cells: F1", score, least=0.9, goal="0.95", form=".3f")


def clean_data():
    hipc = sorted((data_folder() / "cohorts/hipc_tcell_multicentre").glob("*.csv.gz"))
    cohorts = {
        "68983": cytodist.read(data_folder() / "gating/flowjo_mouse_68983/68983.fcs"),
        "Spectre": public_cohort("spectre_wnv_bm"),
        "HIPC": [cytodist.read(path)[0] for path in hipc],
        "Krieg": public_cohort("krieg_pd1_cytof"),
    }
    for name, tubes in cohorts.items():
        check(f"{name}, gated already: kept", np.concatenate(kept(tubes)).mean(), least=0.97, goal="99%")


def disturbed_runs(rng):
    steady, dimmed, is_dim = ot_tubes(), [], []
    for sample in steady:
        values, start = sample.events.values.copy(), rng.integers(45_000)
        values[start : start + 5000, 6:-1] /= 2  # The fluorescence channels.
        dimmed.append(with_values(sample, values))
        is_dim.append((start <= np.arange(50_000)) & (np.arange(50_000) < start + 5000))
    [ramp] = cytodist.read(data_folder() / "raw/peacoqc/111.fcs")
    is_dim, is_ramp = np.concatenate(is_dim), ramp.events.values[:, -1] < 750
    cases = [
        ("A tenth of each OT run at half intensity: removed", dimmed, is_dim, {"least": 0.95, "goal": "99%"}),
        ("The rest of those runs: removed for time", dimmed, ~is_dim, {"most": 0.02, "goal": "0.5%"}),
        ("The undisturbed OT runs: removed for time", steady, slice(None), {"most": 0.02, "goal": "0.5%"}),
        ("PeacoQC's 111.fcs, the ramp (Time below 750): removed", [ramp], is_ramp, {"least": 0.95}),
        ("The rest of that run: removed for time", [ramp], ~is_ramp, {"most": 0.03}),
    ]
    for name, tubes, part, limits in cases:
        peer = other_tools.NOT_INSTALLED
        if other_tools.is_installed("peacoqc"):
            peer = f"{1 - np.concatenate(list(map(kept_by_peacoqc, tubes)))[part].mean():.1%}"
        check(name, 1 - np.concatenate(kept(tubes, ONLY_TIME))[part].mean(), peer, **limits)


def mass_cytometry_beads():
    [sample] = cytodist.read(data_folder() / "raw/cytof_beads/V1.fcs")
    names, [is_kept] = [channel.name for channel in sample.header.channels], kept([sample])
    masses = sample.events.values[:, [names.index(name) for name in ("Eu151Di", "Eu153Di", "Ho165Di")]]
    is_bead = (masses > 1000).all(axis=1)  # Clean-up goes by two other masses.
    check("CATALYST's V1.fcs, its beads: removed", 1 - is_kept[is_bead].mean(), least=0.99)
    check("Its other events: kept", is_kept[~is_bead].mean(), least=0.97)


def simulated(rng):
    headings = "Cells kept", "Debris removed", "Doublets removed", "Dead cells removed", "Must"
    table("Clean-up: simulated tubes, six of each kind and three of those at 1.8 times the gain", "Case", *headings)
    for name, (cells, dirt) in HARD_CASES.items():
        events, truths = zip(*(raw_events(rng, cells, 20_000, **dirt) for _ in range(6)), strict=True)
        tubes = [tube(own * np.r_[[1.8 if k % 2 else 1] * 7, 1]) for k, own in enumerate(events)]
        is_kept, truth = np.concatenate(kept(tubes)), np.concatenate(truths)
        removed = [is_kept[truth == kind] for kind in ("debris", "doublets", "viability")]
        require(name, is_kept[truth == "cell"].mean() >= 0.97)
        shares = (f"{1 - own.mean():.1%}" if len(own) else "" for own in removed)
        row(name, f"{is_kept[truth == 'cell'].mean():.1%}", *shares, "97% of cells")


def explanation():
    tubes = {own.name: own for own in ot_tubes()}
    table("Explaining OT's tubes 25 (no antigen) and 32 (top dose)", "Clean-up", "First marker", "Second", "Must")
    for clean in ("auto", "none"):
        prepare = ot_panel() | {"clean": clean}
        found = cytodist.explain(tubes["Activation_25"], tubes["Activation_32"], prepare=prepare, permutations=0)
        require("CD69 leads", clean == "none" or found.markers[0]["marker"] == "CD69")
        leaders = (f"{own['marker']}, {own['share']:.0%}" for own in found.markers[:2])
        row(clean, *leaders, "CD69 first" if clean == "auto" else "")


def run(rng):
    table("Clean-up: real tubes", "Case", "cytodist", "peacoqc-rs", "Must", "Goal")
    against_the_author()
    clean_data()
    disturbed_runs(rng)
    mass_cytometry_beads()
    simulated(rng)
    explanation()
