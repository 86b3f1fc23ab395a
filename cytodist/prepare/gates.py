"""Gates: bind their names to one sample's columns, then find the events inside."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from flowutils.gating import points_in_polygon

from cytodist.errors import PreparationError
from cytodist.metadata import as_text
from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare import transforms
from cytodist.prepare.gate_files import Binding, bind, members
from cytodist.prepare.matching import Panel
from cytodist.sample import Events, Header
from cytodist.specs.base import Spec
from cytodist.specs.prepare import Combination, Gate, Label, Not, Polygon, Population, Range
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

GateFiles = Callable[[str], Path]
"""Finds a gate file from the name that a spec gives it."""


class BoundGate(Spec):
    """A gate, with what its names mean in one sample."""

    gate: Gate
    columns: dict[str, int] = {}
    labels: dict[str, tuple[int, list[str]]] = {}
    """A text column's place among the sample's labels, and its values."""
    files: dict[str, Binding] = {}


def leaves(gate: Gate | None) -> Iterator[Range | Polygon | Label | Population]:
    """Yield the gates that are not made of others."""
    if isinstance(gate, Combination):
        for part in gate.gates:
            yield from leaves(part)
    elif isinstance(gate, Not):
        yield from leaves(gate.gate)
    elif gate:
        yield gate


def gate_files_of(gate: Gate | None) -> set[str]:
    """Return the gate files that a gate takes populations from."""
    return {leaf.file for leaf in leaves(gate) if isinstance(leaf, Population)}


def bind_gate(gate: Gate, panel: Panel, header: Header, known_as: list[str], gate_files: GateFiles) -> BoundGate:
    """Find the gate's channels, labels and populations in a sample that goes by any of the names `known_as`."""
    bound = BoundGate(gate=gate)
    labels = {name_key(name): (place, values) for place, (name, values) in enumerate(header.labels.items())}
    for leaf in leaves(gate):
        if isinstance(leaf, Population):
            bound.files[leaf.file] = bind(gate_files(leaf.file), leaf.population, header, known_as)
        elif isinstance(leaf, Label) and name_key(leaf.column) in labels:
            bound.labels[leaf.column] = labels[name_key(leaf.column)]
        else:
            names = (
                leaf.channels
                if isinstance(leaf, Polygon)
                else [leaf.channel if isinstance(leaf, Range) else leaf.column]
            )
            others = f" (its text columns: {quoted(header.labels)})" if header.labels else ""
            bound.columns.update({name: panel.require(name, f"to gate on{others}") for name in names})
        if isinstance(leaf, Polygon) and "auto" in dict(leaf.transform if leaf.transform != "none" else {}).values():
            raise PreparationError("The transform of a polygon gate needs its parameters as numbers.")
    return bound


def check_labels(gate: Gate, bound: list[BoundGate]) -> None:
    """Refuse a label value that no sample has, which is a slip and not an empty population."""
    for leaf in leaves(gate):
        if isinstance(leaf, Label) and all(leaf.column in each.labels for each in bound):
            known = sorted({value for each in bound for value in each.labels[leaf.column][1]})
            if unknown := [value for value in map(as_text, leaf.values) if value not in known]:
                raise PreparationError(
                    f"No event has {quoted(unknown)} in '{leaf.column}'. It holds {quoted(known, 30)}."
                )


class Gating:
    """A bound gate at work on one sample's events, a block at a time."""

    def __init__(self, bound: BoundGate, events: Events, gate_files: GateFiles) -> None:
        self.bound, self.events = bound, events
        self.populations = {
            leaf: members(gate_files(leaf.file), leaf.population, bound.files[leaf.file], events.values)
            for leaf in leaves(bound.gate)
            if isinstance(leaf, Population)
        }

    def inside(self, gate: Gate, rows: slice, values: Mapping[str, Floats]) -> Mask:
        """Tell which of the rows are in a gate, given their compensated values in the bound columns."""
        if isinstance(gate, Combination):
            combine = np.logical_and if gate.type == "and" else np.logical_or
            return np.asarray(combine.reduce([self.inside(part, rows, values) for part in gate.gates]))
        if isinstance(gate, Not):
            return ~self.inside(gate.gate, rows, values)
        if isinstance(gate, Population):
            return self.populations[gate][rows]
        if isinstance(gate, Range):
            low, high = -np.inf if gate.min is None else gate.min, np.inf if gate.max is None else gate.max
            return (values[gate.channel] >= low) & (values[gate.channel] < high)
        if isinstance(gate, Polygon):
            points = transforms.apply(gate.transform, np.column_stack([values[name] for name in gate.channels]))
            return np.asarray(
                points_in_polygon(transforms.apply(gate.transform, np.array(gate.vertices)), points), bool
            )
        wanted = set(map(as_text, gate.values))
        if gate.column in values:
            return np.isin(
                values[gate.column], [v for v in np.unique(values[gate.column]).tolist() if as_text(v) in wanted]
            )
        place, known = self.bound.labels[gate.column]
        assert self.events.labels is not None
        return np.isin(self.events.labels[rows, place], [code for code, value in enumerate(known) if value in wanted])
