"""Group tests hold their error rate where there is no effect, and find one where there is."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import cytodist
from cytodist import from_array
from cytodist.errors import InputError
from cytodist.results import DistancesResult
from tests.samples import AS_IS, codes, cohort, matrix_of, rows_of

BATCHES = np.repeat([0, 1], 15)


def analysed(result, keys=None, **columns):
    keys = {name: name for name in columns} if keys is None else keys
    return cytodist.analyse(result, rows_of(**columns), permutations=199, threads=1, **keys)


def is_found(result, role="group", keys=None, **columns):
    return analysed(result, keys, **columns).permanova[role]["p_value"] <= 0.05


def uneven_groups(rng):
    return np.concatenate([rng.permutation(15) < 11, rng.permutation(15) < 4])


def residual_squares(points, *keys):
    columns = np.hstack([np.ones((len(points), 1)), *(np.equal.outer(key, np.unique(key)) for key in keys)])
    return ((points - columns @ np.linalg.lstsq(columns, points)[0]) ** 2).sum()


def test_f_and_r_squared_are_those_of_a_linear_model_with_the_batch_first(rng):
    batch, group = rng.integers(3, size=30), rng.integers(4, size=30)
    points = rng.normal(size=(30, 4)) + batch[:, None] + 0.5 * group[:, None]
    found = analysed(matrix_of(points), group=group, batch=batch).permanova
    total, after_batch, left = (residual_squares(points, *keys) for keys in ([], [batch], [batch, group]))
    assert found["group"]["f"] == pytest.approx((after_batch - left) / 3 / (left / 24))
    assert found["group"]["r_squared"] == pytest.approx((after_batch - left) / total)
    assert found["group"]["r_squared_alone"] == pytest.approx(1 - residual_squares(points, group) / total)
    assert found["batch"]["r_squared"] == pytest.approx(1 - after_batch / total)


def test_f_allows_for_subjects_and_for_a_batch_that_varies_within_them(rng):
    subject, group, batch = np.arange(24) // 2, np.arange(24) % 2, rng.integers(2, size=24)
    points = rng.normal(size=(24, 3)) + batch[:, None] + rng.normal(size=(12, 3))[subject]
    found = analysed(matrix_of(points), group=group, batch=batch, subject=subject).permanova["group"]
    before, left = residual_squares(points, subject, batch), residual_squares(points, subject, batch, group)
    assert found["f"] == pytest.approx((before - left) / (left / 10)) and found["unit"] == "sample"


def test_small_designs_get_the_exact_p_value(rng):
    values = rng.normal(size=8) + np.repeat([0, 1], 4)
    gaps = [abs(2 * values[list(half)].sum() - values.sum()) for half in combinations(range(8), 4)]
    found = analysed(matrix_of(values[:, None]), group=np.repeat([0, 1], 4)).permanova["group"]
    assert found["p_value"] == pytest.approx(np.mean(np.array(gaps) >= gaps[0] - 1e-12))
    assert found["f"] == pytest.approx(stats.f_oneway(values[:4], values[4:]).statistic)
    assert found["least_p_value"] == pytest.approx(2 / 70)


@pytest.mark.parametrize("key", ["subject", "strata"])
def test_four_pairs_say_that_0_125_is_the_least_possible(rng, key):
    points = np.column_stack([np.arange(8) // 2, 9 * (np.arange(8) % 2)]) + rng.normal(0, 0.1, (8, 2))
    found = analysed(matrix_of(points), group=np.arange(8) % 2, **{key: np.arange(8) // 2})
    assert found.permanova["group"]["p_value"] == found.permanova["group"]["least_p_value"] == 0.125
    assert codes(found) == {"small_design"} and "0.125" in found.warnings[0]["message"]


def test_a_batch_effect_is_no_group_effect(rng):
    result = matrix_of(rng.normal(size=(30, 5)) + 2 * BATCHES[:, None])
    shams = [uneven_groups(rng) for _ in range(100)]
    assert np.mean([is_found(result, group=sham) for sham in shams[:20]]) > 0.5
    assert np.mean([is_found(result, group=sham, batch=BATCHES) for sham in shams]) <= 0.1


def test_a_group_effect_is_found_behind_a_batch_effect_and_is_no_batch_effect(rng):
    hidden, false_batches = [], []
    for _ in range(60):
        group, points = uneven_groups(rng), rng.normal(size=(30, 5))
        points[:, 0] += 2.5 * group
        found = analysed(matrix_of(points), group=group, batch=BATCHES)
        false_batches.append([found.permanova["batch"]["p_value"] <= 0.05, found.assay_variation["p_value"] <= 0.05])
        hidden.append(is_found(matrix_of(points + 9 * BATCHES[:, None]), group=group, batch=BATCHES))
    assert np.mean(hidden) >= 0.9 and (np.mean(false_batches, axis=0) <= 0.1).all()


@pytest.mark.parametrize("batches", ["none", "of donors", "within donors"])
def test_the_donor_is_the_unit_when_the_group_belongs_to_the_donor(rng, batches):
    donor, false, true = np.repeat(np.arange(12), [2, 3, 4] * 4), [], []
    for _ in range(100):
        group = (rng.permutation(12) < 6)[donor]
        batch = {"none": 0 * donor, "of donors": donor % 2, "within donors": rng.random(36) < 0.3 + 0.4 * group}[
            batches
        ]
        points = rng.normal(size=(12, 4))[donor] + rng.normal(0, 0.2, (36, 4)) + 2 * batch[:, None]
        columns = {"group": group, "subject": donor} | ({} if batches == "none" else {"batch": batch})
        false.append(is_found(matrix_of(points), **columns))
        if len(true) < 20:
            true.append(is_found(matrix_of(points + 3 * group[:, None]), **columns))
    assert np.mean(false) <= 0.1 and np.mean(true) >= 0.9
    assert analysed(matrix_of(points), **columns).permanova["group"]["unit"] == "subject"


def test_the_donor_is_the_stratum_when_it_is_in_both_groups(rng):
    donor, group, false, true = np.arange(20) // 2, np.arange(20) % 2, [], []
    for _ in range(80):
        batch = rng.random(20) < 0.25 + 0.5 * group
        points = rng.normal(0, 9, (10, 3))[donor] + rng.normal(0, 0.3, (20, 3)) + 2 * batch[:, None]
        false.append(is_found(matrix_of(points), group=group, subject=donor, batch=batch))
        true.append(is_found(matrix_of(points + group[:, None]), group=group, subject=donor, batch=batch))
    assert np.mean(false) <= 0.1 and np.mean(true) >= 0.8


def test_replicate_tubes_of_a_paired_design_are_not_independent(rng):
    visit, false = np.arange(36) // 3, []
    columns = {"group": visit % 2, "subject": visit // 2}
    for _ in range(80):
        points = rng.normal(0, 5, (6, 4))[visit // 2] + rng.normal(size=(12, 4))[visit] + rng.normal(0, 0.1, (36, 4))
        false.append(is_found(matrix_of(points), **columns))
    found = analysed(matrix_of(points + 3 * (visit % 2)[:, None]), **columns).permanova["group"]
    assert np.mean(false) <= 0.1 and (found["p_value"], found["unit"]) == (2 / 64, "subject_and_group")


def test_a_donor_that_alone_is_in_both_groups_is_named(rng):
    found = analysed(matrix_of(rng.normal(size=(10, 2))), group=np.arange(10) // 5, subject=list("abcdeefghi"))
    assert found.permanova["group"]["p_value"] is None and "1 of 9 ('e')" in str(found.warnings)


@pytest.mark.parametrize("design", ["partly paired", "more tubes in one group", "a wider batch"])
def test_a_design_alone_makes_no_difference_in_spread(rng, design):
    flagged = []
    for _ in range(250):
        if design == "a wider batch":
            columns = {"group": uneven_groups(rng), "batch": BATCHES}
            points = rng.normal(size=(30, 5)) * (1 + 2 * BATCHES[:, None])
        else:
            donor = np.repeat(np.arange(18), [2] * 6 + [1] * 12 if design == "partly paired" else [1] * 9 + [4] * 9)
            group = np.r_[[0, 1] * 6, [1] * 12] if design == "partly paired" else donor // 9
            columns = {"group": group, "subject": donor}
            points = rng.normal(size=(18, 5))[donor] + rng.normal(size=(len(donor), 5))
        flagged.append("spread_differs" in codes(analysed(matrix_of(points), **columns)))
    assert np.mean(flagged) <= 0.1


def test_a_depth_does_not_turn_shares_into_counted_events(rng):
    first, second = (from_array(rng.normal(size=(300, 3)), weights=rng.random(300)) for _ in range(2))
    found = cytodist.explain(first, second, depth=200, permutations=9)
    assert found.p_value is None and found.distance == cytodist.explain(first, second, permutations=0).distance


def test_donors_that_repeat_are_pointed_out_and_are_not_their_own_neighbours(rng):
    donor = np.arange(12) // 2
    result = matrix_of(np.column_stack([donor, rng.normal(0, 0.01, 12)]))
    alone = analysed(result, {"group": "group"}, group=donor % 2 == 0, Donor_ID=donor)
    assert "repeated_subjects" in codes(alone) and alone.neighbor_accuracy == 1
    told = analysed(result, {"group": "group", "subject": "donor id"}, group=donor % 2 == 0, Donor_ID=donor)
    assert "repeated_subjects" not in codes(told) and told.neighbor_accuracy == 0


@pytest.mark.parametrize("small", [3, 8])
@pytest.mark.parametrize(
    "measure",
    [
        {"summary": {"type": "sum_of_squares", "bins": 64}},
        {"summary": {"type": "sum_of_squares", "bins": 64}, "noise_floor": False},
        {"metric": {"type": "jensen_shannon"}},
        {"summary": {"type": "events", "count": 100}},
    ],
    ids=str,
)
def test_event_count_alone_makes_no_group_effect(rng, small, measure):
    [tube], group = cohort(0, 1, 20_000, 5), np.arange(16) < small

    def distances(shift):
        draws = [rng.choice(tube, 60) + shift if is_small else rng.choice(tube, 2000) for is_small in group]
        return cytodist.distances(draws, prepare=AS_IS, **measure)

    assert not any(is_found(distances(0), group=group) for _ in range(5))
    assert is_found(distances(2), group=group)


def test_a_verdict_that_rests_on_the_counts_points_to_depth(rng):
    [tube], group = cohort(0, 1, 20_000, 5), np.arange(16) < 8
    draws = [rng.choice(tube, 100) + 0.2 if is_small else rng.choice(tube, 5000) for is_small in group]
    assert "unequal_counts" in codes(analysed(cytodist.distances(draws), group=group))
    even = analysed(cytodist.distances(draws, depth="smallest"), group=group)
    assert even.permanova["group"]["p_value"] <= 0.05 and "unequal_counts" not in codes(even)


def test_a_difference_in_spread_is_named_and_is_no_difference_in_position(rng):
    group, runs = np.arange(30) < 9, []
    for _ in range(150):
        runs.append(analysed(matrix_of(rng.normal(size=(30, 6)) * np.where(group, 3, 1)[:, None]), group=group))
    assert np.mean([run.permanova["group"]["p_value"] <= 0.05 for run in runs]) <= 0.1
    assert np.mean(["but not clearly in position" in str(run.warnings) for run in runs]) >= 0.85
    spreads = [list(run.permanova["group"]["spread"]["by_group"].values()) for run in runs]
    assert np.mean(spreads, axis=0) == pytest.approx(np.sqrt(6) * np.array([1, 3]), rel=0.05)


def test_a_difference_in_position_is_no_difference_in_spread(rng):
    group = np.arange(20) < 6
    runs = [analysed(matrix_of(rng.normal(size=(20, 6)) + 3 * group[:, None]), group=group) for _ in range(80)]
    assert np.mean(["spread_differs" in codes(run) for run in runs]) <= 0.1


def test_an_explanation_of_few_against_many_events_holds_its_error_rate(rng):
    [tube], bins = cohort(0, 1, 5000, 6), {"type": "sum_of_squares", "bins": 64}

    def p_value(shift):
        events = rng.permutation(tube)
        return cytodist.explain(events[:40] + shift, events[40:1240], summary=bins, permutations=19, threads=1).p_value

    assert np.mean([p_value(0) <= 0.05 for _ in range(60)]) <= 0.1 and p_value(0.8) == 0.05


@pytest.mark.parametrize("names", ["distinct", "all the same"])
def test_metadata_is_matched_to_rows_by_sample_and_not_by_position(rng, names):
    samples = [
        from_array(
            values + k % 2, name=f"t{k}" if names == "distinct" else "tube", metadata={"g": k % 2, "name": f"T{k}.fcs"}
        )
        for k, values in enumerate(cohort(0, 9, 200, 3))
    ]
    result, shuffled = cytodist.distances(samples[:8]), [samples[k] for k in rng.permutation(9)]
    right = cytodist.analyse(result, rows_of(g=np.arange(8) % 2), group="g").permanova
    assert cytodist.analyse(result, shuffled, group="g").permanova == right
    if names == "distinct":
        for given in (shuffled, [s.metadata for s in shuffled], {s.name: s.metadata for s in shuffled}):
            assert cytodist.analyse(DistancesResult.from_fields(result), given, group="g").permanova == right
        misspelt = [samples[0].metadata | {"name": "t00"}, *(s.metadata for s in samples[7:0:-1])]
        with pytest.raises(InputError, match="rows for 't0'"):
            cytodist.analyse(result, iter(misspelt), group="g")
    for wrong in ([s.events.values for s in samples], {"t0": "a"}):
        with pytest.raises(InputError, match="Metadata must come from"):
            cytodist.analyse(result, wrong, group="g")
    with pytest.raises(InputError, match="none of the samples given"):
        cytodist.analyse(result, samples[1:], group="g")


def test_keys_are_found_in_any_case_and_values_that_differ_only_in_case_are_refused(rng):
    result, key = matrix_of(rng.normal(size=(6, 2))), {"group": "group"}
    tidy = analysed(result, key, group=["Mock"] * 3 + ["WNV"] * 3).permanova
    assert analysed(result, key, Group=["Mock", " Mock", "Mock "] + ["WNV"] * 3).permanova == tidy
    with pytest.raises(InputError, match="'Mock' and 'mock'"):
        analysed(result, key, group=["Mock", "mock", "Mock"] + ["WNV"] * 3)
    with pytest.raises(InputError, match="could mean any of 'Group', 'GROUP'"):
        analysed(result, key, Group=[0, 0, 0, 1, 1, 1], GROUP=[1, 0, 1, 0, 1, 0])
    with pytest.raises(InputError, match="'1' has 'arm'"):
        analysed(result, key, arm=[0, 0, 0, 1, 1, 1])
