import numpy as np
import pytest
from flowutils.transforms import logicle

import cytodist
from cytodist import from_array
from cytodist.errors import PreparationError
from cytodist.io.fcs_writer import fcs_bytes
from cytodist.io.kinds import Column, kinds_of
from cytodist.prepare.functions import transformed
from cytodist.specs.prepare import Arcsinh
from tests.samples import ALL_EVENTS, AS_IS, as_fcs, codes, cohort, floats, means, raw_fcs, read_bytes

SPILL = {"$SPILLOVER": "2,A,B,1,0.1,0,1"}


@pytest.fixture
def linear():
    return 150 * np.sinh(1.3 * next(cohort(0, 1, 2000, 3)))


def fcs(folder, values, channels, name="tube", **keywords):
    channels = channels if isinstance(channels, dict) else dict.fromkeys(channels, "")
    return read_bytes(folder, fcs_bytes(values, channels, {f"${k}": v for k, v in keywords.items()}), name)[0]


def resolved(samples, **prepare):
    return cytodist.distances(samples, prepare=prepare, summary={"type": "first_moment"}).spec["prepare"]


@pytest.mark.parametrize(
    ("names", "markers"),
    [
        ("Time|FSC-A|FSC-H|SSC-B-A|VSSC1-A|PE-A|PE-H|PE-W|APC-A", "PE-A|APC-A"),
        ("FS Lin|SS Log|FL1 Log|FL1 Lin|FL2 Lin", "FL1 Log|FL2 Lin"),
        ("FSC-H|SSC-H|FL1-H|FL2-H|FL3-H|FL2-A|FL2-W", "FL1-H|FL2-H|FL3-H"),
        ("FS INT|FS TOF|FL1 INT|FL1 PEAK", "FL1 INT"),
        ("PE-A|Comp-PE-A|APC-A|FJComp-APC-A", "Comp-PE-A|FJComp-APC-A"),
        ("HLA-A|Granzyme B|IgA|CD110|Ki-67|AF647-A|AF-A|UMAP1", "HLA-A|Granzyme B|IgA|CD110|Ki-67|AF647-A"),
        ("Event_length|Ir191Di=DNA1|Pt195Di=195Pt_Cisplatin|Pd104Di=BC2|Ce140Di=EQ_Bead|Xe131Di|Center|Residual|"
         "Nd142Di=142Nd_CD19|Cd111Di=CD45", "Nd142Di|Cd111Di"),
        ("Ir191Di|Pt195Di|Nd142Di|Yb176Di", "Nd142Di|Yb176Di"),
    ],
)  # fmt: skip
def test_only_markers_are_markers(names, markers):
    columns = tuple(
        Column(name, marker or None, False) for name, _, marker in (n.partition("=") for n in names.split("|"))
    )
    assert [c.name for c, kind in zip(columns, kinds_of(columns), strict=True) if kind == "marker"] == markers.split(
        "|"
    )


def test_channels_match_by_name_and_never_by_position(linear):
    first, second = (
        from_array(linear, ["PE-A", "CD16/32", "APC-A"]),
        from_array(linear[:, ::-1], ["<apc-a>", "CD16.32", "Comp-PE-A"]),
    )
    result = cytodist.distances([first, second])
    assert (result.matrix[0, 1], result.channels) == (0, ["PE-A", "CD16/32", "APC-A"])


def test_a_missing_channel_is_refused_until_aliases_or_channels_settle_it(linear):
    samples = [from_array(linear, ["A", "B", "C"], name="old"), from_array(linear, ["A", "B", "D"], name="new")]
    with pytest.raises(PreparationError, match="'old' has no channel 'D'"):
        cytodist.distances(samples)
    assert cytodist.distances(samples, prepare={"aliases": {"D": "C"}}).channels == ["A", "B", "C"]
    assert cytodist.distances(samples, prepare={"channels": ["b"]}).channels_left_out[0] == {
        "name": "A",
        "kind": "marker",
    }


def test_a_detector_with_different_markers_is_refused_until_settled(linear):
    samples = [
        from_array(linear[:, :2], ["PE::CD4", "APC::CD8"]),
        from_array(linear[:, 1::-1], ["PE::CD8", "APC::CD4"]),
    ]
    with pytest.raises(PreparationError, match=r"PE is CD4 .* but CD8"):
        cytodist.distances(samples)
    assert cytodist.distances(samples, prepare={"channels": ["CD4", "CD8"]}).matrix[0, 1] == 0
    spelt = [from_array(linear[:, :1], ["PE::CD197"]), from_array(linear[:, :1], ["PE::CCR7"])]
    assert cytodist.distances(spelt, prepare={"aliases": {"CD197": "CCR7"}}).markers == ["CCR7"]


@pytest.mark.parametrize("keywords", [SPILL, {"SPILL": "2,A,B,1,0.1,0,1"}, {"$SPILL": "2,3,2,1,0.1,0,1"}])
def test_the_files_spillover_is_undone_by_name_or_number(tmp_path, keywords):
    samples = read_bytes(tmp_path, raw_fcs(floats([7, 60, 100]), "XBA", 1, keywords))
    assert means(samples, **AS_IS)[0] == pytest.approx([7, 50, 100])
    assert means(samples, channels=["B"], **AS_IS)[0] == pytest.approx([50])
    assert means(samples, compensation="none", **AS_IS)[0] == pytest.approx([7, 60, 100])


def test_nothing_is_compensated_twice(tmp_path, rng):
    marked = read_bytes(tmp_path, raw_fcs(floats([100, 50]), ["FJComp-A", "FJComp-B"], 1, SPILL))
    for compensation in ("auto", {"channels": ["A", "B"], "matrix": [[1, 0.1], [0, 1]]}):
        assert means(marked, compensation=compensation, **AS_IS)[0] == pytest.approx([100, 50])
    values = rng.normal(2, 1, (500, 2))
    assert means(read_bytes(tmp_path, raw_fcs(floats(values), "AB", 500, SPILL)))[0] == pytest.approx(
        values.mean(axis=0)
    )


def test_a_supplied_table_compensates():
    table = {"table": "A;B\n1;0,1\n0;1\n"}
    assert means([from_array([[60, 100]], ["B", "A"])], compensation=table, **AS_IS)[0] == pytest.approx([50, 100])


@pytest.mark.parametrize(
    ("matrix", "cause"), [("2,A,B,1,1,1,1", "singular"), ("2,A,B,1,0.1", "damaged"), ("2,Z,B,1,.1,0,1", "'Z'")]
)
def test_a_matrix_that_cannot_be_used_is_refused(tmp_path, matrix, cause):
    samples = read_bytes(tmp_path, raw_fcs(floats([9000, 9000]), "AB", 1, {"SPILL": matrix}))
    with pytest.raises(PreparationError, match=cause):
        cytodist.distances(samples)
    assert resolved(samples, compensation="none")["compensation"] == "none"


def test_cofactors_follow_the_instrument_and_a_table_follows_its_file(tmp_path, linear, rng):
    counts = np.maximum(linear / 30, 0) * [1, 1, 0.001]
    amplified = 10 ** np.clip(rng.normal(1, 1, (500, 3)), 0, 3.99)
    cases = [
        (linear, ["PE-A", "APC-A", "FITC-A"], "LSRII", 150),
        (linear, ["PE-A", "APC-A", "FITC-A"], "CytoFLEX S", 150),
        (counts, ["Nd142Di", "Yb176Di", "Er170Di"], "", 5),
        (counts, ["CD3", "CD4", "CD8"], "DVSSCIENCES-CYTOF", 5),
        (linear * 30, ["PE-A", "APC-A", "FITC-A"], "NovoCyte", 6000),
        (amplified, ["FL1-H", "FL2-H", "FL3-H"], "", 1),
    ]
    for values, names, instrument, cofactor in cases:
        for sample in (fcs(tmp_path, values, names, CYT=instrument), from_array(values, names)):
            assert resolved([sample])["transform"] == {"type": "arcsinh", "cofactor": cofactor}
    assert resolved([fcs(tmp_path, linear * 30, "ABC", CYT="Aurora")])["transform"]["cofactor"] == 6000
    assert resolved([from_array(counts, cases[2][1])], channels=["Er170Di"])["transform"]["cofactor"] == 5


def test_values_that_are_transformed_already_are_left_alone(rng):
    scaled = next(cohort(0, 1, 2000, 3))
    for values in (
        scaled,
        scaled * 10,
        scaled > 1,
        (scaled * 150 + 300).round().clip(0, 1023),
        scaled * 600 + 900,
        [[3, 4]],
    ):
        assert resolved([from_array(values)])["transform"] == "none"


def test_a_dim_tube_follows_its_job(linear, rng):
    assert resolved([from_array(linear), from_array(rng.normal(10, 25, (2000, 3)))])["transform"]["cofactor"] == 150


def test_mixed_or_doubtful_scales_are_refused_unless_the_spec_settles_them(linear):
    scaled = np.arcsinh(linear / 150)
    jobs = {
        "different scales": [from_array(linear), from_array(scaled)],
        "different kinds of instrument": [from_array(linear), from_array(np.maximum(linear / 30, 0))],
        "'3' are transformed already, but '1', '2' are linear": [
            from_array(np.column_stack([linear[:, :2], scaled[:, 2]]))
        ],
        "could be linear": [
            from_array(
                np.column_stack(
                    [scaled[:, :2] * 500 + 900, np.geomspace(1, 2, 2000) ** 11 * (np.arange(2000) % 9 == 0)]
                )
            )
        ],
    }
    for cause, samples in jobs.items():
        with pytest.raises(PreparationError, match=cause):
            cytodist.distances(samples)
        assert resolved(samples, **AS_IS)["transform"] == "none"


def test_raw_spectral_detectors_are_refused_unless_named(rng):
    samples = [from_array(rng.lognormal(8, 1, (100, 16)), [f"V{k}-A" for k in range(1, 17)])]
    with pytest.raises(PreparationError, match="raw detectors"):
        cytodist.distances(samples)
    assert resolved(samples, channels=["V3-A"])["channels"] == ["V3-A"]


def test_transforms_for_each_channel(linear):
    transform = {"1": {"type": "log"}, "2": {"type": "logicle", "w": 0.5}}
    right = [
        np.log10(linear[:, 0].clip(1)).mean(),
        logicle(linear, [1])[:, 1].mean(),
        np.arcsinh(linear[:, 2] / 150).mean(),
    ]
    assert means([from_array(linear)], transform=transform)[0] == pytest.approx(right)


def test_a_logicle_width_is_never_negative():
    assert resolved([from_array([-1, 5, 9000])], transform={"type": "logicle"})["transform"]["w"] == 0


@pytest.mark.parametrize("transform", ["auto", "none", {"type": "logicle", "w": 1}])
def test_non_finite_events_are_dropped_and_counted(linear, transform):
    spoilt = np.vstack([linear[:300], [np.nan, 1, 1], [1, np.inf, 1]])
    result = cytodist.distances([linear[:300], spoilt], prepare={"transform": transform}, summary=ALL_EVENTS)
    assert (result.matrix[0, 1], result.events) == (0, [300, 300])
    assert "2 (2)" in next(w["message"] for w in result.warnings if w["code"] == "non_finite_events")


def test_standardising_uses_the_whole_cohort():
    samples = [from_array([[0, 5], [2, 5]]), from_array([[4, 5], [6, 5]] * 9)]
    assert resolved(samples, standardize=True)["standardize"] == {
        "mean": {"1": pytest.approx(3), "2": pytest.approx(5)},
        "spread": {"1": pytest.approx(5**0.5), "2": 1},
    }


def test_warnings_for_a_core_manager(tmp_path, linear):
    good = fcs(tmp_path, linear, "ABC", "good", CYT="LSRII", P1V="500")
    odd = fcs(tmp_path, linear[:300].clip(max=9000), "ABC", "odd", CYT="Canto", P1V="650")
    assert codes(cytodist.distances([good])) == set()
    assert codes(cytodist.distances([good, odd, good])) >= {
        "few_events", "saturated_channels", "voltages_differ", "instruments_differ", "duplicate_samples"
    }  # fmt: skip


@pytest.mark.parametrize(
    "prepare", [{}, {"standardize": True}, {"thresholds": "auto"}, {"transform": {"type": "logicle"}}]
)
def test_the_resolved_spec_gives_the_same_numbers(tmp_path, prepare):
    spills = ["2,M0-A,M1-A,1,0.01,0,1", "2,M0-A,M1-A,1,0.02,0,1", "0"]
    arrays = zip(cohort(0, 3, 2000, 3), spills, strict=True)
    samples = [read_bytes(tmp_path, as_fcs(values, SPILL=spill), spill)[0] for values, spill in arrays]
    first = cytodist.distances(
        samples, prepare=prepare, summary={"type": "density", "count": 50}, metric={"type": "lp"}
    )
    assert "auto" not in str(first.spec)
    again = cytodist.distances(samples, **{name: value for name, value in first.spec.items() if name != "samples"})
    assert (again.matrix == first.matrix).all()


def test_arcsinh_agrees_with_numpy_at_every_scale(rng):
    values = np.concatenate(
        [[0.0], rng.normal(size=100_000), rng.normal(size=100_000) * 10 ** rng.uniform(-250, 250, 100_000)]
    )
    np.testing.assert_allclose(transformed(values, Arcsinh(cofactor=5)), np.arcsinh(values / 5), rtol=1e-15)
