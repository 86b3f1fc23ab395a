"""How often PERMANOVA and the explanation's test give p <= 0.05."""

from functools import partial

import numpy as np

import cytodist
from benchmarks.truth.cohorts import cohort, drawn, events_of, largest, rate_row, rate_table, sample


def is_significant(p_value):
    return p_value is not None and p_value <= 0.05


def group_differs(distances, columns, **keys):
    """Test the column `group`, given columns of metadata."""
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return is_significant(cytodist.analyse(distances, rows, group="group", **keys).permanova["group"]["p_value"])


def sham_groups_uneven_over_batches(rng, measure):
    tubes = cohort("Krieg")
    distances, batches = cytodist.distances(tubes, **measure), [tube.metadata["batch"] for tube in tubes]
    for _ in range(200):
        groups = np.concatenate([rng.permutation(15) < 11, rng.permutation(15) < 4]).tolist()
        yield group_differs(distances, {"group": groups, "batch": batches}, batch="batch")


def donors_in_parts(rng, donors, parts):
    return [
        part
        for tube in largest(cohort("Krieg"), donors)
        for part in np.array_split(rng.permutation(events_of(tube)), parts)
    ]


def sham_groups_of_donors(rng, measure):
    distances, donors = cytodist.distances(donors_in_parts(rng, 12, 3), **measure), np.arange(36) // 3
    for _ in range(200):
        columns = {"group": (rng.permutation(12) < 6)[donors].tolist(), "donor": donors.tolist()}
        yield group_differs(distances, columns, subject="donor")


def change_within_donors(rng, measure):
    for _ in range(20):
        tubes, marker = donors_in_parts(rng, 8, 2), rng.integers(25)
        for treated in tubes[1::2]:
            treated[:, marker] += 0.5
        columns = {"group": [0, 1] * 8, "donor": (np.arange(16) // 2).tolist()}
        yield group_differs(cytodist.distances(tubes, **measure), columns, subject="donor")


def unequal_counts(rng, measure, small=8, shift=0, runs=40, **fields):
    """Sixteen draws from one tube. The small ones may have one marker raised."""
    for _ in range(runs):
        tube, step = cohort("OT")[rng.integers(16)], shift * np.eye(11)[rng.integers(11)]
        draws = [drawn(rng, tube, 300) + step if k < small else drawn(rng, tube, 10_000) for k in range(16)]
        yield group_differs(cytodist.distances(draws, **measure, **fields), {"group": [k < small for k in range(16)]})


def small_against_large(rng, measure, shift=0, runs=200):
    for _ in range(runs):
        events, step = drawn(rng, cohort("OT")[rng.integers(16)], 3100), shift * np.eye(11)[rng.integers(11)]
        yield is_significant(cytodist.explain(sample(events[:100] + step), sample(events[100:]), **measure).p_value)


def responders(rng, measure):
    patients = [tube for tube in cohort("Krieg") if tube.metadata["group"] != "HD"]
    analysis = cytodist.analyse(cytodist.distances(patients, **measure), patients, group="group", batch="batch")
    yield is_significant(analysis.permanova["group"]["p_value"])


def run(rng):
    binned = ["Default", "Pooled centres"]
    rate_table("Tests where there is no effect")
    false_row = partial(rate_row, rng=rng, is_true=False)
    false_row("Sham groups split 11:4 and 4:11 over Krieg's batches, with `batch`", sham_groups_uneven_over_batches)
    false_row("Sham groups of 12 Krieg donors with 3 tubes each, with `subject`", sham_groups_of_donors)
    false_row("One OT tube as 8 x 300 against 8 x 10,000 events", unequal_counts)
    false_row("The same as 3 x 300 against 13 x 10,000", partial(unequal_counts, small=3))
    false_row("The same as 8 against 8, with `depth`", partial(unequal_counts, depth="smallest", runs=200))
    false_row("An explanation of 100 against 3,000 events of one OT tube", small_against_large, measures=binned)
    rate_table("Tests where there is an effect")
    true_row = partial(rate_row, rng=rng, is_true=True)
    true_row("Krieg's responders against its non-responders, with `batch`", responders)
    true_row("One marker + 0.5 in half of each of 8 Krieg tubes, with `subject`", change_within_donors)
    true_row("8 x 300 against 8 x 10,000 OT events, one marker + 1", partial(unequal_counts, shift=1, runs=20))
    weak = partial(unequal_counts, shift=0.4, runs=20)
    true_row("The same with + 0.4", weak, is_required=False)
    true_row("The same with + 0.4 and `depth`", partial(weak, depth="smallest"), is_required=False)
    shifted = partial(small_against_large, shift=2, runs=20)
    true_row("An explanation of 100 against 3,000 OT events, one marker + 2", shifted, measures=binned)
