"""Which columns are markers, and how a request names them."""

import numpy as np
import pytest

import cytodist
from cytodist import from_array
from cytodist.errors import PreparationError, ReadError
from cytodist.io.fcs_writer import fcs_bytes
from cytodist.text.names import marker_key
from tests.samples import AS_IS, codes, floats, means, raw_fcs, read_bytes


def signal(rng, columns, events=300):
    return rng.normal(0, 50, (events, columns)) + (rng.random((events, columns)) < 0.4) * rng.lognormal(
        9, 0.5, (events, columns)
    )


def tube(rng, headings, name="tube"):
    return from_array(signal(rng, len(headings)), headings, name=name)


def markers(sample):
    return [channel.name for channel in sample.header.channels if channel.kind == "marker"]


def spectrum(pattern, count):
    return [pattern.format(k + 1, 400 + 20 * k) for k in range(count)]


@pytest.mark.parametrize(
    ("kept", "others"),
    [
        (["Granzyme A", "Granzyme H", "HLA-A", "HLA-H", "CD3"], []),
        (["PE-A :: CD3", "APC-A :: CD4", "FITC-A :: CD8"], ["BV421-A :: EMPTY", "BV510-A"]),
        (["PE-A :: Viability", "APC-A", "FITC-A"], []),
        (["PC5-A", "PC7-A", "AF488-A", "AF700-A"], ["PC1", "AF-A", "AF1-A", "Autofluorescence_002-A", "AF Index"]),
        (["GRN-B-HLin", "YEL-G-HLin"], ["GRN-B-HLog", "YEL-G-HLog", "GRN-B-W", "FSC-HLin", "TIME"]),
        (["FL01-A"], ["FL01-H", "FL01-W", "TLSW", "TMSW", "Event Info"]),
        (["BV421-A :: CD3-A"], [*spectrum("UV{} ({})-A", 22), "ImgB1 (535)-A", "DropId", "Size (FSC)", "Anything"]),
        (["FITC-A"], [*spectrum("488CH{}-A", 32), "[AF color 2]-A"]),
        (["PE-A :: CD3", "APC-A :: CD4", "BV421-A :: CD8", "GFP-A", "DAPI-A :: DAPI"], []),
        (["PE-A :: CD3", "APC-A :: CD4", "BV421-A :: CD8", "CD45RA-A"], ["FITC-A :: FITC"]),
        (["Ly49-A", "Ly49-H", "gd T", "NK T", "PE-A"], ["PE-T", "AF Mono-A", "AreaSquareMicrons"]),
        (["CD3", "CD4"], ["tSNE_of_concat_1", "X_umap1", "umap_0", "DC1", "pseudotime"]),
        (["Nd142Di :: CD19"], ["Ir193Di :: 193Ir_Cell-ID", "Xe131Di :: 131Xe_Xe", "Ba138Di :: 138Ba_Barium"]),
        (["PE-A"], spectrum("V{1}-A", 18)),
        (["CD3", "CD4"], ["tsne_1", "Rphenograph_clusterIDs", "FlowSOM_metacluster_id", "opt-SNE_2", "isomap_1"]),
        (
            ["Nd142Di :: CD19"],
            ["Ir191Di :: 191", "Ce140Di :: 140", "Sm147Di :: EMPTY_1", "beadDist", "bc_separation_dist"],
        ),
    ],
)
def test_markers_are_told_by_their_names(rng, kept, others):
    assert markers(tube(rng, others + kept)) == [heading.split(" :: ")[0] for heading in kept]


def test_counters_flags_cluster_numbers_and_copies_are_told_by_their_values(rng):
    real = signal(rng, 3)
    columns = {
        "Perforin": real[:, 0],
        "FoxP3": real[:, 1],
        "CD8": real[:, 2].round(),
        "Tbet": real[:, 2] + real[:, 0],
        "n": rng.permutation(300) + 7,
        "source row": rng.choice(10**5, 300),
        "passed": rng.integers(2, size=300),
        "k20": rng.integers(20, size=300),
        "scaled": np.arcsinh(real[:, 0] / 150),
        "again": real[:, 1],
    }
    result = cytodist.distances([from_array(np.column_stack(list(columns.values())), list(columns))])
    assert result.channels == ["Perforin", "FoxP3", "CD8", "Tbet"]
    assert [left["kind"] for left in result.channels_left_out] == ["index", "label", "label", "label", "twin", "twin"]


@pytest.mark.parametrize("digits", [1, 3, 15])
def test_a_copy_is_found_in_any_order_of_rows(rng, digits):
    counts = rng.poisson((rng.random((3000, 3)) < 0.3) * rng.lognormal(4, 1, (3000, 3))) * rng.uniform(
        0.9, 1, (3000, 3)
    )
    values, names = np.c_[counts, np.arcsinh(counts / 5).round(digits)], ["Tbet", "Ki67", "FoxP3", "a", "b", "c"]
    assert all(markers(from_array(rng.permutation(values), names)) == names[:3] for _ in range(20))


def test_a_marker_that_is_zero_but_for_a_few_events_is_no_flag(rng):
    rare = np.r_[rng.uniform(5, 50, 4), np.zeros(296)]
    assert markers(from_array(np.c_[signal(rng, 3), rare], ["CD3", "CD4", "CD8", "IFNg"]))[-1] == "IFNg"


def test_a_slip_in_a_panel_is_refused_beside_a_wildcard(rng):
    prepare = {"channels": ["CD*"], "panel": {"table": "channel,marker\nFITC,CD3\nPEE,CD4"}}
    with pytest.raises(PreparationError, match="PEE"):
        cytodist.distances([tube(rng, ["FITC-A", "PE-A"])], prepare=prepare)


def test_what_fcs_3_2_declares_outranks_names(rng, tmp_path):
    declared = {
        "Size-A": {"TYPE": "Unmixed Fluorescence", "ANALYTE": "CD3", "FEATURE": "Area"},
        "D1": {"TYPE": "Raw Fluorescence"},
        "PE-A": {"TYPE": "Side Scatter"},
        "APC": {"TYPE": "Unmixed Fluorescence", "FEATURE": "Width"},
        "Clock": {"TYPE": "Time"},
        "CD99": {"TYPE": "Classification"},
    }
    keywords = {f"$P{n}{key}": value for n, own in enumerate(declared.values(), 1) for key, value in own.items()}
    [sample] = read_bytes(tmp_path, fcs_bytes(signal(rng, 6), dict.fromkeys(declared, ""), keywords))
    assert [c.kind for c in sample.header.channels] == ["marker", "detector", "scatter", "width", "time", "label"]
    assert cytodist.distances([sample]).markers == ["CD3"]
    pulses = {"$P1DET": "B1", "$P1FEATURE": "Height", "$P2DET": "B1", "$P2FEATURE": "Area", "$P3FEATURE": "Area"}
    assert markers(read_bytes(tmp_path, fcs_bytes(signal(rng, 3), dict.fromkeys("PQR", ""), pulses))[0]) == ["Q", "R"]


def test_a_control_without_labels_follows_the_stained_tubes(rng):
    stained, fmo = (
        ["PE-A :: CD3", "APC-A :: CD4", "FITC-A :: CD8", "BV421-A"],
        ["PE-A :: CD3", "APC-A :: CD4", "FITC-A :: CD8"],
    )
    tubes = [tube(rng, ["PE-A", "APC-A", "FITC-A", "BV421-A"]), tube(rng, stained)]
    assert cytodist.distances(tubes).markers == ["CD3", "CD4", "CD8"]
    full = tube(rng, [*fmo, "BV421-A :: CD25"])
    assert cytodist.distances([*tubes, full]).markers == ["CD3", "CD4", "CD8", "CD25"]


@pytest.mark.parametrize(
    "label",
    ["CD3 FITC", "FITC CD3", "CD3-A", "CD3 : BV421 - Area", "CD3 PE-Cy5.5", "CD3_AF700", "170Er_CD3", "CD3 NewDye"],
)
def test_a_marker_is_the_same_with_its_dye(label):
    assert marker_key(label, "NewDye-A") == marker_key("CD3")


def test_markers_that_differ_stay_apart():
    labels = [
        "CD3",
        "CD33",
        "CD3e",
        "B220",
        "HLA-A",
        "HLA-H",
        "HLA-DR",
        "Granzyme A",
        "Granzyme B",
        "FITC",
        "APC",
        "Vd2",
    ]
    assert len(set(map(marker_key, labels))) == len(labels)


def test_wildcards(rng):
    sample = tube(rng, ["FSC-A", "PE-A :: CD4", "PE-H :: CD4", "APC-A :: CD8", "BV421-A :: Ki-67", "PerCP*-A :: [x]"])

    def chosen(*channels):
        return cytodist.distances([sample], prepare={"channels": channels}).spec["prepare"]["channels"]

    assert chosen("*-A") == ["PE-A", "APC-A", "BV421-A", "PerCP*-A"]
    assert chosen("cd*", "FSC*") == ["PE-A", "APC-A", "FSC-A"] and chosen("*-H") == ["PE-H"]
    assert chosen("CD8", "*-A")[:3] == ["CD8", "PE-A", "BV421-A"] and chosen("PerCP*-A") == chosen("[x*") == [
        "PerCP*-A"
    ]
    with pytest.raises(PreparationError, match=r"No channel of 'tube' fits 'Nd\*'"):
        chosen("Nd*")


def test_a_panel_names_the_markers_and_is_frozen(rng):
    tubes = [
        tube(rng, ["FSC-A", "PE-A :: wrong", "PE-H", "APC-A", "FITC-A", "BV421-A", "BV510-A"], name) for name in "abc"
    ]
    table = "Channel,Marker,Kind\nFSC-A,size,\nPE,CD4,\napc-a,CD8,\nFITC-A,NA,\nBV421-A,Zombie,viability\n"
    found = cytodist.distances(tubes, prepare={"panel": {"table": table}})
    assert (found.channels, found.markers) == (["PE-A", "APC-A"], ["CD4", "CD8"])
    assert [left["kind"] for left in found.channels_left_out] == [
        "scatter",
        "twin",
        "unlabelled",
        "viability",
        "unlabelled",
    ]
    library = cytodist.build_reference(tubes[:2], prepare={"panel": {"table": table}, "channels": ["CD8"]})
    assert cytodist.neighbors(tubes[2:], library).markers == ["CD8"]


def test_a_panel_finds_metals_however_they_are_written(rng):
    sample = from_array(np.abs(signal(rng, 3)), ["Nd142Di", "Ir191Di", "Yb176Di"])
    found = cytodist.distances([sample], prepare={"panel": {"table": "metal\tantigen\n142Nd\tCD19\nIr191\tDNA1\n"}})
    assert found.markers == ["CD19"] and [left["kind"] for left in found.channels_left_out] == ["dna", "unlabelled"]


@pytest.mark.parametrize(
    ("table", "error", "cause"),
    [
        ("channel,marker\nPE-A,CD4\nPF-A,CD8\n", PreparationError, "names 'PF-A', which no sample has"),
        ("channel,marker\nPE-A,CD4\nPE-A,CD8\n", ReadError, "Line 3 names 'PE-A' again"),
        ("channel,marker,kind\nPE-A,CD4,lineage\n", ReadError, "Line 2 has the kind 'lineage'"),
        ("dye,clone\nPE-A,RPA\n", ReadError, "needs rows under the columns 'channel' and 'marker'"),
    ],
)
def test_a_panel_that_does_not_fit_is_refused(rng, table, error, cause):
    with pytest.raises(error, match=cause):
        cytodist.distances([tube(rng, ["PE-A", "APC-A"])], prepare={"panel": {"table": table}})


def test_two_channels_of_one_name_can_each_be_chosen(tmp_path):
    samples = read_bytes(tmp_path, raw_fcs(floats([100, 60]), ["PE", "PE"], 1, {"SPILL": "2,PE,PE,1,0.1,0,1"}))
    assert means(samples, **AS_IS)[0] == pytest.approx([100, 50])
    assert means(samples, channels=["PE (2)"], **AS_IS)[0] == pytest.approx([50])


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"$COMP": "2,1,-0.1,0,1"}, "$COMP"),
        ({"$DFC1TO2": "11.2", "$DFC2TO1": "0"}, "$DFCiTOj"),
        ({"$COMP": "2,1,0,0,1", "$DFC1TO2": "0.0"}, None),
    ],
)
def test_a_matrix_of_an_older_form_is_named_and_not_applied(tmp_path, keywords, named):
    samples = read_bytes(tmp_path, raw_fcs(floats([100, 60]), "AB", 1, keywords))
    found = cytodist.distances(samples, prepare=AS_IS)
    assert ("matrix_not_applied" in codes(found)) == bool(named) == bool(samples[0].header.warnings)
    assert (named or "") in str(found.warnings) and means(samples, **AS_IS)[0].tolist() == [100, 60]


def test_a_gain_that_flowcore_has_applied_is_not_applied_again(tmp_path):
    marks = [{}, {"flowCore_fcsPnGtransform": "linearize-with-PnG-scaling"}]
    files = (raw_fcs(floats([100]), "A", 1, {"$P1G": 4} | mark) for mark in marks)
    assert [read_bytes(tmp_path, file)[0].header.channels[0].mean for file in files] == [25, 100]
