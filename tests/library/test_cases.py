"""Small sets of files that each show one kind of instrument or export, with the default job's right result."""

from pathlib import Path

import numpy as np
import pytest

import cytodist
from cytodist.errors import PreparationError
from tests.samples import as_csv, codes, means, read_bytes

MADE = Path(__file__).parents[1] / "data/cases"
DYES = ["BV421-A", "PE-A", "APC-A"]
CASES = {  # The channels, the cofactor, the distance between the first two files, and a warning.
    "aurora_csv_comp_af": ([f"Comp-{dye}" for dye in DYES], 6000, 0.98, None),
    "autospectral_af_index": (DYES, 6000, None, None),
    "compensated_with_plain_names": (["FITC-A", "PE-A", "APC-A"], 150, None, "already_compensated"),
    "coulter_lmd_pair": (["FL1 INT LOG", "FL2 INT LOG"], 0.1, None, None),
    "cytof_dna_labelled_by_mass": (["(Nd142)Di", "(Er170)Di"], 5, None, None),
    "cytonorm_few_extrapolated": (["Nd142Di", "Nd144Di", "Er170Di"], None, None, "impossible_events"),
    "dim_linear_channel": (["GRN-B-HLin", "RED-B-HLin"], 2, None, None),
    "facsdiscover_unmixed": ([*DYES, "PerCP-e710*-A"], 6000, 1.77, None),
    "guava_lin_and_log_untransformed": (["GRN-B-HLin", "RED-B-HLin"], 1, None, None),
    "id7000_autofluorescence": (["BV421-A", "FITC-A", "PE-A"], 6000, 0.98, None),
    "log_amplified_stored_as_floats": (["CD3", "CD4", "CD8"], 1, None, None),
    "marker_with_dye_suffix": (["FITC-A", "APC-A"], 150, None, None),
    "narrow_range_many_positives": (["V1-A", "B1-A", "R1-A"], 1, 1.78, None),
    "omiq_csv": (DYES, 150, 0.44, None),
    "ze5_tmsw": (["FITC-A", "PE-A"], 500_000, None, None),
    "real_aurora_unmixed": (31, 6000, None, None),
    "real_canto_itn": (["CD8", "CD69", "CD4", "CD3", "HLADr"], 1, 1.69, None),
    "real_fortessa_compensated": (13, 150, None, "already_compensated"),
    "real_gallios": (["FL3 INT LIN"], None, None, None),
    "real_macsquant_vyb": (["FL2-A", "FL3-A", "FL7-A"], 0.5, None, None),
}
POOLED = {"type": "sum_of_squares", "center": "mean"}
TELLING = {"already_compensated", "impossible_events"}


def read_case(request, name):
    folder = (request.getfixturevalue("public") / "cases" if name.startswith("real_") else MADE) / name
    return [cytodist.read(path) for path in sorted(folder.iterdir()) if path.suffix != ".txt"]


@pytest.mark.parametrize("name", CASES)
def test_the_defaults(request, tmp_path, name):
    channels, cofactor, distance, warning = CASES[name]
    samples = [sample for [sample] in read_case(request, name)]
    result = cytodist.distances(samples, summary=POOLED)
    assert channels in (result.channels, len(result.channels))
    assert result.spec["prepare"]["transform"] == ({"type": "arcsinh", "cofactor": cofactor} if cofactor else "none")
    assert codes(result) & TELLING == ({warning} if warning else set())
    assert distance is None or result.matrix[0, 1] == pytest.approx(distance, abs=0.02)
    tables = [read_bytes(tmp_path, as_csv(sample))[0] for sample in samples]
    assert cytodist.distances(tables, summary=POOLED).matrix == pytest.approx(result.matrix, rel=1e-5)


@pytest.mark.parametrize("name", ["compensated_with_plain_names", "real_fortessa_compensated"])
def test_a_compensated_file_keeps_its_values(request, name):
    samples = [sample for [sample] in read_case(request, name)]
    assert (means(samples) == means(samples, compensation="none")).all()


@pytest.mark.parametrize("name", ["raw_spectral_a5se", "raw_spectral_discover"])
def test_raw_detectors_alone_are_refused(request, name):
    with pytest.raises(PreparationError, match="raw detectors"):
        cytodist.distances([sample for [sample] in read_case(request, name)])


@pytest.mark.parametrize(
    ("name", "prepare", "transform", "distance"),
    [
        ("18bit", {}, {"cofactor": 150}, 0.84),
        ("logicle", {"transform": {"type": "logicle"}}, {"t": 262_144}, 0.106),
        ("narrow_range", {}, {"cofactor": 1}, 0.86),
    ],
)
def test_one_wild_event_changes_nothing_and_is_counted(request, name, prepare, transform, distance):
    [clean], [wild], [b], [c] = read_case(request, f"one_1e30_event_{name}")
    before, after = (cytodist.distances([a, b, c], prepare=prepare, summary=POOLED) for a in (clean, wild))
    assert after.spec["prepare"] == before.spec["prepare"]
    settings = after.spec["prepare"]["transform"]
    assert all(own.items() >= transform.items() for own in ([settings] if "type" in settings else settings.values()))
    assert np.array([before.matrix[1, 2], after.matrix[1, 2]]) == pytest.approx(distance, rel=0.04)
    assert codes(after) - codes(before) == {"impossible_events"} and "a_one_wild_event (1)" in str(after.warnings)
