"""Read the gates of a Gating-ML 2.0 file."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from cytodist.errors import PreparationError, ReadError
from cytodist.prepare.gate_files import elements
from cytodist.prepare.gate_files.elements import attribute, child, flag, number, values_of
from cytodist.prepare.gate_files.model import (
    MAX_DEPTH,
    Axis,
    Compensation,
    Ellipsoid,
    Gate,
    GateTree,
    Operand,
    Polygon,
    Ratio,
    Rectangle,
    Region,
    Rule,
    Unusable,
    as_matrix,
)
from cytodist.prepare.gate_files.scales import Scale

ROOT_NAME = "{http://www.isac-net.org/std/Gating-ML/v2.0/gating}Gating-ML"
SCALES = ("flin", "flog", "fasinh", "logicle", "hyperlog")
GATE_PARTS = {
    "RectangleGate": {"dimension"},
    "PolygonGate": {"dimension", "vertex"},
    "EllipsoidGate": {"dimension", "mean", "covarianceMatrix", "distanceSquare"},
    "QuadrantGate": {"divider", "Quadrant"},
    "BooleanGate": {"and", "or", "not"},
}


def _parts(element: Element) -> list[Element]:
    """Return an element's children, without the notes that the standard lets any program add."""
    return [part for part in element if part.tag != "custom_info"]


def _only_part(element: Element) -> Element:
    parts = _parts(element)
    if len(parts) != 1:
        raise PreparationError(f"its <{element.tag}> needs one part, and has {len(parts)}")
    return parts[0]


def _check_parts(gate: Element) -> None:
    if gate.tag not in GATE_PARTS:
        raise PreparationError(f"<{gate.tag}> is no gate of Gating-ML 2.0")
    for part in _parts(gate):
        if part.tag not in GATE_PARTS[gate.tag]:
            raise PreparationError(f"<{part.tag}> is no part of a <{gate.tag}> in Gating-ML 2.0")


def _channels(element: Element) -> list[str]:
    return [attribute(dimension, "name") for dimension in element.findall("fcs-dimension")]


def _bounds(transformation: Element) -> tuple[float, float]:
    low, high = elements.limits(transformation, "boundMin", "boundMax")
    return -math.inf if low is None else low, math.inf if high is None else high


def _scale(transformation: Element) -> Scale:
    transform = _only_part(transformation)
    if transform.tag not in SCALES:
        raise PreparationError(f"<{transform.tag}> is no scale of Gating-ML 2.0")
    return Scale(transform.tag, elements.scale_parameters(transform), _bounds(transformation))


def _ratio(transformation: Element) -> Ratio:
    ratio = child(transformation, "fratio")
    channels = _channels(ratio)
    if len(channels) != 2:
        raise PreparationError(f"its ratio needs two channels, and has {len(channels)}")
    a, b, c = (number(ratio, name) for name in "ABC")
    return Ratio(channels[0], channels[1], a, b, c, _bounds(transformation))


def _compensation(matrix: Element) -> Compensation:
    dyes, detectors = _channels(child(matrix, "fluorochromes")), _channels(child(matrix, "detectors"))
    rows = [values_of(spectrum, "coefficient") for spectrum in matrix.findall("spectrum")]
    if flag(matrix, "matrix-inverted-already"):
        return Compensation(dyes, detectors, as_matrix(rows, len(detectors), len(dyes)))
    return Compensation.from_spillover(dyes, detectors, rows)


def _ellipsoid(gate: Element) -> Ellipsoid:
    mean = values_of(child(gate, "mean"), "coordinate")
    size = len(elements.dimensions(gate, len(mean)))
    rows = [values_of(row, "entry") for row in child(gate, "covarianceMatrix").findall("row")]
    covariance = as_matrix(rows, size, size)
    if np.linalg.slogdet(covariance).sign <= 0:
        raise PreparationError("its covariance matrix does not describe an ellipsoid")
    return Ellipsoid(np.array(mean), covariance, number(child(gate, "distanceSquare"), "value"))


class _Document:
    """Reads gates, with the matrices and transformations that they refer to."""

    def __init__(self, root: Element) -> None:
        self.definitions: dict[tuple[str, str | None], list[Element]] = {}
        for element in root:
            self.definitions.setdefault((element.tag, element.get("id")), []).append(element)
        self.matrices: dict[str, Compensation] = {}

    def _definition(self, tag: str, id: str) -> Element:
        found = self.definitions.get((tag, id), [])
        if len(found) != 1:
            raise PreparationError(f"it refers to the {tag} '{id}', which the file defines {len(found)} times")
        return found[0]

    def _axis(self, dimension: Element) -> Axis:
        source: str | Ratio
        if (derived := dimension.find("new-dimension")) is None:
            source = attribute(child(dimension, "fcs-dimension"), "name")
        else:
            source = _ratio(self._definition("transformation", attribute(derived, "transformation-ref")))
        scale_id = dimension.get("transformation-ref")
        scale = None if scale_id is None else _scale(self._definition("transformation", scale_id))
        match dimension.get("compensation-ref"):
            case None:
                raise PreparationError(
                    "it has no 'compensation-ref', as in FlowJo's Gating-ML export (use the workspace instead)"
                )
            case "uncompensated":
                return Axis(source, None, scale)
            case "FCS":
                return Axis(source, "FCS", scale)
            case matrix_id:
                if matrix_id not in self.matrices:
                    self.matrices[matrix_id] = _compensation(self._definition("spectrumMatrix", matrix_id))
                return Axis(source, self.matrices[matrix_id], scale)

    def rule(self, gate: Element) -> Rule:
        _check_parts(gate)
        if gate.tag == "BooleanGate":
            operation = _only_part(gate)
            operands = [Operand(attribute(part, "ref"), flag(part, "use-as-complement")) for part in _parts(operation)]
            return elements.boolean(operation.tag, operands)
        dimensions = elements.dimensions(gate, 2 if gate.tag == "PolygonGate" else None)
        shape: Rectangle | Polygon | Ellipsoid
        if gate.tag == "RectangleGate":
            shape = Rectangle([elements.limits(dimension) for dimension in dimensions])
        elif gate.tag == "PolygonGate":
            shape = Polygon(elements.vertices(gate, at_least=3))
        else:
            shape = _ellipsoid(gate)
        return Region([self._axis(dimension) for dimension in dimensions], shape, flag(gate, "eventsInside", True))

    def quadrant_rule(self, gate: Element, quadrant: Element) -> Rule:
        """Return a quadrant's rule: the rectangle between the dividing values on either side of its position."""
        _check_parts(gate)
        axes, limits = [], []
        for position in quadrant.findall("position"):
            divider_id, location = attribute(position, "divider_ref"), number(position, "location")
            dividers = [divider for divider in gate.findall("divider") if divider.get("id") == divider_id]
            if len(dividers) != 1:
                raise PreparationError(f"its gate defines the divider '{divider_id}' {len(dividers)} times")
            cuts = [elements.as_number(value.text) for value in dividers[0].findall("value")]
            below, above = [cut for cut in cuts if cut <= location], [cut for cut in cuts if cut > location]
            axes.append(self._axis(dividers[0]))
            limits.append((max(below, default=None), min(above, default=None)))
        if not axes:
            raise PreparationError("its <Quadrant> has no position")
        return Region(axes, Rectangle(limits))


def _ancestry(id: str, shown_under: dict[str, str | None]) -> Iterator[str]:
    """Yield an id and then the ids above it in its path, up to the root or until one repeats."""
    seen: set[str] = set()
    current: str | None = id
    while current is not None and current not in seen:
        if len(seen) == MAX_DEPTH:
            raise ReadError(f"The gate file nests its gates more than {MAX_DEPTH} deep.")
        seen.add(current)
        yield current
        current = shown_under.get(current)


def read_gating_ml(root: Element) -> GateTree:
    """Read every gate. A quadrant's path goes through its quadrant gate, which is not itself a population."""
    document = _Document(root)
    found: list[tuple[str, str | None, Rule]] = []  # The id, the parent's id and the rule of each population.
    shown_under: dict[str, str | None] = {}  # For each id, the one before it in its path.
    for element in root:
        if not element.tag.endswith("Gate"):
            continue
        id, parent = element.get("id", ""), element.get("parent_id")
        shown_under[id] = parent
        if element.tag != "QuadrantGate":
            found.append((id, parent, elements.rule_or_reason(document.rule, element)))
            continue
        for quadrant in element.findall("Quadrant"):
            quadrant_id = quadrant.get("id", "")
            shown_under[quadrant_id] = id
            found.append((quadrant_id, parent, elements.rule_or_reason(document.quadrant_rule, element, quadrant)))
    gates: dict[str, Gate] = {}
    for id, parent, rule in found:
        elements.add_gate(gates, id, Gate("/".join(reversed(list(_ancestry(id, shown_under)))), parent, rule))
    reasons = [f" '{gate.path}': {gate.rule.reason}." for gate in gates.values() if isinstance(gate.rule, Unusable)]
    if len(reasons) == len(gates):
        raise ReadError(f"The Gating-ML file has no gate that can be applied.{''.join(reasons[:1])}")
    return GateTree(gates)
