"""Normalisation removes planted gains, and keeps planted biology."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytodist
from cytodist.errors import InputError, PreparationError
from tests.samples import AS_IS, codes
from tests.tubes import tables_of, with_gains

CENTRES = np.array([[0, 0, 0, 2], [3.5, 0, 0, 2], [3.5, 3.5, 0, 2], [0, 0, 3.5, 2]])
EVEN, SKEWED = [0.25, 0.25, 0.25, 0.25], [0.05, 0.6, 0.1, 0.25]
GAINS = {"A": [1, 1, 1, 1], "B": [1.8, 0.6, 1.4, 2.2], "C": [0.5, 1.5, 0.7, 0.8]}
BY_CONTROLS = {"controls": {"role": "anchor"}}


def made(rng, batch, shares=EVEN, state=0.0, **metadata):
    """Return a tube, whose last channel is raised by `state`, and its events without the batch's gains."""
    true = CENTRES[rng.choice(4, 3000, p=shares)] + rng.normal([0, 0, 0, state], 0.45, (3000, 4))
    return cytodist.from_array(with_gains(true, GAINS[batch]), metadata={"batch": batch} | metadata), true


def normalised(study, **normalize):
    return cytodist.preprocess([tube for tube, _ in study], prepare=AS_IS | {"normalize": {"by": "batch"} | normalize})


def error_of(study, *results):
    """Return how far the tubes' means are from the true ones, apart from a shift that all have in common."""
    tables = [table for result in results for table in tables_of(result)]
    return np.ptp([(table - true).mean(axis=0) for table, (_, true) in zip(tables, study, strict=True)], axis=0).max()


def test_gains_are_removed_and_the_effect_is_reported(rng):
    study = [made(rng, batch) for batch in "AAABBBCCC"]
    result = normalised(study)
    effect = result.normalization
    assert error_of(study, result) < 0.06 and effect["batches"] == ["A", "B", "C"] and not result.warnings
    assert effect["before"] > 0.9 and effect["after"] < 0.4
    assert max(effect["channels"], key=lambda own: own["shift"])["name"] == "4"


def test_a_change_in_composition_is_not_flattened(rng):
    study = [made(rng, batch, EVEN if batch == "A" else SKEWED) for batch in "AAABBB"]
    assert error_of(study, normalised(study)) < 0.08


def test_a_population_that_only_one_batch_has_stays_in_its_place(rng):
    study = [made(rng, batch, EVEN if batch == "A" else [0.5, 0.25, 0.25, 0]) for batch in "AAABBB"]
    *_, last = tables = tables_of(normalised(study))
    assert np.mean(tables[0][:, 2] > 2) == pytest.approx(0.25, abs=0.03) and last[:, 2].max() < 2.5


def test_a_large_shift_is_found(rng):
    tubes = [cytodist.from_array(rng.normal(3 * k, 0.4, (2000, 2)), metadata={"batch": k}) for k in (0, 0, 1, 1)]
    tables = tables_of(normalised([(tube, None) for tube in tubes]))
    assert np.ptp([table.mean(axis=0) for table in tables], axis=0).max() < 0.05


@pytest.mark.parametrize("keep", ["group", None])
def test_uneven_groups_survive_whether_or_not_they_are_named(rng, keep):
    study = [
        made(rng, batch, state=state, group=state)
        for batch, state in zip("AAAAABBBBB", [0, 0, 0, 0, 1, 0, 1, 1, 1, 1], strict=True)
    ]
    assert error_of(study, normalised(study, keep=keep)) < 0.08


def test_batches_that_are_linked_through_a_third(rng):
    study = [
        made(rng, batch, state=state, group=state) for batch, state in zip("AABBCC", [0, 0, 0, 1, 1, 1], strict=True)
    ]
    assert error_of(study, normalised(study, keep="group")) < 0.15


def controlled(rng, batch, state):
    return [made(rng, batch, role="anchor"), made(rng, batch, SKEWED, state, group=state)]


def test_controls_align_batches_that_share_no_group(rng):
    study = controlled(rng, "A", 0) + controlled(rng, "B", 1)
    result = normalised(study, keep="group", **BY_CONTROLS)
    assert error_of(study, result) < 0.08 and not result.warnings


@pytest.mark.parametrize("normalize", [BY_CONTROLS, {}, {"keep": "group"}], ids=str)
def test_a_reference_aligns_a_later_batch_to_its_frozen_target(rng, tmp_path, normalize):
    study = [made(rng, batch, role="anchor", group="x") for batch in "AAABBBCCC"]
    tubes, prepare = [tube for tube, _ in study], AS_IS | {"normalize": {"by": "batch"} | normalize}
    cytodist.build_reference(tubes[:5], prepare=prepare).save(tmp_path / "library")
    library = cytodist.Library.load(tmp_path / "library")
    known, later = (cytodist.preprocess(own, reference=library) for own in (tubes[:6], tubes[6:]))
    assert error_of(study, known, later) < 0.08 and "target" not in later.frozen["prepare"]["normalize"]
    assert cytodist.neighbors(tubes[:1], library, k=1).queries[0]["neighbors"][0]["distance"] == 0
    assert not any(query["unlike_any"] for query in cytodist.neighbors(tubes[6:], library).queries)
    rebuilt = cytodist.rebuild_reference(cytodist.extend_reference(library, tubes[6:]), tubes[:5] + tubes[6:])
    assert rebuilt.frozen.prepare.normalize.curves.keys() == {"A", "B", "C"}


def test_a_later_batch_needs_its_control_but_no_group(rng):
    members, (query, _) = [tube for tube, _ in controlled(rng, "A", 0)], made(rng, "B")
    library = cytodist.build_reference(members, prepare=AS_IS | {"normalize": {"by": "batch"} | BY_CONTROLS})
    with pytest.raises(PreparationError, match="'B' have no control"):
        cytodist.neighbors([query], library)
    members = [made(rng, "A", group=group)[0] for group in "xy"]
    library = cytodist.build_reference(members, prepare=AS_IS | {"normalize": {"by": "batch", "keep": "group"}})
    assert {"small_batches", "no_group"} <= codes(cytodist.neighbors([query], library))
    with pytest.raises(PreparationError, match="'B' share no value of 'group'"):
        cytodist.neighbors([made(rng, "B", group="z")[0]], library)


def test_the_resolved_spec_replays_on_any_of_the_samples(rng):
    tubes = [tube for tube, _ in controlled(rng, "A", 0) + controlled(rng, "B", 1)]
    first = cytodist.distances(tubes, prepare=AS_IS | {"normalize": {"by": "batch"} | BY_CONTROLS})
    assert (cytodist.distances(tubes, prepare=first.spec["prepare"]).matrix == first.matrix).all()
    assert cytodist.explain(*tubes[1::2], job=first, permutations=0).distance == pytest.approx(first.matrix[1, 3])
    shuffled = [cytodist.from_array(rng.permutation(t.events.values), metadata=t.metadata) for t in tubes[::-1]]
    again = cytodist.distances(shuffled, prepare=AS_IS | {"normalize": {"by": "batch"} | BY_CONTROLS})
    assert again.matrix[::-1, ::-1] == pytest.approx(first.matrix, rel=1e-6)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(25, 400), st.sampled_from([1e-6, 1, 1e6]))
def test_every_curve_rises_and_is_never_steep(seed, count, unit):
    """The controls are unlike each other and narrow, and the other tubes reach far beyond them."""
    rng = np.random.default_rng(seed)
    controls = [rng.gamma(rng.uniform(0.2, 5, 3), 1, (count, 3)).round(rng.integers(3)) * [1, 1, k] for k in range(2)]
    probe = np.linspace([-100] * 3, [100] * 3, 2001)
    study = [
        (cytodist.from_array(unit * (events + 2), ["CD3", "CD4", "CD8"], metadata={"batch": k, "role": role}), None)
        for k in range(2)
        for events, role in ((controls[k], "anchor"), (probe, "probe"))
    ]
    for table in tables_of(normalised(study, **BY_CONTROLS))[1::2]:
        slopes = np.diff(table, axis=0) / (0.1 * unit)
        assert slopes.min() > 0.33 and slopes.max() < 3.03 and slopes[[0, -1]] == pytest.approx(1)


@pytest.mark.parametrize("transform", [{"type": "arcsinh", "cofactor": 150}, {"type": "logicle"}], ids=str)
def test_one_threshold_serves_all_normalised_batches(rng, transform):
    names, study = ["CD3", "CD4", "CD8"], [made(rng, batch)[0] for batch in "AABB"]
    tubes = [
        cytodist.from_array(150 * np.sinh(own.events.values[:, :3]), names, metadata=own.metadata) for own in study
    ]
    prepare = {"thresholds": dict.fromkeys(names, 1500), "transform": transform}
    plain, aligned = (
        np.ptp(
            [own.mean(axis=0) for own in tables_of(cytodist.preprocess(tubes, prepare=prepare | more))], axis=0
        ).max()
        for more in ({}, {"normalize": {"by": "batch"}})
    )
    assert aligned < 0.04 < 0.06 < plain


@pytest.mark.parametrize(
    ("normalize", "error", "words"),
    [
        ({"keep": "group"}, PreparationError, "The batches 'C' share no value of 'group'"),
        ({"keep": "batch"}, PreparationError, "The batches 'A', 'B', 'C' share no value"),
        (BY_CONTROLS, PreparationError, "The batches 'B', 'C' have no control"),
        ({"by": "day"}, InputError, "'day' is missing"),
        ({"curves": {"A": {"1": {"start": 0, "end": 1, "values": [0, 1]}}}}, PreparationError, "none for '2'"),
        ({"curves": {"A": {"1": {"start": 0, "end": 1, "values": [1, 0]}}}}, InputError, "must not fall"),
    ],
)
def test_designs_that_cannot_work_are_refused_by_name(rng, normalize, error, words):
    study = [made(rng, "A", group="x", role="anchor"), made(rng, "B", group="x"), made(rng, "C", group="y")]
    with pytest.raises(error, match=words):
        normalised(study, **normalize)


def test_a_batch_of_one_tube_is_aligned_with_a_warning(rng):
    result = normalised(study := [made(rng, batch) for batch in "AAAB"])
    assert error_of(study, result) < 0.08 and result.warnings[0]["message"].endswith(": B.")


def test_a_nearly_empty_control_is_refused(rng):
    empty = cytodist.from_array(np.eye(4) * 3, metadata={"batch": "B", "role": "anchor"})
    with pytest.raises(PreparationError, match="controls of the batches 'B' have fewer than 25 events"):
        normalised([*controlled(rng, "A", 0), (empty, None)], **BY_CONTROLS)


def test_one_batch_is_left_as_it_is(rng):
    result = normalised(study := [made(rng, "B") for _ in range(2)])
    assert tables_of(result)[0] == pytest.approx(study[0][0].events.values) and result.normalization["after"] is None
