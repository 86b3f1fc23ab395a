"""Clean-up removes what it should from simulated raw tubes, and leaves all else alone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cytodist
from cytodist.errors import InputError, PreparationError
from tests.samples import as_csv, codes, read_bytes
from tests.tubes import BLOOD, CHANNELS, PBMC, kept_masks, raw_events, tube

DIRT = {"debris": 0.25, "doublets": 0.05, "dead": 0.15}
MEANS = {"type": "first_moment"}
MASS = [
    "Event_length",
    "Ce140Di",
    "Nd142Di :: CD19",
    "Er170Di :: CD3",
    "Lu175Di :: CD8",
    "Ir191Di :: DNA1",
    "Pt195Di :: Live",
]


def kept(samples, **prepare):
    return kept_masks(samples, cytodist.preprocess(samples, prepare=prepare))


def dirty_tubes(rng, count=3, **dirt):
    return [tube(raw_events(rng, **(dirt or DIRT))[0], f"tube {k}") for k in range(count)]


def scaled(events, gain):
    return events * np.r_[[gain] * 7, 1]


def skipped(result):
    return {own["step"]: own["reason"] for own in result.cleaning["skipped"]}


@pytest.mark.parametrize("cells", [PBMC, BLOOD], ids=["PBMC", "blood"])
@pytest.mark.parametrize("debris", [0.05, 0.3, 0.7])
def test_each_kind_of_dirt_is_removed_and_counted(rng, cells, debris):
    events, truth = raw_events(rng, cells, 20_000, debris=debris, doublets=0.04, dead=0.08)
    result = cytodist.preprocess([sample := tube(events)])
    [is_kept], [removed] = kept_masks([sample], result), result.removed
    assert is_kept[truth == "cell"].mean() > 0.97 and result.events[0] + sum(removed.values()) == 20_000
    for step, least in (("debris", 0.85), ("doublets", 0.6), ("viability", 0.99)):
        assert 1 - is_kept[truth == step].mean() > least
        assert removed[step] == pytest.approx(np.count_nonzero(truth == step), rel=0.4)
    assert (
        result.markers == ["CD3", "CD14", "CD15"]
        and {"name": "BV510-A", "kind": "viability"} in result.channels_left_out
    )


@pytest.mark.parametrize(
    "cells",
    [
        PBMC,
        BLOOD,
        {"lymphocytes": 0.1, "tumour cells": 0.9},
        {"lymphocytes": 0.9, "tumour cells": 0.1},
        {"lymphocytes": 0.98, "monocytes": 0.02},
        {"bacteria": 1},
        {"beads": 1},
        {"bacteria": 0.7, "beads": 0.3},
    ],
    ids=lambda cells: str(list(cells.items())),
)
@pytest.mark.parametrize("channels", [slice(None), [0, 1, 2, 6, 7]], ids=["stained", "unstained"])
def test_a_clean_tube_is_left_alone(rng, cells, channels):
    sample = tube(raw_events(rng, cells)[0][:, channels], channels=np.array(CHANNELS)[channels].tolist())
    result = cytodist.preprocess([sample])
    assert result.events[0] > 9950 and {"time", "debris", "beads"} <= skipped(result).keys()


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.floats(0.02, 0.8), st.floats(0.05, 0.9), st.sampled_from([2000, 20_000]))
def test_lymphocytes_survive_in_any_mix_with_debris_and_larger_cells(seed, debris, small, count):
    cells = {"lymphocytes": small, "granulocytes": 1 - small}
    events, truth = raw_events(np.random.default_rng(seed), cells, count, debris=debris)
    assert kept([tube(events)])[0][(truth == "cell") & (events[:, 3] > 1000)].mean() > 0.9


def test_small_stained_particles_are_not_debris(rng):
    events, truth = raw_events(rng, debris=0.3)
    events[truth == "debris", 5] += 5000
    assert kept([tube(events)])[0].mean() > 0.99


def test_large_cells_with_more_background_are_not_dead(rng):
    events = raw_events(rng, BLOOD)[0]
    events[events[:, 5] > 1000, 6] += rng.lognormal(7.2, 0.3, np.count_nonzero(events[:, 5] > 1000))
    assert kept([tube(events)])[0].mean() > 0.99


def test_tubes_share_their_boundaries_and_odd_ones_keep_their_population(rng):
    odd = [tube(raw_events(rng, {kind: 1}, count)[0], kind) for kind, count in (("bacteria", 5000), ("debris", 40))]
    nearly_clean = tube(raw_events(rng, count=400, debris=0.05)[0], "few")
    result = cytodist.preprocess([*dirty_tubes(rng), nearly_clean, *odd])
    [debris] = (own for own in result.cleaning["boundaries"] if own["step"] == "debris")
    assert debris["samples"] == ["tube 0", "tube 1", "tube 2", "few"]
    assert debris["boundary"] == result.spec["prepare"]["clean"]["debris"] and result.events[-2:] == [5000, 40]
    assert "bacteria (debris" in str(result.warnings)


@pytest.mark.parametrize("gain", [0.4, 2.5])
def test_tubes_at_another_gain_get_their_own_boundaries(rng, gain):
    events, truths = zip(*(raw_events(rng, **DIRT) for _ in range(5)), strict=True)
    tubes = [tube(scaled(own, gain if k > 2 else 1), str(k)) for k, own in enumerate(events)]
    result = cytodist.preprocess(tubes)
    usual, other = result.spec["prepare"]["clean"]["debris"]
    assert other["min"] / usual["min"] == pytest.approx(gain, rel=0.2) and "cleaned_differently" in codes(result)
    by_reference = cytodist.preprocess(tubes[3:], reference=cytodist.build_reference(tubes[:3]))
    for is_kept, truth in zip(
        kept_masks(tubes, result) + kept_masks(tubes[3:], by_reference), truths + truths[3:], strict=True
    ):
        assert is_kept[truth == "cell"].mean() > 0.97 and is_kept[truth != "cell"].mean() < 0.12


def test_a_tube_that_loses_far_more_is_named(rng):
    tubes = dirty_tubes(rng, 5, dead=0.1)
    assert "many_removed" not in codes(cytodist.preprocess(tubes))
    [warning] = cytodist.preprocess([*tubes, tube(raw_events(rng, dead=0.7)[0], "thawed")]).warnings
    assert (
        warning["code"] == "many_removed"
        and "thawed (71% against a usual 10%, with more dead cells)" in warning["message"]
    )


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(0, 18_000), st.integers(300, 2000), st.sampled_from([0.3, 0.5, 2]))
def test_a_disturbed_stretch_is_removed_wherever_it_lies(seed, start, length, factor):
    events = raw_events(np.random.default_rng(seed), BLOOD, 20_000)[0]
    events[start : start + length, :7] *= factor
    [is_kept] = kept([tube(events)], clean={"debris": False, "doublets": False})
    assert is_kept[start : start + length].sum() < 100 and np.count_nonzero(~is_kept) < length + 400


def test_stretches_are_reported_and_a_run_with_no_steady_part_is_kept(rng):
    events = raw_events(rng, count=20_000)[0]
    clogged, drifting = events.copy(), events * np.linspace([1] * 8, [3] * 7 + [1], 20_000)
    clogged[2000:3000, 3:7] *= 0.3
    clogged[15_000:15_500, :3] *= 0.5
    result = cytodist.preprocess([tube(clogged, "clogged"), tube(drifting, "drifting")])
    ends = [end for own in result.cleaning["stretches"] for end in (own["start"], own["end"])]
    assert ends == pytest.approx(events[[2000, 3000, 15_000, 15_500], 7], abs=60)
    assert "time" not in result.removed[1] and "unsteady_run" in codes(result)


def test_margin_events_go_unless_they_are_a_population(rng):
    events = raw_events(rng)[0]
    events[::100, 0], events[1::200, 2], events[2::500, 3], events[3::5, 4] = 262_143, 0, 40_000, 262_143
    events[4::500, 5] = 262_143  # Rare, bright cells.
    result = cytodist.preprocess([tube(events)])
    assert result.removed[0]["margins"] == 170 and "saturated_channels" in codes(result)
    assert result.spec["prepare"]["clean"]["margins"] == {
        "min": {"SSC-A": 0},
        "max": {"FSC-A": 262_143, "FITC-A": 40_000},
    }


def test_with_a_gate_only_time_and_margins_are_cleaned_unless_asked(rng):
    tubes, gate = dirty_tubes(rng, 1), {"type": "range", "channel": "SSC-A", "min": 5000}
    result = cytodist.preprocess(tubes, prepare={"gate": gate})
    assert result.removed[0].keys() == {"gate"} and "own gate" in skipped(result)["debris"]
    asked = cytodist.preprocess(tubes, prepare={"gate": gate, "clean": {"doublets": True, "viability": "BV510-A"}})
    assert asked.removed[0].keys() == {"gate", "doublets", "viability"}


@pytest.mark.parametrize("off", [False, "none"])
def test_a_step_can_be_switched_off(rng, off):
    result = cytodist.preprocess(dirty_tubes(rng, 1), prepare={"clean": {"viability": off, "doublets": off}})
    assert result.removed[0].keys() == {"debris"} and "Live/Dead" in result.markers


@pytest.mark.parametrize(
    ("heading", "prepare", "is_dye"),
    [
        ("BV510-A :: Zombie Aqua", {}, True),
        ("BV510-A :: CD19/L-D", {}, True),
        ("LIVE DEAD Blue-A", {}, True),
        ("PerCP-A :: 7-AAD", {}, True),
        ("7-AAD-A :: CD69", {}, False),
        *((f"BV510-A :: {label}", {}, True) for label in ("GhostRed780", "SytoxBlue", "LD BV510", "PI", "FixViab")),
        *(
            (f"BV510-A :: {label}", {}, False)
            for label in ("PD-L1", "CD69 7-AAD", "CD4 PE/PI", "H-2 Ld", "PI-9", "DEAD-box DDX4", "Calcein viability")
        ),
        ("BV510-A :: stain", {}, False),
        ("BV510-A :: stain", {"clean": {"viability": "stain"}}, True),
        ("BV510-A", {"panel": {"table": "channel,marker,kind\nFITC-A,CD3,\nBV510-A,x1,viability"}}, True),
        ("BV510-A", {"panel": {"table": "channel,marker\nFITC-A,CD3\nBV510-A,DAPI"}}, True),
        ("BV510-A :: Live/Dead", {"channels": ["*-A"]}, True),
        ("BV510-A :: Live/Dead", {"channels": ["CD3", "BV510-A"]}, False),
        ("BV510-A :: Live/Dead", {"clean": "none"}, False),
    ],
)
def test_a_dye_is_named_in_the_file_the_panel_or_the_request(rng, heading, prepare, is_dye):
    sample = tube(raw_events(rng, count=3000, dead=0.2)[0], channels=[*CHANNELS[:6], heading, "Time"])
    result = cytodist.preprocess([sample], prepare=prepare)
    assert ("viability" in result.removed[0]) == is_dye == (heading.split(" ::")[0] not in result.channels)
    assert cytodist.preprocess([sample], prepare=result.spec["prepare"]).removed == result.removed


def test_a_dna_stain_and_an_apoptosis_assay_keep_their_dye(rng):
    events = raw_events(rng, dead=0.2)[0]
    apoptosis = tube(events, channels=[*CHANNELS[:5], "APC-A :: Annexin V", "PI-A :: PI", "Time"])
    events[:, 6] = rng.choice([50_000, 100_000], 10_000) * rng.lognormal(0, 0.05, 10_000)
    for sample in (apoptosis, tube(events, channels=[*CHANNELS[:6], "PI-A :: PI", "Time"])):
        result = cytodist.preprocess([sample])
        assert "PI" in result.markers and "viability" not in result.removed[0]


def test_spillover_into_the_dye_kills_no_cell(rng):
    events, truth = raw_events(rng, dead=0.1)
    events[:, 6] += 0.9 * events[:, 3]
    matrix = {"channels": ["FITC-A", "BV510-A"], "matrix": [[1, 0.9], [0, 1]]}
    assert (kept([tube(events)], compensation=matrix)[0] == (truth == "cell")).mean() > 0.999


def mass_events(rng, shares):
    kinds = rng.choice(["cell", "beads", "debris", "doublets", "viability"], 10_000, p=shares)
    length, dna = rng.normal(25, 4, 10_000).round(), rng.lognormal(7, 0.12, 10_000)
    signals = rng.poisson(0.5, (10_000, 4)) + (rng.random((10_000, 4)) < [0, 0.2, 0.6, 0.3]) * rng.lognormal(
        5, 0.6, (10_000, 4)
    )
    events = np.column_stack([length, signals, dna, rng.poisson(1, 10_000)])
    events[np.ix_(kinds == "beads", [1, 4])] = rng.lognormal(7.5, 0.12, (np.count_nonzero(kinds == "beads"), 2))
    events[kinds == "beads", 5] = 0
    events[kinds == "debris", 5] *= rng.uniform(0, 0.15, np.count_nonzero(kinds == "debris"))
    events[np.ix_(kinds == "doublets", [0, 5])] *= [1.6, 2.1]
    events[kinds == "viability", 6] += rng.lognormal(6, 0.5, np.count_nonzero(kinds == "viability"))
    return tube(events, channels=MASS), kinds


def test_mass_cytometry(rng):
    (dirty, kinds), (clean, _) = mass_events(rng, [0.7, 0.04, 0.1, 0.06, 0.1]), mass_events(rng, [1, 0, 0, 0, 0])
    beads, _ = mass_events(rng, [0.03, 0.97, 0, 0, 0])
    result = cytodist.preprocess([dirty, clean, beads])
    assert result.removed[0] == pytest.approx({k: np.sum(kinds == k) for k in set(kinds) - {"cell"}}, rel=0.06)
    assert result.events[1] > 9950 and result.events[2] > 9700


def test_the_resolved_spec_replays_and_can_be_edited(rng):
    tubes = dirty_tubes(rng)
    first = cytodist.distances(tubes)
    prepare = first.spec["prepare"]
    again = cytodist.distances(tubes, prepare=prepare)
    assert (again.matrix == first.matrix).all() and again.spec == first.spec
    assert cytodist.explain(*tubes[:2], job=first, permutations=0).distance == pytest.approx(first.matrix[0, 1])
    prepare["clean"] |= {"debris": prepare["clean"]["debris"] | {"min": 60_000}, "doublets": False, "viability": False}
    assert (kept(tubes, **prepare)[0] == (tubes[0].events.values[:, 0] >= 60_000)).all()


def test_a_reference_freezes_the_boundaries(rng, tmp_path):
    cytodist.build_reference(dirty_tubes(rng)).save(tmp_path / "library")
    library = cytodist.Library.load(tmp_path / "library")
    [query] = dirty_tubes(rng, 1, debris=0.5, dead=0.002)
    found = cytodist.neighbors([query], library)
    assert [own["boundary"] for own in found.cleaning["boundaries"]] == [
        library.frozen.prepare.clean.setting(step).as_json() for step in ("debris", "doublets", "viability")
    ]
    assert found.removed[0]["viability"] > 0
    without_height = tube(query.events.values[:, [0, 3, 4, 5]], channels=[CHANNELS[k] for k in (0, 3, 4, 5)])
    assert cytodist.neighbors([without_height], library).removed[0].keys() == {"debris"}


def test_a_reference_of_clean_tubes_still_cleans_a_dirty_query(rng):
    library = cytodist.build_reference(dirty_tubes(rng, debris=0))
    assert cytodist.neighbors(dirty_tubes(rng, 1), library).removed[0].keys() == {"debris", "doublets", "viability"}


@pytest.mark.parametrize("count", [100, 450, 600, 1500])
def test_small_tubes_are_cleaned_like_the_rest_unless_their_gain_differs(rng, count):
    events, truths = zip(*(raw_events(rng, count=count, debris=0.3) for _ in range(8)), strict=True)
    small = [tube(scaled(own, 0.4 if k < 2 else 1)) for k, own in enumerate(events)]
    for k, (is_kept, truth) in enumerate(zip(kept(small + dirty_tubes(rng)), truths, strict=False)):
        assert is_kept[truth == "cell"].mean() > 0.9 and (k < 2 or is_kept[truth == "debris"].mean() < 0.25)


@pytest.mark.parametrize("dirt", [{"dead": 0.985}, {"debris": 0.9}], ids=str)
def test_the_worst_tube_takes_the_boundary_of_the_others(rng, dirt):
    events, truth = raw_events(rng, count=20_000, **dirt)
    assert kept([tube(events), *dirty_tubes(rng)])[0][truth != "cell"].mean() < 0.1


def test_clean_up_that_removes_nothing_changes_no_number(rng):
    tubes, prepare = dirty_tubes(rng, debris=0), {"channels": ["CD3", "CD14"]}
    tubes[0] = tube(np.where(np.arange(8) == 1, np.nan, tubes[0].events.values))
    cleaned, raw = (
        cytodist.distances(tubes, prepare=prepare | {"clean": clean}, depth=500) for clean in ("auto", "none")
    )
    assert cleaned.removed == [{}] * 3 and (cleaned.matrix == raw.matrix).all() and raw.cleaning is None


def test_the_order_of_rows_and_samples_and_the_format_do_not_matter(rng, tmp_path):
    arrays = [raw_events(rng, **DIRT)[0].astype(np.float32) for _ in range(3)]
    arrays[0][:1000, :7] /= 2
    for events in arrays:
        events[:, 7] = events[:, 7].round(-1)
    tubes = list(map(tube, arrays))
    first = cytodist.distances(tubes, summary=MEANS)
    shuffled = cytodist.distances([tube(rng.permutation(events)) for events in arrays[::-1]], summary=MEANS)
    exported = cytodist.distances([read_bytes(tmp_path, as_csv(own))[0] for own in tubes], summary=MEANS)
    assert first.removed == shuffled.removed[::-1] == exported.removed and first.removed[0]["time"] > 950
    assert cytodist.analyse(first).removed == first.removed


@pytest.mark.parametrize(
    ("clean", "error", "words"),
    [
        ({"viability": "Zombie"}, PreparationError, "viability names 'Zombie', which no sample has"),
        ({"doublets": {"channel": "SSC-A", "over": "SSC-H", "max": 2}}, PreparationError, "which no sample has"),
        ({"debris": {"channel": "FSC-A", "min": 1e9}}, PreparationError, "no events left after removing debris"),
        ({"debris": {"channel": "FSC-A", "min": 2, "max": 1}}, InputError, "min is above its max"),
        ({"margins": {"max": {"FSC-X": 1}}}, PreparationError, "margins names 'FSC-X'"),
        ({"debris": {"min": 1}}, InputError, "debris.channel: Field required"),
        ({"dead": True}, InputError, "No such field"),
    ],
)
def test_mistakes(rng, clean, error, words):
    with pytest.raises(error, match=words):
        cytodist.preprocess(dirty_tubes(rng, 1), prepare={"clean": clean})


def test_real_tubes_are_cleaned_as_their_author_gated_them(public):
    folder = public / "data/cohorts/ot_activation_lsrii"
    tubes = [cytodist.read(folder / f"Activation_{k}.fcs")[0] for k in (25, 32)]
    prepare = {"panel": {"table": (folder / "markers.csv").read_text()}, "clean": {"viability": "Alexa Fluor 405-A"}}
    for sample, ours in zip(tubes, kept(tubes, **prepare), strict=True):
        theirs = np.unpackbits(np.load(public / f"data/raw/ot_kept/{sample.name}.keep.npy"), count=50_000)
        assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.92
    assert cytodist.explain(*tubes, prepare=prepare, permutations=0).markers[0]["marker"] == "CD69"


def test_real_gated_tubes_are_left_alone(public):
    folder, tubes = public / "data/cohorts/ot_activation_lsrii", []
    for k in (1, 25):
        [raw] = cytodist.read(folder / f"Activation_{k}.fcs")
        is_kept = np.unpackbits(np.load(public / f"data/raw/ot_kept/{raw.name}.keep.npy"), count=50_000) > 0
        tubes.append(tube(raw.events.values[is_kept], channels=[channel.name for channel in raw.header.channels]))
    panel = {"table": (folder / "markers.csv").read_text()}
    assert np.concatenate(kept(tubes, panel=panel, compensation=dict(raw.header.spillover))).mean() > 0.98
