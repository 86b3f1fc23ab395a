"""Read the samples of a FlowJo 10 workspace. Each has its own gates, matrix and scales."""

import math
import re
from dataclasses import replace
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from cytodist.errors import PreparationError, ReadError
from cytodist.io.files import match_key
from cytodist.numeric.arrays import Floats
from cytodist.prepare.gate_files import elements
from cytodist.prepare.gate_files.elements import attribute, child, flag, number
from cytodist.prepare.gate_files.model import (
    MAX_DEPTH,
    Axis,
    Compensation,
    Ellipsoid,
    Gate,
    GateTree,
    Operand,
    Polygon,
    Rectangle,
    Region,
    Rule,
)
from cytodist.prepare.gate_files.scales import MAX_MAGNITUDE, Scale
from cytodist.text.names import name_key

BOOLEAN_NODES = {"AndNode": "and", "OrNode": "or", "NotNode": "not"}
DISPLAY_BINS = 256
"""The bins along a plot's axis. FlowJo stores an ellipse in these bins, but other gates in the file's units."""
MARGIN = 1e-9
SCALE_BOUNDS = {
    "biex": (MARGIN, 1 - MARGIN),
    "log": (MARGIN, math.inf),
    "logicle": (-math.inf, math.inf),
    "fasinh": (-math.inf, math.inf),
}
"""The bounds of each scale.

Events beyond the end of a scale are moved to just inside that end, so that a gate drawn up to or past the end holds
them.
"""


def flowjo_name(channel: str) -> str:
    """Spell a channel as FlowJo does. It writes `_` for `/`, since a slash separates the gates of a path."""
    return channel.replace("/", "_")


def _compensated_names(matrix: Element) -> list[str]:
    """Return the names of the channels that a matrix produces, such as `Comp-FITC-A`."""
    prefix, suffix = matrix.get("prefix", "Comp-"), matrix.get("suffix", "")
    return [flowjo_name(prefix + row.get("parameter", "") + suffix) for row in matrix.findall("spillover")]


def _compensation(matrix: Element) -> Compensation:
    method = matrix.get("weightOptAlgorithmType", "OLS")
    if flag(matrix, "spectral") and method != "OLS":
        raise PreparationError(f"its matrix unmixes by '{method}', and only ordinary least squares is supported")
    rows = [
        {attribute(cell, "parameter"): number(cell, "value") for cell in row.findall("coefficient")}
        for row in matrix.findall("spillover")
    ]
    detectors = list(dict.fromkeys(detector for row in rows for detector in row))
    ordered = [[row[detector] for detector in detectors if detector in row] for row in rows]
    return Compensation.from_spillover(_compensated_names(matrix), detectors, ordered)


def _scale(transform: Element) -> Scale:
    if transform.tag == "linear":
        return Scale("flin", (number(transform, "maxRange"), -number(transform, "minRange")))
    if transform.tag not in SCALE_BOUNDS:
        raise PreparationError(f"it is drawn on FlowJo's '{transform.tag}' scale, which is not supported")
    if transform.tag == "biex" and number(transform, "length") != DISPLAY_BINS:
        raise PreparationError(f"it is drawn on a 'biex' scale whose length is not {DISPLAY_BINS}")
    return Scale(transform.tag, elements.scale_parameters(transform), SCALE_BOUNDS[transform.tag])


def _on_scale(axis: Axis, coordinates: Floats) -> Floats:
    return coordinates if axis.scale is None else axis.scale.of_coordinates(coordinates)


def _limits(axis: Axis, dimension: Element) -> tuple[float | None, float | None]:
    """Return a rectangle's limits on one axis, transformed to the scale of that axis."""
    low, high = (None if end is None else _on_scale(axis, np.array([end])).item() for end in elements.limits(dimension))
    return low, high


def _ellipse(gate: Element) -> Ellipsoid:
    """Make an ellipse from its foci and the ends of its axes. The end furthest from the centre is on the major axis."""
    foci = elements.vertices(child(gate, "foci"), at_least=2) / DISPLAY_BINS
    ends = elements.vertices(child(gate, "edge"), at_least=4) / DISPLAY_BINS
    if max(np.abs(foci).max(), np.abs(ends).max()) > MAX_MAGNITUDE:
        raise PreparationError("its ellipse lies far outside its plot")
    centre = foci.mean(axis=0)
    to_focus = foci[0] - centre
    semi_major = np.linalg.norm(ends - centre, axis=1).max()
    semi_minor_squared = semi_major**2 - to_focus @ to_focus
    if not semi_minor_squared > MARGIN:
        raise PreparationError("its ellipse has no width")
    return Ellipsoid(centre, semi_minor_squared * np.eye(2) + np.outer(to_focus, to_focus), distance_square=1)


class _SampleReader:
    """Reads one sample's gates, with its matrices and scales."""

    def __init__(self, sample: Element) -> None:
        self.transforms = {
            flowjo_name(parameter.get("name", "")): transform
            for transform in sample.findall("Transformations/*")
            for parameter in transform.findall("parameter")
        }
        self.matrices_of: dict[str, list[Element]] = {}  # For each compensated channel, the matrices that define it.
        for matrix in sample.findall("spilloverMatrix"):
            for name, row in zip(_compensated_names(matrix), matrix.findall("spillover"), strict=True):
                self.matrices_of.setdefault(name, []).append(matrix)
                # A compensated channel with no scale of its own is shown on the scale of its detector.
                if (detector := flowjo_name(row.get("parameter", ""))) in self.transforms:
                    self.transforms.setdefault(name, self.transforms[detector])
        self.compensations: dict[Element, Compensation] = {}

    def _compensation(self, channel: str) -> Compensation | None:
        matrices = self.matrices_of.get(channel, [])
        if not matrices:
            return None
        if len(matrices) > 1:
            raise PreparationError(f"the sample's matrices define '{channel}' {len(matrices)} times")
        if matrices[0] not in self.compensations:
            self.compensations[matrices[0]] = _compensation(matrices[0])
        return self.compensations[matrices[0]]

    def _axis(self, dimension: Element, gate_type: str) -> Axis:
        for reference in ("compensation-ref", "transformation-ref"):
            if reference in dimension.attrib:
                raise PreparationError(f"it has a '{reference}', which has no meaning in a workspace")
        channel = flowjo_name(attribute(child(dimension, "fcs-dimension"), "name"))
        axis = Axis(channel, self._compensation(channel), scale=None)
        transform = self.transforms.get(channel)
        if transform is None:
            if gate_type == "EllipsoidGate":
                raise PreparationError(f"the workspace has no scale for '{channel}', and an ellipse needs one")
            return axis
        if transform.tag == "linear" and "gain" in transform.attrib:
            gain = number(transform, "gain")
            if re.fullmatch(r"time\b.*|hdr t", name_key(channel)):
                axis = replace(axis, time_gain=gain)
            elif gain != 1:
                raise PreparationError(f"its axis '{channel}' has a gain of {gain:g}, which is supported only for time")
        # A rectangle holds the same events on any scale, except one that piles events up at its ends.
        # A polygon holds the same events on any linear scale. An ellipse always needs its scale.
        needs_scale = {"RectangleGate": transform.tag in ("biex", "log"), "PolygonGate": transform.tag != "linear"}
        return replace(axis, scale=_scale(transform)) if needs_scale.get(gate_type, True) else axis

    def _region(self, gate: Element) -> Region:
        if gate.tag not in ("RectangleGate", "PolygonGate", "EllipsoidGate"):
            raise PreparationError(f"FlowJo's '{gate.tag}' gates are not supported")
        dimensions = elements.dimensions(gate, None if gate.tag == "RectangleGate" else 2)
        axes = [self._axis(dimension, gate.tag) for dimension in dimensions]
        keeps_inside = flag(gate, "eventsInside", default=True)
        if gate.tag == "RectangleGate":
            return Region(axes, Rectangle(list(map(_limits, axes, dimensions))), keeps_inside)
        if gate.tag == "PolygonGate":
            coordinates = elements.vertices(gate, at_least=3).T
            return Region(axes, Polygon(np.column_stack(list(map(_on_scale, axes, coordinates)))), keeps_inside)
        return Region(axes, _ellipse(gate), keeps_inside)

    def rule(self, node: Element) -> Rule:
        if node.tag in BOOLEAN_NODES:
            operands = [Operand(attribute(dependent, "name")) for dependent in node.findall("Dependents/Dependent")]
            return elements.boolean(BOOLEAN_NODES[node.tag], operands)
        if node.tag != "Population":
            raise PreparationError(f"FlowJo's '{node.tag}' populations are not supported")
        return self._region(child(child(node, "Gate"), "*"))


def _count(text: str | None) -> int | None:
    """Read a number of events, or return None. FlowJo writes -1 for a count that it has not computed."""
    return int(text) if text and re.fullmatch(r"\s*\d{1,18}\s*", text) else None


def _add_populations(gates: dict[str, Gate], sample: _SampleReader, node: Element, above: list[str]) -> None:
    """Add all the populations under a node to `gates`. `above` holds the names on the path down to that node."""
    if len(above) > MAX_DEPTH:
        raise ReadError(f"The workspace nests its gates more than {MAX_DEPTH} deep.")
    for population in node.findall("Subpopulations/*"):
        if population.tag == "Statistic":
            continue
        names = [*above, population.get("name", "")]
        path, parent = "/".join(names), "/".join(above) if above else None
        rule = elements.rule_or_reason(sample.rule, population)
        elements.add_gate(gates, path, Gate(path, parent, rule, _count(population.get("count"))))
        _add_populations(gates, sample, population, names)


def _time_step(keywords: dict[str, str]) -> float:
    try:
        return float(keywords.get("$TIMESTEP", 1)) or 1
    except ValueError:
        return 1


def _tree(sample: Element, node: Element) -> GateTree:
    gates: dict[str, Gate] = {}
    _add_populations(gates, _SampleReader(sample), node, [])
    if not any(gate.stored_count for gate in gates.values()):  # All zeros mean that FlowJo had not counted yet.
        gates = {path: replace(gate, stored_count=None) for path, gate in gates.items()}
    keywords = {each.get("name", "").upper(): each.get("value", "") for each in sample.findall("Keywords/Keyword")}
    data_set = sample.find("DataSet")
    return GateTree(
        gates,
        sample=node.get("name", ""),
        sample_key=match_key(node.get("name", "")),
        file_key="" if data_set is None else match_key(unquote(data_set.get("uri", "")).removeprefix("file:")),
        original_file=keywords.get("$FIL", "").strip(),
        events=_count(node.get("count")) or _count(keywords.get("$TOT")),
        channels=[flowjo_name(name.strip()) for key, name in keywords.items() if re.fullmatch(r"\$P\d+N", key)],
        time_step=_time_step(keywords),
    )


def read_workspace(root: Element) -> list[GateTree]:
    """Read every sample's gates. A group's gates need no reading, since FlowJo copies them to its samples."""
    if (_count(root.get("flowJoVersion", "").partition(".")[0]) or 0) < 10:
        raise ReadError("The workspace was not saved by FlowJo 10. Open it there, and save it again.")
    samples = root.findall("SampleList/Sample")
    return [_tree(sample, node) for sample in samples for node in sample.findall("SampleNode")]
