"""Read the XML elements that Gating-ML files and FlowJo workspaces have in common.

The message of a `PreparationError` here is only a clause, in which "it" is the gate that is being read. The gate's name
is put in front of the clause later, as the module `model` explains.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVarTuple
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser, parse

import numpy as np

from cytodist.errors import PreparationError, ReadError
from cytodist.numeric.arrays import Floats
from cytodist.prepare.gate_files.model import Boolean, Gate, Operand, Rule, Unusable
from cytodist.prepare.gate_files.scales import FLOWKIT_TRANSFORMS

Arguments = TypeVarTuple("Arguments")


def _without_namespace(name: str) -> str:
    return name.rpartition("}")[2]


class _Builder(TreeBuilder):
    """Builds a tree whose names have no namespaces, and notes the full name of its root."""

    root_name = ""

    def doctype(self, *_: object) -> None:
        raise ReadError("A gate file may not have a DOCTYPE.")

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self.root_name = self.root_name or tag
        return super().start(
            _without_namespace(tag), {_without_namespace(name): value for name, value in attributes.items()}
        )

    def end(self, tag: str, /) -> Element:
        return super().end(_without_namespace(tag))


def read_xml(path: Path) -> tuple[str, Element]:
    """Parse an XML file. Return the root's tag with its namespace, and the root element with namespaces removed."""
    builder = _Builder()
    try:
        root = parse(path, XMLParser(target=builder)).getroot()
    except ReadError:
        raise
    except (ParseError, LookupError, ValueError) as error:
        raise ReadError(f"The gate file is not XML that can be read: {error}") from None
    return builder.root_name, root


def child(element: Element, tag: str) -> Element:
    """Return the only child with this tag."""
    found = element.findall(tag)
    if len(found) != 1:
        raise PreparationError(f"its <{element.tag}> needs one <{tag}>, and has {len(found)}")
    return found[0]


def attribute(element: Element, name: str) -> str:
    """Return an attribute that the element must have."""
    if name not in element.attrib:
        raise PreparationError(f"its <{element.tag}> has no '{name}'")
    return element.attrib[name]


def as_number(text: str | None) -> float:
    """Read a number, which may be infinite but not NaN."""
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise PreparationError(f"it has '{(text or '')[:40]}' in place of a number")
    return value


def number(element: Element, name: str) -> float:
    """Return an attribute that must be a finite number."""
    value = as_number(attribute(element, name))
    if math.isinf(value):
        raise PreparationError(f"the '{name}' of its <{element.tag}> is infinite")
    return value


def values_of(element: Element, tag: str) -> list[float]:
    """Return the numbers in a row of coordinates, coefficients or entries."""
    return [number(cell, "value") for cell in element.findall(tag)]


def flag(element: Element, name: str, default: bool = False) -> bool:
    """Read one of XML's Booleans, which are written as words or as digits."""
    if name not in element.attrib:
        return default
    text = element.attrib[name].strip()
    if text not in ("true", "1", "false", "0"):
        raise PreparationError(f"its '{name}' is '{text[:40]}', which is neither true nor false")
    return text in ("true", "1")


def limits(element: Element, lower: str = "min", upper: str = "max") -> tuple[float | None, float | None]:
    """Read the two ends of a range, either of which may be left out."""
    low, high = (as_number(element.get(name)) if name in element.attrib else None for name in (lower, upper))
    if low is not None and high is not None and low > high:
        raise PreparationError(f"its '{lower}' is above its '{upper}'")
    return low, high


def vertices(element: Element, at_least: int) -> Floats:
    """Return a shape's vertices, with one row of two coordinates for each."""
    points = [values_of(vertex, "coordinate") for vertex in element.findall("vertex")]
    if len(points) < at_least or any(len(point) != 2 for point in points):
        raise PreparationError(f"its <{element.tag}> needs {at_least} or more vertices of two coordinates")
    return np.array(points)


def dimensions(gate: Element, count: int | None = None) -> list[Element]:
    """Return a gate's dimensions. There must be at least one, and exactly `count` if that is given."""
    found = gate.findall("dimension")
    if not found or count not in (None, len(found)):
        raise PreparationError(f"its <{gate.tag}> has {len(found)} dimensions")
    return found


def scale_parameters(transform: Element) -> tuple[float, ...]:
    """Return a transform's parameters, in the order in which FlowKit takes them."""
    return tuple(number(transform, name) for name in FLOWKIT_TRANSFORMS[transform.tag].attributes)


def boolean(operator: str, operands: list[Operand]) -> Boolean:
    """Make an `and`, `or` or `not` gate."""
    if not operands or (operator == "not" and len(operands) > 1):
        raise PreparationError(f"its '{operator}' has {len(operands)} operands")
    if operator == "not":
        return Boolean("and", [Operand(operands[0].gate, not operands[0].is_complement)])
    return Boolean("or" if operator == "or" else "and", operands)


def rule_or_reason(read: Callable[[*Arguments], Rule], *elements: *Arguments) -> Rule:
    """Call `read` on a gate's elements, and return the rule.

    If `read` raises `PreparationError`, return an `Unusable` rule, whose reason is shown when a job asks for that gate.
    """
    try:
        return read(*elements)
    except PreparationError as error:
        return Unusable(str(error))


def add_gate(gates: dict[str, Gate], name: str, gate: Gate) -> None:
    """Add a gate under a name. If another gate has that name already, the name becomes unusable."""
    gates[name] = Gate(gate.path, gate.parent, Unusable("two gates have its name")) if name in gates else gate
