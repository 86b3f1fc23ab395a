import numpy as np
import pytest

import cytodist
from cytodist import from_array
from cytodist.errors import InputError, PreparationError
from tests.samples import AS_IS, cohort, floats, means, raw_fcs, read_bytes

TABLE = "FSC-A,CD3,CD4,type,cluster\n1,10,0,T,1\n2,20,5,T,2\n3,30,0,B,2\n4,40,9,NK,3\n"
LOW = {"type": "range", "channel": "FSC-A", "max": 3}
T_CELLS = {"type": "label", "column": "Type", "values": ["T", "NK"]}
GATING_ML = """<gating:Gating-ML xmlns:gating="http://www.isac-net.org/std/Gating-ML/v2.0/gating"
 xmlns:data-type="http://www.isac-net.org/std/Gating-ML/v2.0/datatypes">
<gating:RectangleGate gating:id="Bright"><gating:dimension gating:compensation-ref="{}" gating:min="{}">
<data-type:fcs-dimension data-type:name="{}"/></gating:dimension></gating:RectangleGate></gating:Gating-ML>"""


@pytest.mark.parametrize(
    ("gate", "kept"),
    [
        (LOW, [10, 20]),
        ({"type": "polygon", "channels": ["CD3", "CD4"], "vertices": [[5, -1], [35, -1], [20, 8]]}, [10, 20, 30]),
        (T_CELLS, [10, 20, 40]),
        ({"type": "label", "column": "cluster", "values": [2]}, [20, 30]),
        ({"type": "and", "gates": [T_CELLS, {"type": "not", "gate": LOW}]}, [40]),
        ({"type": "or", "gates": [LOW, {"type": "range", "channel": "CD4", "min": 9}]}, [10, 20, 40]),
    ],
)
def test_gates_keep_the_right_events(tmp_path, gate, kept):
    samples = read_bytes(tmp_path, TABLE)
    assert cytodist.diversity(samples, prepare={"gate": gate}).events == [len(kept)]
    assert means(samples, gate=gate)[0, 0] == pytest.approx(np.mean(kept))


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        (LOW | {"max": 0}, "no events left after the gate"),
        (LOW | {"channel": "CD9"}, "no channel 'CD9'"),
        (T_CELLS | {"values": ["t"]}, "No event has 't'"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(tmp_path, gate, cause):
    with pytest.raises(PreparationError, match=cause):
        cytodist.diversity(read_bytes(tmp_path, TABLE), prepare={"gate": gate})


@pytest.mark.parametrize(("compensation", "count"), [("uncompensated", 2), ("FCS", 1)])
def test_a_gating_ml_population_uses_its_own_compensation(tmp_path, compensation, count):
    samples = read_bytes(tmp_path, raw_fcs(floats([[100, 60], [0, 60], [0, 1]]), "AB", 3, {"SPILL": "2,A,B,1,0.1,0,1"}))
    (tmp_path / "gates.xml").write_text(GATING_ML.format(compensation, 55, "B"))
    gate = {"type": "population", "file": str(tmp_path / "gates.xml"), "population": "Bright"}
    assert cytodist.diversity(samples, prepare={"gate": gate}).events == [count]
    with pytest.raises(InputError, match=r"no population 'Dim'\. Choose from 'Bright'"):
        cytodist.diversity(samples, prepare={"gate": gate | {"population": "Dim"}})


def test_thresholds_by_channel_sample_or_batch():
    samples = [
        from_array([[1, 1], [5, 5]], "AB", name=name, metadata={"run": run}) for name, run in (("x", 1), ("y", 2))
    ]

    def shares(thresholds):
        return means(samples, thresholds=thresholds).tolist()

    assert shares({"A": 1, "B": 5}) == [[0.5, 0], [0.5, 0]]
    assert shares({"by": "run", "values": {"2": {"A": 0}}, "default": {"A": 9, "B": 2}}) == [[0, 0.5], [1, 0.5]]
    assert shares({"by": "sample", "values": {"y": {"A": 0}}, "default": {"A": 9, "B": 2}}) == [[0, 0.5], [1, 0.5]]
    with pytest.raises(PreparationError, match="no threshold for 'B'"):
        shares({"A": 1})


def test_a_valley_is_found_and_reported_and_a_channel_without_one_is_named(rng):
    values = np.column_stack([rng.normal(np.arange(5000) % 10 == 0, 0.12), rng.normal(size=5000)])
    sample = from_array(values, ["two modes", "one mode"], name="tube")
    result = cytodist.diversity([sample], prepare={"thresholds": "auto", "channels": ["two modes"]})
    assert result.spec["prepare"]["thresholds"]["values"]["tube"]["two modes"] == pytest.approx(0.55, abs=0.12)
    with pytest.raises(PreparationError, match=r"no density valley .* for one mode \(in 'tube'\)\."):
        cytodist.diversity([sample], prepare={"thresholds": "auto"})


def test_a_control_takes_its_batchs_valley(rng):
    stained, control = rng.normal(np.arange(2000) % 2, 0.1), rng.normal(0, 0.1, 2000)
    samples = [from_array(values, metadata={"run": "A"}) for values in (stained, control)]
    assert means(samples, thresholds={"by": "run", "default": "auto"}).ravel() == pytest.approx([0.5, 0], abs=0.005)


def test_thresholds_undo_a_shift_in_one_batchs_staining():
    arrays = enumerate(cohort(3, 16, 3000, 4))
    samples = [from_array(values + 0.8 * (k % 2), metadata={"batch": k % 2}) for k, values in arrays]
    raw, boolean = (
        cytodist.analyse(cytodist.distances(samples, **request), samples, batch="batch").assay_variation
        for request in ({"prepare": AS_IS}, {"prepare": {"thresholds": "auto"}, "summary": {"type": "boolean"}})
    )
    assert raw["score"] < -100 and raw["p_value"] < 0.01
    assert boolean["score"] > -20 and boolean["p_value"] > 0.05


def three_peaks(rng, shares, name, run):
    return from_array(rng.normal(rng.choice([0, 3, 6], 4000, p=shares), 0.4), name=name, metadata={"run": run})


@pytest.mark.parametrize("thresholds", ["auto", {"by": "run", "default": "auto"}], ids=str)
def test_automatic_thresholds_lie_between_the_same_two_peaks_in_every_sample(rng, thresholds):
    low, high = three_peaks(rng, [0.45, 0.45, 0.1], "low", "A"), three_peaks(rng, [0.15, 0.45, 0.4], "high", "B")
    found = cytodist.distances([low, high], prepare={"thresholds": thresholds}).spec["prepare"]["thresholds"]["values"]
    assert [levels["1"] for levels in found.values()] == pytest.approx([1.5, 1.5], abs=0.4)
    library = cytodist.build_reference(
        [low, three_peaks(rng, [0.5, 0.4, 0.1], "too", "A")], prepare={"thresholds": thresholds}
    )
    [levels] = cytodist.neighbors([high], library).frozen["prepare"]["thresholds"]["values"].values()
    assert levels["1"] == pytest.approx(1.5, abs=0.4)


def test_valleys_that_do_not_correspond_are_refused(rng):
    samples = [three_peaks(rng, [0.3, 0.7, 0], "low", "A"), three_peaks(rng, [0, 0.8, 0.2], "high", "B")]
    with pytest.raises(PreparationError, match=r"in 'high', at least not the one that others have near 1\."):
        cytodist.distances(samples, prepare={"thresholds": {"by": "run", "default": "auto"}})


def test_a_threshold_is_not_put_inside_the_negative_events(rng):
    events = np.concatenate([rng.normal(0, 900, 9000), rng.lognormal(10, 0.5, 1000)])
    found = cytodist.diversity(
        [events], prepare={"thresholds": "auto", "transform": {"type": "arcsinh", "cofactor": 150}}
    )
    assert 2000 < found.spec["prepare"]["thresholds"]["values"]["1"]["1"] < 12_000
