import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytodist
from cytodist import from_array
from cytodist.errors import PreparationError
from tests.samples import codes, cohort

BINS = {"type": "sum_of_squares", "bins": 32}
RECIPES = [
    {"summary": BINS},
    {"summary": BINS | {"center": "mean"}},
    {"summary": BINS, "metric": {"type": "emd", "ground_p": 3}},
    {"summary": BINS, "metric": {"type": "emd", "ground_p": 1}},
    {"summary": BINS, "metric": {"type": "jensen_shannon"}},
    {"summary": BINS | {"scope": "per_sample"}},
    {"summary": {"type": "events", "count": 30, "pick": "first"}},
    {"summary": {"type": "boolean"}, "prepare": {"thresholds": dict.fromkeys("123", 1.5)}},
    {"summary": {"type": "first_moment"}},
]


def named(arrays, prefix="s"):
    return [from_array(values, name=f"{prefix}{k}", metadata={"k": k}) for k, values in enumerate(arrays)]


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
@given(seed=st.integers(0, 2**32), k=st.integers(1, 45), events=st.sampled_from([2, 25, 300]))
@settings(max_examples=8)
def test_neighbours_equal_a_full_scans(recipe, seed, k, events):
    arrays = list(cohort(seed, 43, events, 3))
    members, queries = named([*arrays[:40], arrays[0]]), named([*arrays[40:], arrays[0]], "q")
    library = cytodist.extend_reference(cytodist.build_reference(members[:25], **recipe), members[20:])
    scan = cytodist.distances(queries, against=members, reference=library).matrix
    for row, query in zip(scan, cytodist.neighbors(queries, library, k=k).queries, strict=True):
        assert [near["distance"] for near in query["neighbors"]] == pytest.approx(np.sort(row)[:k], abs=1e-12)
        assert all(row[int(near["sample"][1:])] == pytest.approx(near["distance"]) for near in query["neighbors"])
    among = cytodist.distances(members, reference=library).matrix
    hashes = np.array([member.hash for member in members])
    assert library.nearest == pytest.approx(np.where(hashes == hashes[:, None], np.inf, among).min(axis=1), abs=1e-12)


@pytest.fixture(scope="module")
def arrays():
    return [150 * np.sinh(1.3 * values) for values in cohort(0, 130, 1500, 6)]


@pytest.fixture(scope="module")
def library(arrays):
    return cytodist.build_reference(named(arrays[:120]))


def test_most_pairs_are_never_solved_and_like_samples_are_not_flagged(arrays, library):
    found = cytodist.neighbors(arrays[120:], library, k=1)
    assert found.stats["pairs_solved"] < 0.3 * 10 * 120
    assert not any(query["unlike_any"] for query in found.queries)


@pytest.mark.parametrize("share", [1, 0.05])
def test_a_marker_shifted_far_out_is_flagged(arrays, library, share):
    shifted = arrays[120].copy()
    shifted[np.argsort(-shifted[:, 4])[: int(1500 * share)], 4] += 1e7
    [query] = cytodist.neighbors([shifted], library).queries
    assert (
        query["unlike_any"] and query["outside_share"] >= share - 0.001 and query["reasons"][-1].endswith("most in 5")
    )
    assert "outside_bins" in codes(cytodist.distances([shifted], reference=library))


def test_a_sample_inside_the_bins_but_far_from_every_member_is_flagged(arrays, library):
    [query] = cytodist.neighbors([arrays[120][(arrays[120][:, :2] > 2000).all(axis=1)]], library).queries
    assert query["unlike_any"] and query["percentile"] == 100 and "nearest member" in query["reasons"][0]


def test_a_sample_on_another_scale_or_panel_is_refused(arrays, library):
    with pytest.raises(PreparationError, match="linear flow cytometry values"):
        cytodist.neighbors([np.arcsinh(arrays[120] / 150)], library)
    labelled = cytodist.build_reference([from_array(values[:, :1], ["PE::CD4"]) for values in arrays[:2]])
    with pytest.raises(PreparationError, match="PE is CD4 in the reference but CD8 here"):
        cytodist.neighbors([from_array(arrays[2][:, :1], ["PE::CD8"])], labelled)


def test_predictions():
    members = [from_array([x], metadata={"kind": kind, "age": x}) for x, kind in zip([1, 2, 6, 9], "abbc", strict=True)]
    library = cytodist.build_reference(members)
    asked = [("kind", 3), ("kind", 2), ("age", 3), ("none", 3)]
    assert [cytodist.neighbors([[1]], library, predict=key, k=k).queries[0]["prediction"] for key, k in asked] == [
        "b",
        "a",
        3,
        None,
    ]


def test_a_distance_means_the_same_after_saving_and_adding(arrays, library, tmp_path):
    library.save(tmp_path / "library")
    later = cytodist.extend_reference(cytodist.Library.load(tmp_path / "library"), arrays[125:])
    before, after = (cytodist.distances(arrays[120:123], reference=reference).matrix for reference in (library, later))
    assert (before == after).all() and len(later.members) == 125
