"""`unlike_any` and drift: quiet on samples that are like the library, whatever their size, and not on others."""

import numpy as np
import pytest
from scipy import stats

import cytodist
from cytodist import from_array
from cytodist.analysis import spacing
from cytodist.errors import InputError, PreparationError
from tests.samples import AS_IS, codes, cohort

BINS = {"summary": {"type": "sum_of_squares", "bins": 64}, "prepare": AS_IS}


def flagged(queries, library):
    return np.mean([query["unlike_any"] for query in cytodist.neighbors(queries, library, k=1).queries])


@pytest.mark.parametrize("center", ["sample", "mean"])
@pytest.mark.parametrize("count", [30, 200])
def test_a_small_tube_is_no_outlier(rng, center, count):
    [blood] = cohort(0, 1, 100_000, 5)
    members = [rng.choice(blood, 8000) + rng.normal(0, 0.02, 5) for _ in range(10)]
    library = cytodist.build_reference(members, summary=BINS["summary"] | {"center": center})
    small = [rng.choice(blood, count) for _ in range(30)]
    found = cytodist.neighbors(small, library, k=1)
    assert all(q["distance_limit"] > found.distance_limit for q in found.queries)
    assert np.mean([q["neighbors"][0]["distance"] > found.distance_limit for q in found.queries]) > 0.5
    assert flagged(small, library) <= 0.1
    assert flagged([events + np.eye(5)[2] * 2.5 for events in small], library) == 1


@pytest.mark.parametrize("subject", ["donor", None])
def test_replicates_in_a_library_do_not_make_new_donors_outliers(subject):
    donors = list(cohort(1, 42, 6000, 5))
    members = [from_array(part, metadata={"donor": k}) for k in range(12) for part in np.split(donors[k], 3)]
    library = cytodist.build_reference(members[:10], subject=subject, **BINS)
    library = cytodist.extend_reference(library, members[10:])
    assert flagged(donors[12:], library) <= 0.1
    assert flagged([donor + np.eye(5)[0] * 3 for donor in donors[12:]], library) == 1
    among = cytodist.distances(members, reference=library).matrix
    same_donor = np.equal.outer(np.arange(36) // 3, np.arange(36) // 3)
    assert library.nearest_distinct == pytest.approx(np.where(same_donor, np.inf, among).min(axis=1))


def test_two_kinds_of_like_members_are_not_taken_for_two_donors(rng):
    kinds = list(cohort(2, 3, 50_000, 5))
    library = cytodist.build_reference([rng.choice(kind, 3000) for kind in kinds[:2] for _ in range(5)], **BINS)
    assert flagged([rng.choice(kinds[2], 3000)], library) == 1 and flagged([rng.choice(kinds[0], 3000)], library) == 0


def test_a_large_library_sets_its_limit_on_some_members_whatever_their_order(monkeypatch):
    monkeypatch.setattr(spacing, "MAX_LIMIT_SETTERS", 20)
    members = [from_array(values, name=str(k)) for k, values in enumerate(cohort(3, 50, 150, 3))]
    start = cytodist.build_reference(members[:5], **BINS)
    at_once = cytodist.extend_reference(start, members[5:])
    in_steps = cytodist.extend_reference(cytodist.extend_reference(start, members[5:40]), members[40:])
    assert np.isfinite(at_once.nearest_distinct).sum() == 20
    assert in_steps.nearest_distinct == pytest.approx(at_once.nearest_distinct, nan_ok=True)


def test_a_subject_is_needed_for_every_member_and_there_must_be_two():
    members = [from_array(v, name=f"m{k}", metadata={"donor": k // 2}) for k, v in enumerate(cohort(0, 4, 50, 2))]
    with pytest.raises(InputError, match="the same 'donor'"):
        cytodist.build_reference(members[:2], subject="donor")
    with pytest.raises(InputError, match="'donor' is missing from 'new'"):
        cytodist.extend_reference(
            cytodist.build_reference(members, subject="donor"), [from_array([[0, 1]], name="new")]
        )


def bead_run(rng, channels, events=400):
    """One narrow peak in each detector, whose gain wanders by about 1% from day to day, and some debris."""
    values = rng.normal(5, 0.03, (events, channels)) + rng.normal(0, 0.01, channels)
    values[: rng.integers(events // 20)] = 0
    return values


@pytest.mark.parametrize("channels", [3, 64])
def test_drift_names_the_one_channel_that_moved_and_is_quiet_otherwise(rng, channels):
    false = []
    for _ in range(6):
        library = cytodist.build_reference([bead_run(rng, channels) for _ in range(7)], **BINS)
        found = cytodist.neighbors([bead_run(rng, channels) for _ in range(10)], library, k=1)
        false += [abs(query["drift"][0]["z"]) > found.drift_limit for query in found.queries]
        [query] = cytodist.neighbors([bead_run(rng, channels) - 0.2 * np.eye(channels)[1]], library).queries
        assert query["unlike_any"] and any(reason.startswith("2 is down by 0.") for reason in query["reasons"])
        assert query["drift"][0]["name"] == "2" and query["drift"][0]["change"] == pytest.approx(-0.2, abs=0.04)
    assert np.mean(false) <= 0.05
    sizes = [abs(row["z"]) for row in query["drift"]]
    assert len(sizes) == channels and sizes == sorted(sizes, reverse=True)


def test_drift_is_seen_in_a_channel_on_a_much_smaller_scale(rng):
    *members, query = rng.normal(size=(9, 400, 4)) * [1e4, 1e4, 1, 1]
    found = cytodist.neighbors([query + np.eye(4)[3] * 3], cytodist.build_reference(members, **BINS))
    assert found.queries[0]["drift"][0]["name"] == "4" and found.queries[0]["unlike_any"]


def test_a_query_is_told_that_its_library_has_unnamed_replicates():
    members = [from_array(values, metadata={"donor": k // 3}) for k, values in enumerate(cohort(0, 6, 50, 2))]
    assert "repeated_subjects" in codes(cytodist.neighbors(members[:1], cytodist.build_reference(members)))


def test_a_channels_change_is_that_of_its_trimmed_mean_with_any_summary_and_weights(rng):
    members, events, counts = list(rng.lognormal(size=(4, 200, 2))), rng.lognormal(size=(50, 2)), np.tile([1, 3], 25)
    library = cytodist.build_reference(members, prepare=AS_IS, summary={"type": "first_moment"})
    [query] = cytodist.neighbors([from_array(events, weights=counts)], library).queries
    right = stats.trim_mean(events.repeat(counts, axis=0), 0.1) - np.mean(stats.trim_mean(members, 0.1, axis=1), axis=0)
    assert {row["name"]: row["change"] for row in query["drift"]} == pytest.approx(dict(zip("12", right, strict=True)))


def test_a_rebuilt_reference_has_the_default_centres_and_the_old_recipe():
    arrays = [150 * np.sinh(1.3 * values) for values in cohort(0, 7, 500, 4)]
    members = [from_array(values, name=f"m{k}", metadata={"donor": k // 2}) for k, values in enumerate(arrays[:6])]
    recipe = {"prepare": {"channels": ["1", "2", "4"]}, "metric": {"type": "emd", "ground_p": 1}}
    old = cytodist.build_reference(
        members[:4], "old", summary={"type": "kmeans", "bins": 9, "center": "mean"}, **recipe
    )
    old = cytodist.extend_reference(old, members[4:])
    new = cytodist.rebuild_reference(old, arrays[::-1], subject="donor")
    right = cytodist.build_reference(members, summary={"type": "kmeans", "bins": 9}, subject="donor", **recipe)
    assert (new.name, new.frozen, new.members) == ("old", right.frozen, right.members)
    assert (new.nearest == right.nearest).all() and old.frozen.summary.center == "mean"
    with pytest.raises(PreparationError, match="linear flow cytometry values"):
        cytodist.neighbors([np.arcsinh(arrays[6] / 150)], new)
    with pytest.raises(InputError, match="No sample holds the data of 'm0'"):
        cytodist.rebuild_reference(old, arrays[1:])
    assert "no_drift" not in codes(cytodist.neighbors(arrays[6:], new))


@pytest.mark.parametrize(
    "field", [{"summary": {"type": "sum_of_squares"}}, {"prepare": {}}, {"metric": {"type": "emd"}}]
)
def test_a_reference_refuses_a_recipe_even_at_its_default(field):
    arrays = list(cohort(0, 2, 50, 2))
    with pytest.raises(InputError, match="A reference fixes prepare, summary and metric"):
        cytodist.distances(arrays, reference=cytodist.build_reference(arrays), **field)
