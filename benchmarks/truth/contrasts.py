"""What contrasts find on real events with a planted change and with none, beside FlowSOM with a linear model."""

from collections import defaultdict

import numpy as np

import cytodist
from benchmarks import other_tools
from benchmarks.harness import public_files, require, row, table
from benchmarks.truth import linear_baseline
from benchmarks.truth.cleaning import ot_panel
from benchmarks.truth.cohorts import cohort, drawn, events_of, largest
from benchmarks.truth.linear_baseline import Found, Study
from tests.samples import AS_IS

CD19, PD_L1 = 14, 13


def ours(study):
    tubes = [
        cytodist.from_array(events, metadata=own) for events, own in zip(study.arrays, study.metadata, strict=True)
    ]
    result = cytodist.contrast(tubes, "group", prepare=AS_IS, **study.keys)
    return [
        Found(
            own["kind"],
            own["channel"] and int(own["channel"]) - 1,
            np.array(result.populations[own["population"] or 0]["centre"]),
            own["effect"],
        )
        for own in result.findings
    ]


def study_of(arrays, groups, **keys):
    metadata = [{"group": bool(group)} | {key: own[k] for key, own in keys.items()} for k, group in enumerate(groups)]
    return Study(arrays, metadata, {key: key for key in keys})


def krieg(rng, first=7, second=8):
    """All of Krieg, with sham groups that take this many tubes of each batch."""
    groups = np.concatenate([rng.permutation(15) < first, rng.permutation(15) < second])
    tubes = cohort("Krieg")
    return study_of([events_of(own) for own in tubes], groups, batch=[own.metadata["batch"] for own in tubes])


def has_any(found):
    return bool(found)


def sham(rng, first=7, second=8):
    return krieg(rng, first, second), has_any


def sham_donors(rng):
    parts = [
        part for own in largest(cohort("Krieg"), 12) for part in np.array_split(rng.permutation(events_of(own)), 3)
    ]
    donors = np.arange(36) // 3
    return study_of(parts, (rng.permutation(12) < 6)[donors], subject=donors.tolist()), has_any


def sham_counts_of_one_tube(rng):
    parts = np.split(drawn(rng, cohort("OT")[rng.integers(16)], 42_400), np.cumsum([300] * 8 + [5000] * 7))
    return study_of(parts, np.arange(16) < 8), has_any


def sham_counts_of_donors(rng):
    study = krieg(rng)
    arrays = [rng.permutation(own)[: 200 if row["group"] else None] for own, row in zip(*study[:2], strict=True)]
    return study._replace(arrays=arrays), has_any


def sham_small(rng):
    tubes = rng.choice([own for own in cohort("Krieg") if own.metadata["batch"] == "Data23"], 6, replace=False)
    return study_of(list(map(events_of, tubes)), np.arange(6) < 3), has_any


def changed(study, change):
    return study._replace(arrays=[change(own) if row["group"] else own for own, row in zip(*study[:2], strict=True)])


def marker_raised(rng, channel, shift=1):
    study = changed(krieg(rng), lambda events: events + shift * np.eye(25)[channel])
    return study, lambda found: any(own.channel == channel and own.effect > 0 for own in found[:3])


def new_population(rng, share, study=None):
    """Some cells of every kind gain 3 in three markers."""
    study = study or krieg(rng)
    step = 3.0 * (rng.permutation(study.arrays[0].shape[1]) < 3)
    usual = np.vstack(study.arrays).mean(axis=0)

    def is_found(found):
        rises = (own for own in found if own.kind == "abundance" and own.effect > 0)
        return any((own.centre - usual) @ step > 0.6 * step @ step for own in rises)

    return changed(study, lambda events: events + step * (rng.random((len(events), 1)) < share)), is_found


def rare_population(rng):
    """No tube of Krieg has 50,000 events, so they are drawn with replacement and jittered."""
    tubes = [events_of(own) for own in cohort("Krieg") if own.metadata["batch"] == "Data23"]
    arrays = [rng.choice(own, 50_000) + rng.normal(0, 0.1, (50_000, 25)) for own in tubes]
    return new_population(rng, 0.001, study_of(arrays, rng.permutation(15) < 7))


def state_in_pairs(rng, source, lineage, level, shift):
    """Four tubes are halved, and in one half a marker rises in the cells that are positive for the lineage's marker."""
    tubes = rng.choice(largest(cohort(source), 8), 4, replace=False)
    halves = [half for own in tubes for half in np.array_split(rng.permutation(events_of(own)), 2)]
    channel = rng.choice([c for c in range(halves[0].shape[1]) if c != lineage])
    study = study_of(halves, np.arange(8) % 2, subject=(np.arange(8) // 2).tolist())
    study = changed(study, lambda own: own + shift * np.outer(own[:, lineage] > level, np.eye(own.shape[1])[channel]))

    def is_first(found):
        return any(own.kind == "state" and own.channel == channel and own.centre[lineage] > level for own in found[:1])

    return study, is_first


SHAM_CASES = {
    "Krieg, groups even over the batches": sham,
    "Krieg, groups split 11:4 and 4:11 over the batches": lambda rng: sham(rng, 11, 4),
    "12 Krieg donors with 3 tubes each": sham_donors,
    "One OT tube as 8 x 300 against 8 x 5,000 events": sham_counts_of_one_tube,
    "Krieg, with one group cut to 200 events a tube": sham_counts_of_donors,
    "3 against 3 Krieg donors": sham_small,
}
PLANTED_CASES = {
    "Krieg, CD19 + 1: among the first three": (lambda rng: marker_raised(rng, CD19), 0.9),
    "Krieg, PD-L1 + 1: among the first three": (lambda rng: marker_raised(rng, PD_L1), 0.9),
    "Krieg, PD-L1 + 0.4: among the first three": (lambda rng: marker_raised(rng, PD_L1, 0.4), 0),
    "Krieg, a new population of 1%: found": (lambda rng: new_population(rng, 0.01), 0.8),
    "Krieg, a new population of 0.3%: found": (lambda rng: new_population(rng, 0.003), 0),
    "Krieg drawn to 50,000 events a tube, a new population of 0.1%: found": (rare_population, 0),
    "Spectre, four pairs, a marker + 1 in B cells: first, as that state": (
        lambda rng: state_in_pairs(rng, "Spectre", 6, 3.2, 1),
        0.8,
    ),
    "The same with + 2.5": (lambda rng: state_in_pairs(rng, "Spectre", 6, 3.2, 2.5), 0),
    "Krieg, four pairs, a marker + 1 in CD14+ cells: first, as that state": (
        lambda rng: state_in_pairs(rng, "Krieg", 11, 2.2, 1),
        0,
    ),
}


def rates(rng, case, runs):
    """Return each way's share of successful runs, and its mean number of findings."""
    ways = {"ours": ours} | ({"baseline": linear_baseline.findings} if other_tools.is_installed("flowsom") else {})
    results = defaultdict(list)
    for _ in range(runs):
        study, judge = case(rng)
        for name, way in ways.items():
            found = way(study)
            results[name].append((judge(found), len(found)))
    return {name: np.mean(own, axis=0) for name, own in results.items()}


def planted_and_sham(rng, sham_runs=100, planted_runs=20):
    table(
        "Contrasts with sham groups: the share of runs with any finding", "Case", "Runs", "cytodist", "FlowSOM", "Must"
    )
    for name, case in SHAM_CASES.items():
        found = rates(rng, case, sham_runs)
        require(name, found["ours"][0] <= 0.1)
        theirs = f"{found['baseline'][0]:.0%}" if "baseline" in found else other_tools.NOT_INSTALLED
        row(name, sham_runs, f"{found['ours'][0]:.0%}", theirs, "at most 10%")
    table(
        "Contrasts with one planted change, and the mean number of findings",
        "Case",
        "Runs",
        "cytodist",
        "FlowSOM",
        "Must",
    )
    for name, (case, least) in PLANTED_CASES.items():
        found = rates(rng, case, planted_runs)
        require(name, found["ours"][0] >= max(least, found.get("baseline", [0])[0]))
        cells = (
            "{:.0%} ({:.1f})".format(*found[way]) if way in found else other_tools.NOT_INSTALLED
            for way in ("ours", "baseline")
        )
        row(name, planted_runs, *cells, f"at least {least:.0%}" if least else "")


def with_sheet(folder, name):
    sheet = {own.name: own.metadata for own in cohort(name)}
    return [cytodist.read(path, metadata=sheet[path.stem])[0] for path in public_files(folder) if path.stem in sheet]


def real_effects():
    table("Contrasts of real effects", "Study", "Finding", "q")
    dose = cytodist.contrast(with_sheet("ot_activation_lsrii", "OT"), "OVA_Conc", batch="Treatment", prepare=ot_panel())
    require("OT's dose", any(own["marker"] == "CD69" for own in dose.findings[:3]))
    mice = with_sheet("spectre_wnv_bm", "Spectre")
    infection = cytodist.contrast(mice, "group", batch="batch")
    for name, result in (("OT", dose), ("Spectre", infection)):
        for own in result.findings[:3]:
            row(name, own["description"], f"{own['q_value']:.1g}")
    order = sorted(range(16), key=lambda k: (mice[k].metadata["batch"], mice[k].metadata["group"]))
    values = np.array([own["values"] for own in infection.findings], float)[:, order].reshape(-1, 2, 2, 4)
    changes = np.diff(np.nanmean(values, axis=3), axis=2)[..., 0]
    agreeing = sum(
        (np.sign(own) == np.sign(f["effect"])).all() for own, f in zip(changes, infection.findings, strict=True)
    )
    require("Spectre's batches agree", agreeing >= 0.9 * len(values) > 0)
    row("Spectre", f"{agreeing} of its {len(values)} findings have their sign in each batch alone", "")


def run(rng):
    real_effects()
    planted_and_sham(rng)
