"""The thesis's table 5: what every similarity measure should satisfy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytodist
from cytodist.errors import MeasureError
from cytodist.specs.base import parse
from cytodist.specs.jobs import DiversitySpec
from cytodist.summaries import pool
from tests.samples import AS_IS, cohort

EMD, L1, L2, CORRELATION = {"type": "emd"}, {"type": "lp", "p": 1}, {"type": "lp"}, {"type": "correlation"}
KL, JS = {"type": "symmetric_kl"}, {"type": "jensen_shannon"}
BINS = {"type": "sum_of_squares", "bins": 12}
POOLED = {"center": "mean"}
MEASURES = [
    *(({"type": moment}, metric) for moment in ("first_moment", "second_moment") for metric in (L1, L2, CORRELATION)),
    *((BINS, metric) for metric in (EMD, EMD | {"ground_p": 1}, L1, L2 | {"p": 3}, CORRELATION, KL, JS)),
    *(
        (BINS | {"type": kind, "scope": scope}, EMD)
        for kind in ("sum_of_squares", "probability_bins", "kmeans")
        for scope in ("shared", "per_sample")
    ),
    *((BINS | {"center": center}, EMD) for center in ("mean", "median")),
    ({"type": "equal_bins", "divisions": 3}, EMD),
    ({"type": "equal_bins", "scope": "per_sample"}, EMD),
    ({"type": "tree", "outcomes": ["y"]}, EMD),
    ({"type": "bumped_tree", "outcomes": ["y"], "trees": 3}, EMD),
    *(({"type": "density", "draws": 64}, metric) for metric in (L1, L2, KL, JS)),
    *(({"type": "cdf", "nodes": 64}, metric) for metric in (L1, L2)),
    ({"type": "marginals"}, EMD),
    ({"type": "events", "count": "all"}, EMD),
    ({"type": "events", "count": 20}, EMD),
]


def matrix(arrays, summary, metric, weights=None, outcomes=None):
    rows = zip(arrays, weights or [None] * len(arrays), outcomes or range(len(arrays)), strict=True)
    samples = [cytodist.from_array(a, weights=w, metadata={"y": y}) for a, w, y in rows]
    return cytodist.distances(samples, prepare=AS_IS, summary=summary, metric=metric, threads=1).matrix


def same(first, second):
    """Nulls and zeros alone would agree whatever the code did, so every test must give some real distances."""
    assert (first > 0).any() and np.isfinite(first).all()
    return np.allclose(first, second, rtol=1e-7, atol=1e-7 * first.max())


def tubes(seed, count, metric):
    """KL is finite only if every sample fills every bin, so for KL the samples share a set of events."""
    rng = np.random.default_rng(seed)
    arrays = [values + rng.normal(size=3) for values in cohort(seed, count, 60, 3)]
    return [np.vstack([values, *arrays]) for values in arrays] if metric == KL else arrays


@pytest.mark.parametrize(("summary", "metric"), MEASURES, ids=lambda spec: "-".join(map(str, spec.values())))
class TestEveryMeasure:
    @given(seed=st.integers(0, 2**32))
    @settings(max_examples=4)
    def test_is_a_repeatable_pseudometric(self, summary, metric, seed):
        rng = np.random.default_rng(seed)
        arrays = tubes(seed, 4, metric)
        arrays.append(rng.permutation(arrays[0]))
        found = matrix(arrays, summary, metric, outcomes=[0, 1, 2, 3, 0])
        assert np.array_equal(found, matrix(arrays, summary, metric, outcomes=[0, 1, 2, 3, 0]))
        assert np.array_equal(found, found.T)
        assert (found[np.triu_indices(4, 1)] > 0).all() and not np.diag(found).any()
        assert found[0, 4] <= 1e-7 * found.max()
        assert same(found, matrix(arrays[::-1], summary, metric, outcomes=[0, 3, 2, 1, 0])[::-1, ::-1])
        if metric != KL and (summary["type"] != "density" or metric == L2):
            found = np.sqrt(found) if metric == CORRELATION else found  # Its root is a Euclidean distance.
            assert (found[:, None] <= found[:, :, None] + found[None] + 1e-7 * found.max()).all()

    @given(seed=st.integers(0, 2**32))
    @settings(max_examples=3)
    def test_ignores_sample_size_and_honours_weights(self, summary, metric, seed):
        rng = np.random.default_rng(seed)
        arrays = tubes(seed, 3, metric)
        counts = rng.integers(1 if metric == KL else 0, 4, len(arrays[0]))
        repeated = [arrays[0].repeat(counts, axis=0), *arrays[1:]]
        assert same(matrix(repeated, summary, metric), matrix(arrays, summary, metric, [counts, None, None]))
        if parse(DiversitySpec, {"samples": ["any"], "summary": summary}).summary.has_own_centres:
            summary = summary | POOLED  # Own centres are trusted more the more events there are.
        assert same(matrix(arrays, summary, metric), matrix([np.tile(arrays[0], (3, 1)), *arrays[1:]], summary, metric))
        assert same(matrix(repeated, summary, metric), matrix(arrays, summary, metric, [counts / 7, None, None]))

    def test_copes_with_one_event_and_a_constant_channel(self, summary, metric):
        found = matrix([[[0, 7, 1]], [[3, 7, 5]], [[0, 7, 1], [3, 7, 5]]], summary, metric)
        if summary == BINS and metric in (KL, CORRELATION):  # The shares are (1, 0), (0, 1) and (1/2, 1/2).
            assert found[0] == pytest.approx([0, np.nan if metric == KL else 2, np.nan], nan_ok=True)
        else:
            assert np.isfinite(found).all() and found[0, 1] > 0
        if metric == EMD and summary["type"] != "marginals":
            assert found[0] == pytest.approx([0, 5, 2.5])


def test_a_fit_on_a_draw_counts_every_event_and_ignores_all_order(monkeypatch, rng):
    arrays = list(cohort(0, 4, 3000, 3))
    whole = matrix(arrays, {"type": "sum_of_squares"}, EMD)
    monkeypatch.setattr(pool, "MAX_EVENTS", 6000)
    drawn = matrix(arrays, {"type": "sum_of_squares"}, EMD)
    assert not same(drawn, whole) and drawn == pytest.approx(whole, rel=0.1)
    assert same(drawn, matrix([rng.permutation(a) for a in arrays[::-1]], {"type": "sum_of_squares"}, EMD)[::-1, ::-1])
    assert np.isfinite(matrix(arrays, {"type": "equal_bins", "divisions": 20}, EMD)).all()


@pytest.mark.parametrize("scale", [1e-200, 1e140])
def test_the_default_scales_with_the_data(scale):
    arrays = list(cohort(0, 3, 500, 3))
    assert same(matrix(arrays, BINS, EMD), matrix([a * scale for a in arrays], BINS, EMD) / scale)


def test_a_pairing_that_makes_no_sense_lists_those_that_do():
    with pytest.raises(MeasureError, match="Those that do: lp, correlation, robust_correlation"):
        matrix([[1], [2]], {"type": "first_moment"}, EMD)
    with pytest.raises(MeasureError, match=r"constant\. Those that do: mean_distance"):
        cytodist.diversity(
            [[1]], summary={"type": "probability_bins", "scope": "per_sample"}, measures=[{"type": "shannon"}]
        )
