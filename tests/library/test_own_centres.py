"""The default distance sees every marker: a known change, and none."""

import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import cytodist
from cytodist import from_array
from tests.samples import AS_IS, codes, cohort, with_quiet_channels

BINNINGS = [
    {"type": "sum_of_squares"},
    {"type": "probability_bins"},
    {"type": "kmeans", "bins": 64},
    {"type": "equal_bins"},
]
POOLED = {"type": "sum_of_squares", "center": "mean"}
CHANNELS, QUIET = 9, 8


@pytest.fixture(scope="module")
def tubes():
    return [with_quiet_channels(values, 3) for values in cohort(0, 6, 8000, 6)]


@pytest.fixture(scope="module")
def library(tubes):
    return cytodist.build_reference(tubes, prepare=AS_IS)


def shifted(events, amount):
    return [events + amount * step for step in np.eye(CHANNELS)]


@pytest.mark.parametrize("summary", BINNINGS, ids=lambda summary: summary["type"])
@pytest.mark.parametrize("shift", [1, 5, 50])
def test_a_shift_in_any_marker_is_measured_in_full(tubes, summary, shift):
    first, second = np.split(tubes[0], 2)
    library = cytodist.build_reference(tubes[1:3], prepare=AS_IS, summary=summary)
    frozen = cytodist.distances([first], against=shifted(second, shift), reference=library).matrix
    fitted = cytodist.distances([first], against=shifted(second, shift), prepare=AS_IS, summary=summary).matrix
    for found in (frozen, fitted):
        assert shift - 0.08 < found.min() and found.max() < shift + 0.75


def test_no_change_gives_little_and_a_change_that_leaves_the_mean_alone_is_seen(tubes, library):
    first, second = np.split(tubes[0], 2)
    both_ways = second + np.outer(np.where(second[:, 0] > 1.5, 1, -1), np.eye(CHANNELS)[QUIET])
    found = cytodist.distances([first], against=[second, both_ways], reference=library)
    assert found.matrix[0, 0] < 0.4 and 0.9 < found.matrix[0, 1] < 1.2
    assert "uncut_channels" not in found and "uncut_channels" not in codes(found)


@pytest.mark.parametrize("request_", [{"summary": POOLED}, {"metric": {"type": "jensen_shannon"}}], ids=str)
def test_a_measure_that_only_counts_bins_names_the_channels_that_it_cannot_see(tubes, request_):
    library = cytodist.build_reference(tubes, prepare=AS_IS, **request_)
    found = cytodist.distances([tubes[0]], against=shifted(tubes[0], 5), reference=library)
    unseen = [name for name, distance in zip(found.channels, found.matrix[0], strict=True) if distance == 0]
    assert found.uncut_channels == unseen == ["7", "8", "9"] and "uncut_channels" in codes(found)


def test_an_explanation_puts_the_changed_marker_first_with_its_shift(tubes, library):
    first, second = np.split(tubes[0], 2)
    for c, changed in enumerate(shifted(second, 0.5)):
        for bins in ({"reference": library}, {"prepare": AS_IS}):
            leader = cytodist.explain(first, changed, permutations=0, **bins).markers[0]
            assert leader["name"] == str(c + 1)
            assert leader["shift"] == pytest.approx(changed[:, c].mean() - first[:, c].mean())


@given(
    seed=st.integers(0, 2**32),
    events=st.sampled_from([1, 7, 400]),
    weights=st.sampled_from(["none", "counts", "shares"]),
    p=st.sampled_from([1, 2]),
)
@settings(max_examples=30)
def test_it_is_pots_emd_on_summaries_that_keep_each_samples_mean(seed, events, weights, p):
    rng = np.random.default_rng(seed)
    arrays = [values + rng.normal(size=4) for values in cohort(seed, 4, events, 4)]
    masses = {"none": np.ones(events), "counts": rng.integers(1, 9, events), "shares": rng.random(events)}[weights]
    samples = [from_array(values, weights=masses) for values in arrays]
    library = cytodist.build_reference(samples[:2], prepare=AS_IS, metric={"type": "emd", "ground_p": p})
    found = cytodist.distances(samples, reference=library).matrix
    own = [member.summary for member in cytodist.extend_reference(library, samples).summarised]
    means = np.array([np.average(values, axis=0, weights=masses) for values in arrays])
    assert np.array([s.weights @ s.points for s in own]) == pytest.approx(means)
    assert (found >= cdist(means, means, "minkowski", p=p) - 1e-9).all()
    right = [[ot.emd2(a.weights, b.weights, cdist(a.points, b.points, "minkowski", p=p)) for b in own] for a in own]
    assert found == pytest.approx(np.array(right), rel=1e-9, abs=1e-12)


@given(seed=st.integers(0, 2**32), step=st.sampled_from([0, 1e-15, 1e-12, 1e-7]))
@settings(max_examples=20)
def test_samples_that_differ_by_next_to_nothing_are_still_solved(library, tubes, seed, step):
    rng = np.random.default_rng(seed)
    events, shares, order = tubes[0][:2000], rng.random(2000), rng.permutation(2000)
    twins = [from_array(events, weights=shares), from_array(events[order] + step, weights=shares[order])]
    assert cytodist.distances(twins, reference=library).matrix[0, 1] == pytest.approx(3 * step, abs=1e-12)


def test_equal_shares_count_as_single_events(tubes, library):
    samples = [tubes[0], from_array(tubes[0], weights=np.full(8000, 1 / 8000))]
    assert cytodist.distances(samples, reference=library).matrix[0, 1] < 1e-9


def test_every_binned_result_has_each_samples_noise_floor(tubes, library):
    samples = [tubes[0][:200], tubes[0]]
    small, large = cytodist.distances(samples, reference=library).noise_floor
    assert small > 3 * large > 0
    assert cytodist.neighbors(samples, library).noise_floor == [small, large]
    rectangle = cytodist.distances(samples[:1], against=samples[1:], reference=library)
    assert (rectangle.noise_floor, rectangle.against_noise_floor) == ([small], [large])
    assert "noise_floor" not in cytodist.distances(samples, noise_floor=False)
    assert "noise_floor" not in cytodist.distances(samples, summary={"type": "marginals"})


def test_a_common_depth_makes_small_and_large_tubes_alike(rng, tubes):
    samples = [rng.choice(tubes[0], count) for count in (250, 250, 250, 8000, 8000, 8000)]
    whole, even = cytodist.distances(samples), cytodist.distances(samples, depth="smallest")
    assert whole.matrix[0, 1] > 3 * whole.matrix[3, 4]
    assert even.matrix[0, 1] == pytest.approx(even.matrix[3, 4], rel=0.35)
    assert even.noise_floor[0] == pytest.approx(even.noise_floor[5], rel=0.35)
    assert even.spec["depth"] == 250 and even.events == whole.events
    assert (cytodist.distances(samples, depth=250).matrix == even.matrix).all()
    assert "below_depth" in codes(cytodist.distances(samples, depth=300))


def test_samples_of_few_distinct_events_are_as_noisy_at_a_depth_as_tubes_of_that_size(rng):
    samples = [rng.integers(2, size=(count, 3)) for count in [100] * 12 + [20_000] * 12]
    found = cytodist.distances(samples, summary={"type": "boolean"}, depth=100).matrix
    assert found[12:, 12:].mean() == pytest.approx(found[:12, :12].mean(), rel=0.2)
