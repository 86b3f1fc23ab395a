"""How often a query is `unlike_any` member of a library."""

from functools import partial

import numpy as np

import cytodist
from benchmarks.harness import public_files, require, row, table
from benchmarks.truth.cohorts import cohort, drawn, events_of, largest, rate_row, rate_table, sample


def are_unlike(queries, members, measure, **fields):
    library = cytodist.build_reference(members, **measure, **fields)
    return [query["unlike_any"] for query in cytodist.neighbors(queries, library, k=1).queries]


def small_part_of_a_member(rng, measure, count):
    shuffled = [drawn(rng, tube, 20_000) for tube in cohort("OT")]
    queries = [events[k * count : (k + 1) * count] for events in shuffled for k in range(3)]
    return are_unlike(queries, [events[3 * count :] for events in shuffled], measure)


def new_donors(rng, measure, tubes_each, **fields):
    """Twelve of Krieg's larger tubes make the library, whole or in parts. All its other tubes are queries."""
    for _ in range(6):
        donors = [largest(cohort("Krieg"), 22)[k] for k in rng.choice(22, 12, replace=False)]
        members = [
            sample(part, donor=tube.name)
            for tube in donors
            for part in np.array_split(rng.permutation(events_of(tube)), tubes_each)
        ]
        queries = [tube for tube in cohort("Krieg") if tube.name not in {donor.name for donor in donors}]
        yield from are_unlike(queries, members, measure, **fields)


def spectre(rng, measure, group, count):
    """Each mock tube is left out of the library in turn."""
    mocks, infected = ([t for t in cohort("Spectre") if t.metadata["group"] == name] for name in ("Mock", "Virus"))
    for k, left_out in enumerate(mocks):
        queries = [drawn(rng, tube, count) for tube in ([left_out] * 4 if group == "Mock" else infected)]
        yield from are_unlike(queries, mocks[:k] + mocks[k + 1 :], measure)


def one_marker_raised(rng, measure, shift):
    donors = largest(cohort("Krieg"), 22)
    for k in rng.choice(22, 4, replace=False):
        queries = [events_of(donors[k]) + shift * step for step in np.eye(25)]
        yield from are_unlike(queries, donors[:k] + donors[k + 1 :], measure)


def beads():
    runs = {path.stem: cytodist.read(path)[0] for path in public_files("aurora_qc_beads")}
    detectors = [channel.name for channel in runs["Aug13_After"].header.channels if channel.kind == "detector"]
    table("Drift: bead runs against the After runs", "Run", "Flagged", "First channel", "Change", "z", "Limit", "Must")
    for name, beads in runs.items():
        members = [other for other in runs.values() if "After" in other.name and other is not beads]
        found = cytodist.neighbors([beads], cytodist.build_reference(members, prepare={"channels": detectors}), k=1)
        flagged, first = found.queries[0]["unlike_any"], found.queries[0]["drift"][0]
        must = "no" if "After" in name else {"Aug20_Before": "yes", "Aug21_Before": "yes, R1-A"}.get(name, "")
        answer = "yes" if flagged else "no"
        require(name, must in ("", answer, f"{answer}, {first['name']}"))
        row(
            name, answer, first["name"], f"{first['change']:.3f}", f"{first['z']:.1f}", f"{found.drift_limit:.1f}", must
        )


def run(rng):
    rate_table("Queries that are like the library")
    false_row = partial(rate_row, rng=rng, is_true=False)
    false_row("700 events of an OT tube whose other events are a member", partial(small_part_of_a_member, count=700))
    false_row("The same with 100 events", partial(small_part_of_a_member, count=100))
    false_row("New Krieg donors, against 12 with one tube each", partial(new_donors, tubes_each=1))
    false_row("The same against two tubes each", partial(new_donors, tubes_each=2))
    false_row("The same with `subject`", partial(new_donors, tubes_each=2, subject="donor"))
    false_row("700 events of a Spectre mock, against the other mocks", partial(spectre, group="Mock", count=700))
    rate_table("Queries that are unlike the library")
    true_row = partial(rate_row, rng=rng, is_true=True)
    true_row("Spectre's infected mice, against seven mocks", partial(spectre, group="Virus", count=10_000))
    true_row("The same with 700 events", partial(spectre, group="Virus", count=700), is_required=False)
    true_row("A new Krieg donor with one marker + 1", partial(one_marker_raised, shift=1), is_required=False)
    true_row("The same with + 5", partial(one_marker_raised, shift=5))
    beads()
