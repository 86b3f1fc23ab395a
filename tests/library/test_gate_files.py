"""Gating-ML files and FlowJo workspaces. Right answers come from NumPy, the standard's truth files or FlowJo."""

import csv
import re
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cytodist
from cytodist.errors import InputError, PreparationError, ReadError
from cytodist.prepare.gate_files import Binding, bind, members, open_gate_file
from tests.samples import floats, raw_fcs, read_bytes

NAMESPACES = " ".join(
    f'xmlns:{prefix}="http://www.isac-net.org/std/Gating-ML/v2.0/{name}"'
    for prefix, name in {"gating": "gating", "transforms": "transformations", "data-type": "datatypes"}.items()
)
CHANNELS = ["FSC-A", "A", "B", "C", "Time"]
SPILLOVER = np.array([[1, 0.3], [0.1, 1]])
"""Between A and B. It leaves out C."""
KEYWORDS = {"SPILL": "2,A,B,1,0.3,0.1,1", "$TIMESTEP": 0.01, "$FIL": "acquired.fcs"}
EVENTS = 4000


def attributes(prefix, **values):
    given = {name.replace("_", "-").replace("parent-", "parent_"): value for name, value in values.items()}
    return " ".join(f'{prefix}:{name}="{value}"' for name, value in given.items() if value is not None)


def channel_list(names):
    return "".join(f'<data-type:fcs-dimension data-type:name="{name}"/>' for name in names)


def dimension(channel, low=None, high=None, matrix="uncompensated", scale=None):
    given = attributes("gating", min=low, max=high, compensation_ref=matrix, transformation_ref=scale)
    return f"<gating:dimension {given}>{channel_list([channel])}</gating:dimension>"


def gate(id, *parts, kind="RectangleGate", parent=None):
    return f"<gating:{kind} {attributes('gating', id=id, parent_id=parent)}>{''.join(parts)}</gating:{kind}>"


def boolean(id, operator, **complements):
    references = "".join(
        f"<gating:gateReference {attributes('gating', ref=name, use_as_complement=complement)}/>"
        for name, complement in complements.items()
    )
    return gate(id, f"<gating:{operator}>{references}</gating:{operator}>", kind="BooleanGate")


def vertices(points):
    coordinates = ("".join(f'<gating:coordinate data-type:value="{value}"/>' for value in point) for point in points)
    return "".join(f"<gating:vertex>{pair}</gating:vertex>" for pair in coordinates)


def transformation(id, kind, parameters, channels=(), **bounds):
    inner = f"<transforms:{kind} {attributes('transforms', **parameters)}>{channel_list(channels)}</transforms:{kind}>"
    return f"<transforms:transformation {attributes('transforms', id=id, **bounds)}>{inner}</transforms:transformation>"


def spectrum_matrix(id, rows, dyes=("FITC", "PE"), detectors="AB", inverted=None):
    cells = ("".join(f'<transforms:coefficient transforms:value="{value}"/>' for value in row) for row in rows)
    return (
        f"<transforms:spectrumMatrix {attributes('transforms', id=id, matrix_inverted_already=inverted)}>"
        f"<transforms:fluorochromes>{channel_list(dyes)}</transforms:fluorochromes>"
        f"<transforms:detectors>{channel_list(detectors)}</transforms:detectors>"
        f"{''.join(f'<transforms:spectrum>{row}</transforms:spectrum>' for row in cells)}</transforms:spectrumMatrix>"
    )


def gating_ml(*parts):
    return f"<gating:Gating-ML {NAMESPACES}>{''.join(parts)}</gating:Gating-ML>"


def axis(channel, low=None, high=None):
    return dimension(channel, low, high, matrix=None)


def population(name, *parts, kind="RectangleGate", count=-1, inside=1, children=""):
    return (
        f'<Population name="{name}" owningGroup="" count="{count}"><Gate><gating:{kind} eventsInside="{inside}">'
        f"{''.join(parts)}</gating:{kind}></Gate><Subpopulations>{children}</Subpopulations></Population>"
    )


def ellipse_gate(name, foci, edge):
    shape = f"<gating:foci>{vertices(foci)}</gating:foci><gating:edge>{vertices(edge)}</gating:edge>"
    return population(name, axis("FSC-A"), axis("C"), shape, kind="EllipsoidGate")


def boolean_node(tag, name, *paths):
    dependents = "".join(f'<Dependent name="{path}"/>' for path in paths)
    return f'<{tag} name="{name}" owningGroup="" count="-1"><Dependents>{dependents}</Dependents></{tag}>'


def scale(channel, kind, gain=1, **parameters):
    return (
        f'<transforms:{kind} {attributes("transforms", **parameters)} gain="{gain}">'
        f'<data-type:parameter data-type:name="{channel}"/></transforms:{kind}>'
    )


def linear(channel, low=0, high=1000, gain=1):
    return scale(channel, "linear", gain, minRange=low, maxRange=high)


def flowjo_matrix(rows=SPILLOVER, detectors="AB", method=None):
    spectral = f'spectral="1" weightOptAlgorithmType="{method}"' if method else ""
    dyes = detectors[: len(rows)]
    parameters = "".join(f'<data-type:parameter data-type:name="{dye}"/>' for dye in dyes)
    text = f'<transforms:spilloverMatrix prefix="Comp-" suffix="" name="Matrix" {spectral}>'
    text += f"<data-type:parameters>{parameters}</data-type:parameters>"
    for dye, row in zip(dyes, rows, strict=True):
        text += f'<transforms:spillover data-type:parameter="{dye}">'
        for detector, value in zip(detectors, row, strict=True):
            text += f'<transforms:coefficient data-type:parameter="{detector}" transforms:value="{value}"/>'
        text += "</transforms:spillover>"
    return text + "</transforms:spilloverMatrix>"


def flowjo_sample(*populations, scales="", matrix=None, events=EVENTS, original="acquired.fcs", file="tube.fcs"):
    keywords = {"$FIL": original, "$TIMESTEP": 0.01} | {f"$P{n}N": name for n, name in enumerate(CHANNELS, 1)}
    listed = "".join(f'<Keyword name="{name}" value="{value}"/>' for name, value in keywords.items())
    return (
        f'<Sample><DataSet uri="file:/data/{file}"/>{flowjo_matrix() if matrix is None else matrix}'
        f"<Transformations>{scales}</Transformations><Keywords>{listed}</Keywords>"
        f'<SampleNode name="tube.fcs" sampleID="{events}" count="{events}">'
        f"<Subpopulations>{''.join(populations)}</Subpopulations></SampleNode></Sample>"
    )


def workspace(*samples):
    listed = f"<Groups/><SampleList>{''.join(samples)}</SampleList>"
    return f'<Workspace flowJoVersion="10.8.1" {NAMESPACES}>{listed}</Workspace>'


def draw(rng, events=EVENTS):
    return rng.uniform(0, 1000, (events, len(CHANNELS))).astype(np.float32).astype(np.float64)


def compensated(values):
    """Return A and B without their spillover."""
    return np.linalg.solve(SPILLOVER.T, values[:, 1:3].T)


def is_member(path, name, sample):
    return members(path, name, bind(path, name, sample.header, [sample.name]), sample.events.values)


def gated_counts(samples, path, name, **options):
    prepare = {"gate": {"type": "population", "file": str(path), "population": name}, "transform": "none"}
    return cytodist.diversity(samples, prepare=prepare, summary={"type": "events", "count": 1}, **options).events


@pytest.fixture
def values(rng):
    return draw(rng)


@pytest.fixture
def make_tube(tmp_path):
    def make(values, name="tube.fcs", channels=CHANNELS, keywords=KEYWORDS):
        return read_bytes(tmp_path, raw_fcs(floats(values), channels, len(values), keywords), name)[0]

    return make


@pytest.fixture
def tube(make_tube, values):
    return make_tube(values)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / f"gates_{len(list(tmp_path.iterdir()))}.xml"
        path.write_text(text)
        return path

    return save


@pytest.fixture
def check(saved, tube):
    """Assert that a population of a gate file holds exactly the right events, which are some but not all."""

    def check(text, name, right, sample=tube):
        assert 0 < right.sum() < len(right)
        np.testing.assert_array_equal(is_member(saved(text), name, sample), right)

    return check


# No state is shared between samples.

PARENT_AND_CHILD = gating_ml(
    gate("Parent", dimension("A", 200, matrix="FCS")),
    gate("Child", dimension("B", 300, matrix="FCS"), parent="Parent"),
    gate("Other", dimension("C", 500, matrix="FCS"), parent="Child"),
)


def in_child(values):
    a, b = compensated(values)
    return (a >= 200) & (b >= 300)


def test_tubes_gated_in_threads_keep_their_own_events(rng, saved, make_tube):
    arrays = [draw(rng, 100_000) for _ in range(12)]
    tubes, path = [make_tube(array, f"{k}.fcs") for k, array in enumerate(arrays)], saved(PARENT_AND_CHILD)
    assert gated_counts(tubes, path, "Child", threads=4) == [in_child(array).sum() for array in arrays]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda tube: is_member(path, "Child", tube), tubes))
    np.testing.assert_array_equal(found, [in_child(array) for array in arrays])


def test_a_job_after_a_refused_tube_is_gated_on_its_own_events(rng, saved, make_tube, tube, values):
    path, lacking = saved(PARENT_AND_CHILD), make_tube(draw(rng), "odd.fcs", ["FSC-A", "A", "B", "D", "Time"])
    with pytest.raises(PreparationError, match=r"'Parent/Child/Other' cannot be applied to 'odd.*the channel 'C'"):
        gated_counts([lacking], path, "Other")
    assert gated_counts([tube], path, "Other") == [(in_child(values) & (values[:, 3] >= 500)).sum()]


# Gating-ML.


@pytest.mark.parametrize("inverted", [None, "false", "true", "1"])
def test_a_matrix_is_inverted_unless_it_is_already(check, values, inverted):
    rows = np.linalg.inv(SPILLOVER) if inverted in ("true", "1") else SPILLOVER
    text = gating_ml(spectrum_matrix("M", rows, inverted=inverted), gate("G", dimension("PE", 300, matrix="M")))
    check(text, "G", compensated(values)[1] >= 300)


@pytest.mark.parametrize("inverted", ["false", "true"])
def test_a_spectral_matrix_is_unmixed_by_least_squares(check, values, inverted):
    spectra = np.array([[1, 0.3, 0.2], [0.1, 1, 0.6]])
    matrix = spectrum_matrix("M", np.linalg.pinv(spectra) if inverted == "true" else spectra, "XY", "ABC", inverted)
    right = np.linalg.lstsq(spectra.T, values[:, 1:4].T)[0][1] >= 300
    check(gating_ml(matrix, gate("G", dimension("Y", 300, matrix="M"))), "G", right)


def test_events_beyond_a_bound_are_gated_on_it(check, values):
    text = gating_ml(
        transformation("T", "flin", {"T": 1000, "A": 0}, boundMin=0.2, boundMax=0.7),
        gate("Low", dimension("A", 0.1, 0.3, scale="T")),
        gate("High", dimension("A", 0.6, 0.8, scale="T")),
    )
    check(text, "Low", values[:, 1] < 300)
    check(text, "High", values[:, 1] >= 600)


def test_negative_events_lie_on_the_lower_bound_of_a_log_scale(check, values):
    log = transformation("T", "flog", {"T": 1000, "M": 3}, boundMin=0)
    text = gating_ml(log, gate("G", dimension("B", 0, 2 / 3, matrix="FCS", scale="T")))
    check(text, "G", compensated(values)[1] < 100)


def test_a_ratio_is_of_compensated_channels_and_has_bounds(check, values):
    ratio = transformation("R", "fratio", {"A": 2, "B": 5, "C": -400}, "AB", boundMax=1.5)
    derived = '<data-type:new-dimension data-type:transformation-ref="R"/>'
    part = dimension("A", 1, 2, matrix="FCS").replace(channel_list("A"), derived)
    a, b = compensated(values)
    check(gating_ml(ratio, gate("G", part)), "G", 2 * (a - 5) / (b + 400) >= 1)


def test_each_dimension_has_its_own_compensation(check, values):
    parts = dimension("A", 300), dimension("B", 300, matrix="FCS"), dimension("FITC", None, 700, matrix="M")
    other = np.array([[1, 0], [0.5, 1]])
    right = (values[:, 1] >= 300) & (compensated(values)[1] >= 300) & (values[:, 1] - 0.5 * values[:, 2] < 700)
    check(gating_ml(spectrum_matrix("M", other), gate("G", *parts)), "G", right)


def test_the_samples_matrix_may_cover_only_some_channels_in_any_order(check, make_tube, values):
    text = gating_ml(gate("G", dimension("B", 300, matrix="FCS"), dimension("C", 300, matrix="FCS")))
    right = (compensated(values)[1] >= 300) & (values[:, 3] >= 300)
    check(text, "G", right)
    check(text, "G", right, make_tube(values, keywords={"SPILL": "2,B,A,1,0.1,0.3,1"}))


def test_a_dye_is_not_mistaken_for_a_marker_of_the_same_name(check, make_tube, values):
    text = gating_ml(spectrum_matrix("M", SPILLOVER), gate("G", dimension("PE", 300, matrix="M")))
    check(text, "G", compensated(values)[1] >= 300, make_tube(values, keywords={"$P4S": "PE"}))


def test_a_quadrant_lies_within_its_gates_parent(check, values):
    divider = (
        f'<gating:divider gating:id="D" gating:compensation-ref="uncompensated">{channel_list("B")}'
        "<gating:value>600</gating:value><gating:value>200</gating:value></gating:divider>"
    )
    middle = gate("Middle", '<gating:position gating:divider_ref="D" gating:location="400"/>', kind="Quadrant")
    text = gating_ml(gate("P", dimension("A", 500)), gate("Q", divider, middle, kind="QuadrantGate", parent="P"))
    check(text, "P/Q/Middle", (values[:, 1] >= 500) & (values[:, 2] >= 200) & (values[:, 2] < 600))


@pytest.mark.parametrize("true", ["true", "1"])
def test_a_complement_is_read_in_either_spelling(check, values, true):
    text = gating_ml(gate("X", dimension("A", 500)), gate("Y", dimension("B", 500)), boolean("G", "and", X=0, Y=true))
    check(text, "G", (values[:, 1] >= 500) & (values[:, 2] < 500))


def test_gating_ml_time_is_in_seconds(check, values):
    check(gating_ml(gate("G", dimension("Time", 2, 6))), "G", (values[:, 4] >= 200) & (values[:, 4] < 600))


def scaled_gate(kind, parameters):
    return transformation("T", kind, parameters) + gate("Bad", dimension("A", 0, scale="T"))


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (gate("Bad", dimension("tSNE1", 0)), "needs the channel 'tSNE1'"),
        (gate("Bad", dimension("A", 0, matrix="M")), "the spectrumMatrix 'M', which the file defines 0 times"),
        (gate("Bad", dimension("A", 0, matrix=None)), "no 'compensation-ref'"),
        (gate("Bad", dimension("A", "many")), "'many' in place of a number"),
        (gate("Bad", dimension("A", 5, 1)), "'min' is above its 'max'"),
        (gate("Bad", dimension("A", 0), "<gating:hole/>"), "<hole> is no part of a <RectangleGate>"),
        (gate("Bad", dimension("A", 0), kind="PolytopeGate"), "<PolytopeGate> is no gate"),
        (gate("Bad", dimension("A"), dimension("B"), vertices([[0, 0]]), kind="PolygonGate"), "3 or more vertices"),
        (gate("Bad", dimension("A", 0)) * 2, "two gates have its name"),
        (gate("Bad", dimension("A", 0), parent="Gone"), "refers to 'Gone'"),
        (boolean("Bad", "not", Bad=0), "in a circle"),
        (spectrum_matrix("M", [[1, 1], [1, 1]]) + gate("Bad", dimension("PE", 0, matrix="M")), "singular"),
        (spectrum_matrix("M", [[1, 1], [1]]) + gate("Bad", dimension("PE", 0, matrix="M")), "damaged"),
        (scaled_gate("logicle", {"T": 0, "W": 1, "M": 4, "A": 0}), "impossible parameters"),
        (scaled_gate("fsqrt", {"T": 1}), "<fsqrt> is no scale"),
    ],
    ids=lambda value: "" if value.startswith("<") else value,
)
def test_a_gating_ml_gate_that_cannot_be_applied_fails_alone_and_by_name(check, saved, tube, values, parts, cause):
    text = gating_ml(gate("Good", dimension("A", 500)), parts)
    check(text, "Good", values[:, 1] >= 500)
    with pytest.raises(PreparationError, match=f"Bad' cannot be applied to 'tube.*{cause}"):
        is_member(saved(text), "Bad", tube)


def test_a_damaged_matrix_in_the_sample_is_refused(saved, make_tube, values):
    damaged = make_tube(values, keywords={"SPILL": "2,A,B,1,0.3"})
    with pytest.raises(PreparationError, match="own spillover matrix, which is damaged"):
        is_member(saved(PARENT_AND_CHILD), "Parent", damaged)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A,B\n1,2", "not XML"),
        ('<!DOCTYPE x [<!ENTITY e "e">]><Workspace/>', "DOCTYPE"),
        (PARENT_AND_CHILD.replace("v2.0", "v1.5"), "neither Gating-ML 2.0 nor"),
        ('<Workspace flowJoVersion="7.6.5"/>', "not saved by FlowJo 10"),
        (gating_ml(), "no gate that can be applied"),
        (gating_ml(gate("G", axis("A", 0))), "use the workspace instead"),
        (gating_ml(*(gate(f"G{k + 1}", dimension("A", 0), parent=f"G{k}") for k in range(200))), "100 deep"),
    ],
    ids=range(7),
)
def test_a_file_that_holds_no_gates_to_apply_is_refused(saved, text, cause):
    with pytest.raises(ReadError, match=cause):
        open_gate_file(saved(text))


def test_a_scale_without_flowkit_says_what_to_install(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "flowkit", None)
    with pytest.raises(InputError, match="extra 'gates'"):
        open_gate_file(saved(gating_ml(scaled_gate("flin", {"T": 12_345, "A": 0}))))


# FlowJo workspaces.


def test_only_a_compensated_parameter_is_compensated(check, values):
    text = workspace(
        flowjo_sample(population("Raw", axis("B", 300)), population("G", axis("A", 300), axis("Comp-B", 300)))
    )
    check(text, "Raw", values[:, 2] >= 300)
    check(text, "G", (values[:, 1] >= 300) & (compensated(values)[1] >= 300))


def test_a_workspace_unmixes_a_spectral_matrix_by_least_squares(check, values):
    spectra = np.array([[1, 0.3, 0.2], [0.1, 1, 0.6]])
    sample = flowjo_sample(population("G", axis("Comp-B", 300)), matrix=flowjo_matrix(spectra, "ABC", "OLS"))
    check(workspace(sample), "G", np.linalg.lstsq(spectra.T, values[:, 1:4].T)[0][1] >= 300)


@pytest.mark.parametrize(("scales", "step"), [(linear("Time", high=12.5, gain=0.0125), 0.0125), ("", 0.01)])
def test_a_time_gate_uses_the_workspaces_gain(check, values, scales, step):
    seconds = values[:, 4] * step
    text = workspace(flowjo_sample(population("G", axis("Time", 2, 6)), scales=scales))
    check(text, "G", (seconds >= 2) & (seconds < 6))


def test_a_time_gate_is_refused_on_a_sample_that_has_lost_its_unit(saved, values):
    path = saved(workspace(flowjo_sample(population("G", axis("Time", 2, 6)), scales=linear("Time", gain=0.01))))
    with pytest.raises(PreparationError, match=r"lost the \$TIMESTEP"):
        is_member(path, "G", cytodist.from_array(values, CHANNELS, name="tube"))


def test_a_compensated_axis_has_its_own_scale(check, values):
    scales = linear("A") + linear("C") + scale("Comp-A", "fasinh", T=1000, M=2, A=0)
    triangle = vertices([[10, 0], [900, 0], [900, 900]])
    text = workspace(
        flowjo_sample(population("G", axis("Comp-A"), axis("C"), triangle, kind="PolygonGate"), scales=scales)
    )
    x, low, high = (np.arcsinh(value * np.sinh(2 * np.log(10)) / 1000) for value in (compensated(values)[0], 10, 900))
    check(text, "G", (x < high) & (values[:, 3] < 900 * (x - low) / (high - low)))


@pytest.mark.parametrize("degrees", [0, 30, 45, 90])
@pytest.mark.parametrize(("major", "minor"), [(100, 60), (80, 80)])
def test_an_ellipse_lies_on_axes_that_need_not_start_at_zero(check, values, degrees, major, minor):
    centre, angle = np.array([140, 120]), np.radians(degrees)
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    focus = np.sqrt(major**2 - minor**2) * along
    edge = centre + np.array([major * along, -major * along, minor * across, -minor * across])
    ellipse = ellipse_gate("G", [centre + focus, centre - focus], edge)
    bins = (values[:, [0, 3]] - [-200, 100]) / [1200, 800] * 256 - centre
    right = (bins @ along / major) ** 2 + (bins @ across / minor) ** 2 <= 1
    check(workspace(flowjo_sample(ellipse, scales=linear("FSC-A", -200) + linear("C", 100, 900))), "G", right)


def test_a_gate_drawn_past_the_end_of_a_scale_holds_the_events_piled_on_it(check, values):
    scales = scale("A", "biex", length=256, maxRange=800, neg=0, width=-10, pos=3) + scale(
        "C", "log", offset=100, decades=1
    )
    corners = vertices([[500, 50], [2000, 50], [2000, 400], [500, 400]])
    text = workspace(
        flowjo_sample(
            population("Rectangle", axis("A", 500, 2000), axis("C", 50, 400)),
            population("Polygon", axis("A"), axis("C"), corners, kind="PolygonGate"),
            scales=scales,
        )
    )
    for name in ("Rectangle", "Polygon"):
        check(text, name, (values[:, 1] >= 500) & (values[:, 3] < 400))


def test_boolean_populations_and_the_outside_of_a_gate(check, values):
    children = [
        population("CD4/CD8", axis("A", 500)),
        population(".", axis("C", 500), inside=0),
        boolean_node("AndNode", "And", "P/CD4/CD8", "P/."),
        boolean_node("OrNode", "Or", "P/CD4/CD8", "P/."),
        boolean_node("NotNode", "Not", "P/And"),
        '<Statistic name="Median" id="A"/>',
    ]
    text = workspace(flowjo_sample(population("P", axis("FSC-A", 200), children="".join(children))))
    parent, first, second = values[:, 0] >= 200, values[:, 1] >= 500, values[:, 3] < 500
    check(text, "And", parent & first & second)
    check(text, "Or", parent & (first | second))
    check(text, "Not", parent & ~(first & second))


def test_an_event_with_a_missing_value_is_not_outside_a_gate(check, values):
    values[::7, 1] = np.nan
    text = workspace(flowjo_sample(population("G", axis("A", 500), inside=0)))
    check(text, "G", values[:, 1] < 500, cytodist.from_array(values, CHANNELS, name="tube"))


ELLIPSE_SCALES = {"scales": linear("FSC-A") + linear("C")}
TRIANGLE = population("Bad", axis("A"), axis("C"), vertices([[0, 0], [9, 0], [9, 9]]), kind="PolygonGate")


@pytest.mark.parametrize(
    ("bad", "options", "cause"),
    [
        (population("Bad", axis("tSNE1", 0)), {}, "needs the channel 'tSNE1'"),
        (population("Bad", axis("A", 0), kind="CurlyQuad"), {}, "'CurlyQuad' gates are not supported"),
        (TRIANGLE, {"scales": scale("A", "miltenyi")}, "'miltenyi' scale"),
        (population("Bad", axis("C", 0)), {"scales": linear("C", gain=4)}, "'C' has a gain of 4"),
        (population("Bad", axis("Comp-A", 0)), {"matrix": ""}, "needs the channel 'Comp-A'"),
        (population("Bad", axis("Comp-A", 0)), {"matrix": flowjo_matrix(method="WLS")}, "unmixes by 'WLS'"),
        (population("Bad", axis("Comp-A", 0)), {"matrix": flowjo_matrix() * 2}, "'Comp-A' 2 times"),
        (ellipse_gate("Bad", [[1, 1]] * 2, [[1, 1]] * 4), {}, "no scale for 'FSC-A'"),
        (ellipse_gate("Bad", [[1, 1]] * 2, [[1, 1]] * 4), ELLIPSE_SCALES, "no width"),
        (ellipse_gate("Bad", [[1, 1]] * 2, [[1e308, 1]] * 4), ELLIPSE_SCALES, "far outside"),
        (boolean_node("AndNode", "Bad", "Good", "Gone"), {}, "refers to 'Gone'"),
        ('<Population name="Bad" count="5"/>', {}, "needs one <Gate>"),
        ('<ClusterNode name="Bad" count="5"/>', {}, "'ClusterNode' populations"),
    ],
    ids=range(13),
)
def test_a_workspace_gate_that_cannot_be_applied_fails_alone_and_by_name(
    check, saved, tube, values, bad, options, cause
):
    text = workspace(flowjo_sample(population("Good", axis("A", 500)), bad, **options))
    check(text, "Good", values[:, 1] >= 500)
    with pytest.raises(PreparationError, match=f"'Bad' cannot be applied to 'tube.*{cause}"):
        is_member(saved(text), "Bad", tube)


def test_an_export_of_compensated_channels_is_not_compensated_again(check, saved, values):
    export = cytodist.from_array(compensated(values).T, ["FJComp-A", "FJComp-B"], name="tube")
    text = workspace(flowjo_sample(population("G", axis("Comp-B", 300)), population("Raw", axis("B", 300))))
    check(text, "G", compensated(values)[1] >= 300, export)
    with pytest.raises(PreparationError, match="needs the channel 'B'"):
        is_member(saved(text), "Raw", export)


def test_a_channel_with_a_slash_is_found_under_flowjos_spelling(check, values):
    sample = flowjo_sample(population("G", axis("Comp-B_1", 300)), matrix=flowjo_matrix(detectors=["A", "B_1"]))
    tube = cytodist.from_array(values, ["FSC-A", "A", "B/1", "C", "Time"], name="tube")
    check(workspace(sample), "G", compensated(values)[1] >= 300, tube)


RIGHT_GATE, OTHER_GATE = population("G", axis("A", 500)), population("G", axis("A", 100))


@pytest.mark.parametrize("difference", [{"events": 3000}, {"original": "other.fcs"}, {"file": "day%202.fcs"}], ids=str)
def test_samples_of_one_name_are_told_apart(check, values, difference):
    right, other = flowjo_sample(RIGHT_GATE), flowjo_sample(OTHER_GATE, **difference)
    check(workspace(right, other), "G", values[:, 1] >= 500)
    check(workspace(other, right), "G", values[:, 1] >= 500)


def test_samples_that_cannot_be_told_apart_are_refused(saved, tube):
    with pytest.raises(PreparationError, match="2 samples that could be 'tube"):
        is_member(saved(workspace(flowjo_sample(RIGHT_GATE), flowjo_sample(OTHER_GATE))), "G", tube)


def test_a_renamed_file_is_found_by_its_fil_keyword(check, saved, make_tube, values):
    text = workspace(flowjo_sample(RIGHT_GATE))
    check(text, "G", values[:, 1] >= 500, make_tube(values, "renamed.fcs"))
    with pytest.raises(PreparationError, match="no gates for 'stranger"):
        is_member(saved(text), "G", make_tube(values, "stranger.fcs", keywords={}))


def test_a_binding_stored_by_the_first_release_still_gates(saved, tube, values):
    stored = {"names": CHANNELS, "markers": [""] * 5, "spillover": None, "time_scales": [1, 1, 1, 1, 0.01]}
    in_workspace, in_gating_ml = (Binding.model_validate(stored | {"sample": name}) for name in ("tube.fcs", ""))
    sample = flowjo_sample(RIGHT_GATE)
    for text, binding in ((workspace(sample), in_workspace), (gating_ml(gate("G", dimension("A", 500))), in_gating_ml)):
        np.testing.assert_array_equal(members(saved(text), "G", binding, values), values[:, 1] >= 500)
    with pytest.raises(PreparationError, match=r"2 samples named 'tube\.fcs'"):
        members(saved(workspace(sample, sample)), "G", in_workspace, values)


# FlowJo's stored counts.


def counted(count, parent_count=EVENTS):
    child = population("G", axis("A", 500), count=count)
    return workspace(flowjo_sample(population("All", axis("C", -1), count=parent_count, children=child)))


@pytest.mark.parametrize("factor", [0, 0.8, 1.25])
def test_a_count_far_from_flowjos_is_refused_with_both_counts(saved, tube, values, factor):
    ours = (values[:, 1] >= 500).sum()
    stored = int(factor * ours)
    with pytest.raises(PreparationError, match=f"'All/G' holds {ours:,} events of 'tube.fcs'.* counted {stored:,},"):
        gated_counts([tube], saved(counted(stored)), "G")


def test_the_first_gate_that_departs_from_flowjo_is_the_one_named(saved, tube):
    with pytest.raises(PreparationError, match="'All' holds 4,000"):
        is_member(saved(counted(500, parent_count=1000)), "G", tube)


def test_edge_differences_and_counts_never_computed_pass(check, values):
    right = values[:, 1] >= 500
    for text in (counted(int(0.96 * right.sum())), counted(int(1.04 * right.sum())), counted(-1), counted(0, 0)):
        check(text, "G", right)
    rare = values[:, 1] >= 997
    check(workspace(flowjo_sample(population("G", axis("A", 997), count=2 * rare.sum()))), "G", rare)


def test_counts_of_another_file_are_not_checked(check, tmp_path, make_tube, values):
    table = "\n".join(",".join(map(str, row)) for row in [CHANNELS, *values.tolist()])
    others = [
        make_tube(values[:1000]),
        make_tube(values, keywords=KEYWORDS | {"$FIL": "another.fcs"}),
        make_tube(values, channels=["FSC-A", "A", "Comp-B", "C", "Time"]),
        *read_bytes(tmp_path, table, "tube.csv"),
    ]
    for other in others:
        check(counted(100), "G", values[: other.header.events, 1] >= 500, other)


def test_gating_takes_less_memory_than_the_events(rng, saved, make_tube):
    array = draw(rng, 1_000_000)
    large, path = make_tube(array), saved(PARENT_AND_CHILD)
    tracemalloc.start()
    found = is_member(path, "Child", large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.sum() == in_child(array).sum()
    assert peak < large.events.values.nbytes / 2


# Public files.


def expected_counts(folder):
    return list(csv.DictReader((folder / "expected_counts.csv").read_text().splitlines()))


def test_every_event_agrees_with_the_truth_files_of_gating_ml(public):
    folder = public / "data/gating/gatingml_ref"
    [sample], table = cytodist.read(folder / "data1.fcs"), expected_counts(folder)
    assert len(table) > 50
    for row in table:
        name = row["gate"].replace("ParQuadRect", "ParRectangle1")  # This truth file is not named after its gate.
        found = is_member(folder / row["xml"], name, sample)
        assert found.sum() == int(row["expected_count"]), name
        np.testing.assert_array_equal(found, np.loadtxt(folder / f"truth/Results_{row['gate']}.txt") == 1, name)


@pytest.mark.parametrize("name", ["flowjo_line", "flowjo_diamond", "flowjo_mouse_68983"])
def test_workspace_counts(public, name):
    folder = public / "data/gating" / name
    table = expected_counts(folder)
    [sample] = cytodist.read(folder / table[0]["fcs"])
    counts = [is_member(folder / row["wsp"], row["population"], sample).sum() for row in table]
    assert counts == [int(row["flowkit_count"]) for row in table]


def test_a_real_workspace_is_checked_against_flowjos_counts(public, saved):
    folder = public / "data/gating/flowjo_mouse_68983"
    samples, text = cytodist.read(folder / "68983.fcs"), (folder / "gating.wsp").read_text()
    assert gated_counts(samples, folder / "gating.wsp", "NK cells") == [312]
    uncompensated = re.sub(r'(fcs-dimension data-type:name=")Comp-', r"\1", text)
    with pytest.raises(PreparationError, match="FlowJo counted"):
        gated_counts(samples, saved(uncompensated), "CD4 T cells")
