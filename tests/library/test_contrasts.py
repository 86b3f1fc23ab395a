"""Contrasts find a planted change once, as what it is, and find nothing where there is none."""

import numpy as np
import pytest
from scipy import stats

import cytodist
from cytodist.analysis.contrasts import model
from cytodist.analysis.contrasts.design import ContrastDesign
from cytodist.errors import InputError
from cytodist.sample import SampleInfo
from cytodist.specs.jobs import ContrastSpec
from tests.samples import codes
from tests.studies import CD19, CD38, CD69, contrast, donor, raised, tubes_of, two_arms


def described(result):
    return [(own["kind"], own["channel"]) for own in result.findings]


def population_of(result):
    return result.populations[result.findings[0]["population"]]


def test_a_marker_raised_in_all_cells_is_one_finding_and_accounts_for_the_distance(rng):
    result = contrast(two_arms(rng, lambda events: raised(events, CD69)))
    assert described(result) == [("marker", "CD69")] and result.findings[0]["effect"] == pytest.approx(1, abs=0.1)
    assert result.baseline == "control" and result.findings[0]["description"].startswith("In a against control, CD69")
    (comparison,) = result.comparisons
    assert comparison["distance"] == pytest.approx(1, abs=0.25) and comparison["markers"][0]["name"] == "CD69"
    assert sum(own["share"] for own in comparison["populations"]) == pytest.approx(1)


def test_a_change_of_state_in_four_pairs_is_the_only_finding(rng):
    arrays = []
    for draw in (donor(rng) for _ in range(4)):
        arrays += [draw(3000), raised(after := draw(3000), CD69, where=after[:, CD19] > 2)]
    result = contrast(tubes_of(arrays, arm=["before", "after"] * 4, donor=[k // 2 for k in range(8)]), subject="donor")
    assert described(result) == [("state", "CD69")] and "CD19+" in population_of(result)["name"]
    assert result.findings[0]["effect"] == pytest.approx(1, abs=0.1)


def test_a_new_population_is_a_change_of_abundance(rng):
    result = contrast(two_arms(rng, lambda events: np.vstack([events, rng.normal([2, 2, 2, 5, 5], 0.3, (30, 5))])))
    assert described(result) == [("abundance", None)] and result.findings[0]["effect"] > 2
    assert population_of(result)["shares"] == pytest.approx([0] * 5 + [30 / 1530] * 5, abs=0.002)


def test_sham_groups_rarely_give_a_finding_and_say_what_could_be_missed(rng):
    results = [contrast(two_arms(rng)) for _ in range(20)]
    quiet = [own for own in results if not own.findings]
    assert len(quiet) >= 18 and "could have been missed" in quiet[0].summary
    assert 0.05 < quiet[0].comparisons[0]["detectable"]["marker"] < 0.5


def test_a_batch_that_is_uneven_over_the_groups_is_allowed_for(rng):
    batches = [0] * 6 + [1] * 2 + [0] * 2 + [1] * 6
    arrays = [raised(donor(rng)(), CD38, 0.3 * batch) for batch in batches]
    assert not contrast(tubes_of(arrays, arm=[0] * 8 + [1] * 8, day=batches), batch="day").findings


def test_each_of_several_groups_is_compared_with_the_baseline(rng):
    arms = ["x"] * 4 + ["y"] * 4 + ["z"] * 4
    tubes = tubes_of([raised(donor(rng)(), CD69, where=arm == "x") for arm in arms], arm=arms)
    assert [(own["group"], round(own["effect"])) for own in contrast(tubes, baseline="y").findings] == [("x", 1)]
    assert {(own["group"], round(own["effect"])) for own in contrast(tubes).findings} == {("y", -1), ("z", -1)}


def test_a_dose_is_a_trend_in_its_rank(rng):
    doses = [0, 0.1, 1, 10] * 3
    result = contrast(tubes_of([raised(donor(rng)(), CD69, k % 4 / 3) for k in range(12)], arm=doses))
    assert result.is_trend and described(result) == [("marker", "CD69")]
    assert result.findings[0]["effect"] == pytest.approx(1, abs=0.1)


def test_shares_and_medians_are_those_of_the_samples(rng):
    tubes = two_arms(rng)
    result = contrast(tubes)
    medians = [np.median(cytodist.preprocess([own]).to_pandas().iloc[:, 2:], axis=0) for own in tubes]
    np.testing.assert_allclose(result.populations[0]["medians"], medians)
    np.testing.assert_allclose(np.sum([own["shares"] for own in result.populations if own["is_main"]], axis=0), 1)


def test_the_order_of_the_samples_does_not_matter_and_the_spec_replays(rng):
    tubes = two_arms(rng, lambda events: raised(events, CD69))
    first = contrast(tubes)
    fields = {name: first.spec[name] for name in ("baseline", "batch", "subject", "prepare", "fdr")}
    (again,), (finding,) = contrast(tubes[::-1], **fields).findings, first.findings
    assert again["description"] == finding["description"] and again["p_value"] == pytest.approx(finding["p_value"])


@pytest.mark.parametrize("paired", [False, True])
def test_without_moderation_the_model_gives_students_effect_and_error(rng, paired):
    labels = [
        SampleInfo(id=str(k), name="", hash=str(k), events=1, metadata={"arm": k % 2, "donor": k // 2})
        for k in range(12)
    ]
    design = ContrastDesign(ContrastSpec(samples=["a"], group="arm", subject="donor" if paired else None), labels)
    values = rng.normal(size=(12, 3))
    tests = model.test_features(design, values, np.full(values.shape, 1e-6), [])
    expected = (stats.ttest_rel if paired else stats.ttest_ind)(values[1::2], values[::2])
    np.testing.assert_allclose((tests.effects / tests.errors)[0], expected.statistic, rtol=1e-6)


@pytest.mark.parametrize(
    ("columns", "fields", "cause"),
    [
        ({"arm": "aaaaab"}, {}, "only one sample"),
        ({"arm": "aaaaaa"}, {}, "nothing to compare"),
        ({"arm": "aaabbb", "day": "xxxyyy"}, {"batch": "day"}, "cannot be told apart from 'day'"),
        ({"arm": "aaabbb", "donor": "xxxyyy"}, {"subject": "donor"}, "only one subject"),
        ({"arm": [1, 1, np.nan, 2, 2, np.nan]}, {}, "missing from 'tube 2'"),
        ({"arm": "aaabbb"}, {"baseline": "c"}, "not a value of 'arm'"),
    ],
)
def test_a_design_that_cannot_be_tested_is_refused_with_the_cause(rng, columns, fields, cause):
    with pytest.raises(InputError, match=cause):
        contrast(tubes_of([donor(rng)(50) for _ in range(6)], **columns), **fields)


def test_repeated_donors_count_once_and_are_warned_of_if_not_named(rng):
    arrays = [draw(500) for draw in (donor(rng) for _ in range(6)) for _ in range(3)]
    tubes = tubes_of(arrays, arm=[k // 9 for k in range(18)], donor=[k // 3 for k in range(18)])
    assert contrast(tubes, subject="donor").units == 6 and codes(contrast(tubes))


def test_copies_of_a_tube_are_not_replicates(rng):
    with pytest.raises(InputError, match="only one subject"):
        contrast(tubes_of([donor(rng)()] * 3 + [donor(rng)()] * 3, arm="aaabbb"))


@pytest.mark.parametrize(
    ("arms", "donors"),
    [("aaaaabbbbb", "1234512678"), ("aaabbbccc", "123456456"), ("aaaaabbbb", "123451234")],
    ids=["two pairs", "healthy donors beside pairs", "a tube lost"],
)
def test_a_partly_paired_design_is_tested_and_says_how(rng, arms, donors):
    tubes = tubes_of([raised(donor(rng)(), CD69, where=arm == "b") for arm in arms], arm=arms, donor=donors)
    result = contrast(tubes, subject="donor")
    assert described(result) == [("marker", "CD69")] and "partly_paired" in codes(result)


@pytest.mark.parametrize(
    ("values", "baseline", "groups"),
    [
        (["post-treatment", "pre-treatment"], "pre-treatment", 2),
        (["Case", "Control group"], "Control group", 2),
        (["10 nM", "2 nM"], "2 nM", 2),
        (["day10", "day2"], "day2", 2),
        ([10, 1, "vehicle"], "vehicle", 3),
        (["1", "1.0", 0], "0", 2),
    ],
)
def test_the_default_baseline_is_the_one_that_a_lab_would_choose(rng, values, baseline, groups):
    result = contrast(tubes_of([donor(rng)(50) for _ in values * 2], arm=values * 2))
    assert (result.baseline, len(set(result.groups))) == (baseline, groups) and f"'{baseline}'" in result.summary


def test_a_change_in_the_mix_of_a_population_is_not_a_change_of_state(study):
    tubes = [
        cytodist.read(path, metadata={"arm": path.stem[:-2], "day": int(path.stem[-1]) % 2})[0]
        for path in sorted(study.glob("*.fcs"))
    ]
    assert {own["kind"] for own in cytodist.contrast(tubes, "arm", batch="day").findings} == {"abundance"}
