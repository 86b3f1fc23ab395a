import re

import numpy as np
import pytest

import cytodist
from cytodist.errors import MeasureError
from cytodist.metrics.robust_correlation import pursue
from tests.samples import AS_IS, codes, cohort

TIME = np.linspace(0, 4 * np.pi, 100)


def compared(rows, metric="robust_correlation", **options):
    samples = [
        cytodist.from_array([row[~np.isnan(row)]], [f"t{k}" for k in np.flatnonzero(~np.isnan(row))]) for row in rows
    ]
    return cytodist.distances(
        samples, prepare=AS_IS, summary={"type": "first_moment"}, metric={"type": metric} | options
    )


def test_pursuit_recovers_both_parts(rng):
    low, sparse = (
        rng.normal(size=(60, 3)) @ rng.normal(size=(3, 80)),
        rng.normal(0, 9, (60, 80)) * (rng.random((60, 80)) < 0.05),
    )
    found = pursue(low + sparse)
    assert found[0] == pytest.approx(low, abs=1e-3) and found[1] == pytest.approx(sparse, abs=1e-3) and found[2] == 3


def test_corrupted_sine_waves_are_correlated_again(rng):
    waves = np.sin(TIME) + rng.normal(0, 0.05, (12, 100))
    waves[0, spikes := rng.choice(100, 6, replace=False)] += 6
    robust = compared(waves)
    assert compared(waves, "correlation").matrix[0, 1] > 0.4
    assert robust.matrix[0, 1] < 0.03 and compared(waves, gamma=0).matrix[0, 1] < 0.005
    assert set(np.flatnonzero(np.array(robust.robust["sparse"][0]) > 3)) == set(spikes)
    assert np.argmax(robust.robust["sparse_share"]) == 0 and "mostly_sparse" in codes(robust)


def test_missing_channels_are_filled_in(rng):
    waves = rng.uniform(1, 2, (12, 1)) * np.sin(TIME)
    waves[1:][rng.random((11, 100)) < 0.1] = np.nan
    assert compared(waves, gamma=0).matrix.max() < 1e-4


def test_with_no_sparse_part_it_is_the_plain_correlation_unless_centred_as_printed():
    rows = np.sin([TIME, -TIME] * 6) + 2
    assert compared(rows).matrix == pytest.approx(compared(rows, "correlation").matrix, abs=1e-4)
    joined = np.hstack([rows[:2], np.zeros((2, 100))])
    assert compared(rows, centering="joint").matrix[0, 1] == pytest.approx(1 - np.corrcoef(joined)[0, 1], abs=1e-4)


@pytest.mark.parametrize("summary", [{"type": "first_moment"}, {"type": "sum_of_squares", "bins": 64}])
def test_two_clean_groups_stay_apart(rng, summary):
    arrays = [rng.permutation(values)[:2000] for values in cohort(0, 2, 20_000, 12) for _ in range(6)]
    plain, robust = (
        cytodist.distances(arrays, summary=summary, metric={"type": m}).matrix
        for m in ("correlation", "robust_correlation")
    )
    assert robust[:6, 6:].min() > max(5 * robust[:6, :6].max(), plain[:6, 6:].min() / 2)


def test_a_small_cohort_is_refused():
    with pytest.raises(MeasureError, match="at least 10 samples"):
        compared(np.sin([TIME] * 9))


def test_it_warns_of_a_population_that_it_sets_aside_and_not_of_ordinary_variation(rng):
    arrays = [*cohort(0, 14, 3000, 6)]
    arrays[1] = arrays[1][:30]
    request = {"summary": {"type": "sum_of_squares", "bins": 128}, "metric": {"type": "robust_correlation"}}
    ordinary = cytodist.distances(arrays, **request)
    assert max(ordinary.robust["sparse_share"]) > 0.2 and "mostly_sparse" not in codes(ordinary)
    arrays[0][:600] = rng.normal(7, 0.5, (600, 6))
    [warning] = (w for w in cytodist.distances(arrays, **request).warnings if w["code"] == "mostly_sparse")
    assert re.search(r": 1 \((1[7-9]|2[01])%\)\.$", warning["message"])
