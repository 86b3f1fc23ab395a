"""Measures that the thesis has no R code for, against closed forms and independent libraries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.spatial.distance import cdist, jensenshannon
from skbio.diversity import alpha
from sklearn.cluster import KMeans
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeRegressor

import cytodist
from cytodist import from_array
from cytodist.errors import InputError, MeasureError
from cytodist.summaries import tree
from tests.samples import ALL_EVENTS, AS_IS, codes, cohort


def distance(arrays, summary, **metric):
    return cytodist.distances(arrays, prepare=AS_IS, summary=summary, metric=metric).matrix[0, 1]


def diversity(sample, summary, **measure):
    return cytodist.diversity([sample], prepare=AS_IS, summary=summary, measures=[measure]).diversity[0]["values"][0]


def fitted(samples, **summary):
    return cytodist.build_reference(samples, prepare=AS_IS, summary=summary)


def test_mass_functions_against_scipy_and_scikit_bio(rng):
    counts, patterns = rng.integers(0, 50, (2, 8)), np.indices((2, 2, 2)).reshape(3, -1).T
    samples, boolean = [from_array(patterns, weights=row) for row in counts], {"type": "boolean"}
    assert distance(samples, boolean, type="jensen_shannon") == pytest.approx(jensenshannon(*counts))
    for q in (0, 0.5, 1, 2, 5):
        assert diversity(samples[0], boolean, type="hill", q=q) == pytest.approx(alpha.hill(counts[0], q))


def test_an_infinite_divergence_is_null_with_a_reason():
    result = cytodist.distances([[0, 1], [1, 1]], summary={"type": "boolean"}, metric={"type": "symmetric_kl"})
    assert np.isnan(result.matrix[0, 1]) and "undefined_values" in codes(result)


def test_forty_channels_store_only_what_is_filled(rng):
    arrays = [rng.random((50, 40)) > 0.5 for _ in range(2)]
    arrays[1][:10] = arrays[0][:10]
    assert distance(arrays, {"type": "boolean"}, type="correlation") == pytest.approx(0.8)
    assert distance(arrays, {"type": "equal_bins"}, type="lp", p=1) == pytest.approx(1.6)
    with pytest.raises(MeasureError, match="needs values of 0 and 1"):
        distance([[0.5], [1]], {"type": "boolean"}, type="lp")


def test_probability_bins_hold_equal_shares_and_medians_can_be_centres(rng):
    samples = list(rng.lognormal(size=(2, 512, 3)))
    assert fitted(samples, type="probability_bins", bins=16).model.shares == pytest.approx(np.full(16, 1 / 16))
    centres = fitted(samples, type="probability_bins", bins=1, center="median").model.centres
    assert centres[0] == pytest.approx(np.median(np.vstack(samples), axis=0))


def test_kmeans_is_as_tight_as_scikit_learns():
    arrays = list(cohort(0, 2, 2000, 4))
    points, centres = np.vstack(arrays), fitted(arrays, type="kmeans", bins=32).model.centres
    assert (
        cdist(points, centres, "sqeuclidean").min(axis=1).sum() < 1.05 * KMeans(32, random_state=0).fit(points).inertia_
    )


@given(seed=st.integers(0, 2**32), outcomes=st.integers(1, 3))
@settings(max_examples=15)
def test_trees_agree_with_scikit_learn(seed, outcomes):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(800, 4)).astype(np.float32).astype(float), rng.random(800)
    targets = np.sin(2 * points @ rng.normal(size=(4, outcomes)) / 2) + rng.normal(0, 0.3, (800, outcomes))
    price = 0.01 * np.average((targets - np.average(targets, 0, weights)) ** 2, 0, weights).mean()
    theirs = DecisionTreeRegressor(ccp_alpha=price, random_state=0).fit(points, targets, weights).apply(points)
    ours = tree.assign(tree.regression_tree(points, weights, targets, np.ones(4), 0.01), points)
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def test_a_costly_channel_is_passed_over(rng):
    points = rng.normal(size=(500, 1)) + rng.normal(0, [0.01, 0.3], (500, 2))
    for costs, first in (([1.0, 1], 0), ([9.0, 1], 1)):
        assert (
            tree.regression_tree(points, np.ones(500), 1.0 * (points[:, :1] > 0), np.array(costs), 0.01).channel[0]
            == first
        )


@pytest.mark.parametrize(
    "summary", [{"type": "tree"}, {"type": "bumped_tree"}, {"type": "bumped_tree", "select": "neighbors"}]
)
def test_supervised_bins_find_the_channel_that_matters(rng, summary):
    samples = [
        from_array(
            rng.normal([9 * rng.normal(), k % 3 * 3], [30, 1], (400, 2)),
            metadata={"kind": "abc"[k % 3], "flat": 1, "odd": k or "?"},
        )
        for k in range(9)
    ]
    matrix = cytodist.distances(
        samples, prepare=AS_IS, summary=summary | {"outcomes": ["kind"]}, metric={"type": "lp"}
    ).matrix
    assert ((matrix + 9 * np.eye(9)).argmin(axis=1) % 3 == np.arange(9) % 3).all()
    for key, cause in (("flat", "does not suit the data"), ("odd", "mixes numbers and text"), ("none", "is missing")):
        with pytest.raises(InputError, match=cause):
            cytodist.distances(samples, prepare=AS_IS, summary=summary | {"outcomes": [key]})


def test_densities_of_one_event_are_normal_distributions():
    pair, summary = [[[0, 0]], [[0.6, 1.6]]], {"type": "density", "bandwidth": [1, 2], "draws": 20_000}
    assert distance(pair, summary, type="lp") == pytest.approx(np.sqrt(2 * (1 - np.exp(-1 / 4)) / (8 * np.pi)))
    assert distance(pair, summary, type="symmetric_kl") == pytest.approx(1, rel=0.03)
    assert distance(pair, summary, type="emd") == pytest.approx(np.hypot(0.6, 1.6), rel=0.01)
    result = cytodist.distances(pair, summary=summary, metric={"type": "lp", "p": 1})
    assert abs(result.matrix[0, 1] - (4 * stats.norm.cdf(0.5) - 2)) < 4 * result.standard_error[0][1] < 0.02
    assert diversity(pair[0], summary, type="shannon") == pytest.approx(np.log(4 * np.pi * np.e), abs=0.03)
    assert diversity(pair[0], summary, type="simpson") == pytest.approx(1 - 1 / (8 * np.pi))


def test_densities_against_scikit_learn_and_quadrature(rng):
    arrays, grid = [rng.normal(shift, 1, (80, 1)) for shift in (0, 1)], np.linspace(-8, 9, 4001)
    f, g = (np.exp(KernelDensity(bandwidth=0.4).fit(a).score_samples(grid[:, None])) for a in arrays)
    summary = {"type": "density", "bandwidth": 0.4, "draws": 20_000}
    for p, tolerance in ((2, 1e-6), (1, 0.02), (3, 0.02)):
        assert distance(arrays, summary, type="lp", p=p) == pytest.approx(
            integrate.trapezoid(abs(f - g) ** p, grid) ** (1 / p), rel=tolerance
        )
    assert distance(arrays, summary, type="jensen_shannon") == pytest.approx(jensenshannon(f, g), rel=0.02)


def test_joint_distribution_functions_against_a_grid(rng):
    arrays = [rng.integers(0, [4, 9], (30, 2)) for _ in range(2)]
    low, high = np.vstack(arrays).min(axis=0), np.vstack(arrays).max(axis=0)
    corners = np.indices(high - low).reshape(2, -1).T + low
    gaps = np.subtract(*((a[None] <= corners[:, None]).all(axis=2).mean(axis=1) for a in arrays))
    assert distance(arrays, {"type": "cdf"}, type="lp") == pytest.approx(np.sqrt((gaps**2).sum()))
    assert distance(arrays, {"type": "cdf"}, type="lp", p=1) == pytest.approx(abs(gaps).sum(), rel=0.01)
    lines = [a[:, 1] for a in arrays]
    assert distance(lines, {"type": "cdf"}, type="lp", p=1) == pytest.approx(stats.wasserstein_distance(*lines))


@pytest.mark.parametrize("solver", ["tuned", "reference"])
def test_marginals_against_scipy(rng, solver):
    a, b, weights = rng.normal(size=(70, 2)), rng.normal(size=(90, 2)), rng.random(70)
    result = cytodist.distances(
        [from_array(a, weights=weights), b], summary={"type": "marginals"}, metric={"type": "emd", "solver": solver}
    )
    right = [stats.wasserstein_distance(a[:, c], b[:, c], weights) for c in range(2)]
    assert [result.by_channel[name][0][1] for name in "12"] == pytest.approx(right)
    assert result.matrix[0, 1] == pytest.approx(sum(right))


def test_the_first_events_repeat_a_short_sample_but_a_draw_ignores_order():
    assert distance(
        [[0, 3], [0, 0, 0, 9]], {"type": "events", "pick": "first", "count": 3}, type="emd"
    ) == pytest.approx(1)
    ordered = np.linspace(0, 1, 5000)
    assert distance([ordered, [0.5]], {"type": "events", "count": 500}, type="emd") == pytest.approx(0.25, abs=0.02)


def test_tubes_of_one_specimen_are_joined():
    tubes = [
        ("p", ["FITC::CD3", "PE::CD4"], [1, 2]),
        ("q", ["FITC::CD3"], [5]),
        ("p", ["FITC::CD3"], [3]),
        ("q", ["FITC::CD4"], [6]),
    ]
    samples = [from_array([row], names, metadata={"patient": who}) for who, names, row in tubes]
    result = cytodist.distances(samples, summary={"type": "first_moment", "join": "patient"})
    assert (result.names, result.channels, result.matrix[0, 1]) == (["p", "q"], ["CD3", "CD4"], 5)
    with pytest.raises(InputError, match="No tube of specimen 'q' has 'CD4'"):
        cytodist.distances(samples[:3], summary={"type": "first_moment", "join": "patient"})


@given(
    seed=st.integers(0, 2**32),
    events=st.sampled_from([1, 2, 3, 40, 700]),
    p=st.sampled_from([1, 2, 3]),
    ties=st.booleans(),
)
@settings(max_examples=60)
def test_mean_and_median_distance_over_all_ordered_pairs(seed, events, p, ties):
    points = np.random.default_rng(seed).normal(size=(events, 2)).round(0 if ties else 12)
    distances = cdist(points, points, "minkowski", p=p)
    assert diversity(points, ALL_EVENTS, type="mean_distance", p=p) == pytest.approx(distances.mean())
    assert diversity(points, ALL_EVENTS, type="median_distance", p=p) == pytest.approx(np.median(distances), rel=1e-12)
    assert diversity(points, ALL_EVENTS, type="mean_squared_distance") == pytest.approx(
        (cdist(points, points) ** 2).mean()
    )


def test_a_common_depth_makes_entropies_comparable(rng):
    arrays = [rng.normal(size=(events, 3)) for events in (200, 20_000)]
    request = {"measures": [{"type": "shannon"}], "summary": {"type": "equal_bins", "divisions": 12}}
    uneven, even = (cytodist.diversity(arrays, depth=depth, **request) for depth in (None, "smallest"))
    assert np.ptp(uneven.diversity[0]["values"]) > 0.4 and "uneven_event_counts" in codes(uneven)
    assert np.ptp(even.diversity[0]["values"]) < 0.1 and "uneven_event_counts" not in codes(even)
    assert even.spec["depth"] == 200


def test_kmeans_on_a_huge_constant(rng):
    samples = [from_array([value] * 3, weights=rng.random(3)) for value in rng.normal(size=20) * 1e140]
    summary, values = {"type": "kmeans", "scope": "per_sample"}, np.array([s.events.values[0, 0] for s in samples])
    assert cytodist.distances(samples, prepare=AS_IS, summary=summary).matrix[0] == pytest.approx(
        abs(values - values[0])
    )
