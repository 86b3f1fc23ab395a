"""The contents of a gate file, in the same form for both formats. Nothing here changes once the file is read.

A gate that cannot be applied raises `PreparationError` with a clause that gives the reason, such as "its matrix is
singular". The code that asked for the gate makes the full message by putting the gate's name in front.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

import numpy as np
from flowutils.gating import points_in_ellipsoid, points_in_polygon

from cytodist.errors import PreparationError
from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.gate_files.scales import Scale

MAX_DEPTH = 100
"""How deeply gates may be nested."""


@dataclass(frozen=True)
class Compensation:
    """A compensation or unmixing matrix. Dye j is the sum of the detectors, weighted by column j of `unmixing`."""

    dyes: Sequence[str]
    detectors: Sequence[str]
    unmixing: Floats

    @classmethod
    def from_spillover(cls, dyes: Sequence[str], detectors: Sequence[str], rows: Sequence[Sequence[float]]) -> Self:
        """Invert a matrix with a row for each dye, by least squares if there are more detectors than dyes."""
        spillover = as_matrix(rows, len(dyes), len(detectors))
        if np.linalg.matrix_rank(spillover) < len(dyes):
            raise PreparationError("its spillover matrix is singular")
        invert = np.linalg.inv if len(dyes) == len(detectors) else np.linalg.pinv
        return cls(dyes, detectors, np.asarray(invert(spillover), np.float64))


def as_matrix(rows: Sequence[Sequence[float]], height: int, width: int) -> Floats:
    """Return rows of numbers as an array, if they have the shape that they should."""
    if not rows or len(rows) != height or any(len(row) != width for row in rows):
        raise PreparationError(f"it needs a matrix of {height} by {width} numbers, and the one given is damaged")
    return np.array(rows, np.float64)


@dataclass(frozen=True)
class Ratio:
    """Gating-ML's ratio of the channels x and y: a * (x - b) / (y - c), clipped to `bounds`."""

    x: str
    y: str
    a: float
    b: float
    c: float
    bounds: tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """One dimension of a gate."""

    source: str | Ratio
    compensation: Compensation | Literal["FCS"] | None
    """A matrix from the gate file, "FCS" for the sample's own matrix, or None for no compensation."""
    scale: Scale | None
    time_gain: float | None = None
    """What a workspace multiplies the stored time by, in place of $TIMESTEP."""


@dataclass(frozen=True)
class Rectangle:
    limits: Sequence[tuple[float | None, float | None]]
    """For each axis, a lower limit that is included and an upper one that is not. None leaves a side open."""

    def contains(self, points: Floats) -> Mask:
        inside = np.ones(len(points), bool)
        for values, (low, high) in zip(points.T, self.limits, strict=True):
            if low is not None:
                inside &= values >= low
            if high is not None:
                inside &= values < high
        return inside


@dataclass(frozen=True)
class Polygon:
    vertices: Floats

    def contains(self, points: Floats) -> Mask:
        return np.asarray(points_in_polygon(self.vertices, points), bool)


@dataclass(frozen=True)
class Ellipsoid:
    mean: Floats
    covariance: Floats
    distance_square: float

    def contains(self, points: Floats) -> Mask:
        return np.asarray(points_in_ellipsoid(self.covariance, self.mean, self.distance_square, points), bool)


@dataclass(frozen=True)
class Region:
    """A shape whose coordinates are on the scales of its axes."""

    axes: Sequence[Axis]
    shape: Rectangle | Polygon | Ellipsoid
    keeps_inside: bool = True


@dataclass(frozen=True)
class Operand:
    gate: str
    is_complement: bool = False


@dataclass(frozen=True)
class Boolean:
    """The intersection or union of other populations. NOT is written as an "and" of one complemented operand."""

    operator: Literal["and", "or"]
    operands: Sequence[Operand]


@dataclass(frozen=True)
class Unusable:
    """A gate that cannot be applied. Only the populations that depend on this gate are refused."""

    reason: str


Rule = Region | Boolean | Unusable


@dataclass(frozen=True)
class Gate:
    """A population: the events of its parent that its rule keeps."""

    path: str
    parent: str | None
    rule: Rule
    stored_count: int | None = None
    """The number of events that FlowJo counted in this population, if the workspace records it."""

    def depends_on(self) -> list[str]:
        """Return the gates that must be applied before this one: its parent and its operands."""
        operands = [operand.gate for operand in self.rule.operands] if isinstance(self.rule, Boolean) else []
        return operands if self.parent is None else [self.parent, *operands]


@dataclass(frozen=True)
class GateTree:
    """The gates of a Gating-ML file, or of one sample in a workspace. Only a workspace sets the other fields."""

    gates: Mapping[str, Gate]
    """The gates, by the name that other gates use to refer to them: an id in Gating-ML, or a path in a workspace."""
    sample: str = ""
    sample_key: str = ""
    """The `match_key` of the sample's name."""
    file_key: str = ""
    """The `match_key` of the name of the sample's file."""
    original_file: str = ""
    """The $FIL keyword."""
    events: int | None = None
    channels: Sequence[str] = field(default_factory=list)
    time_step: float = 1

    def needed_for(self, wanted: str) -> dict[str, Gate]:
        """Return a gate and every gate that it depends on, ordered so that each comes after its dependencies."""
        needs: dict[str, list[str]] = {}
        waiting = [wanted]
        while waiting:
            name = waiting.pop()
            if name not in self.gates:
                raise PreparationError(f"it refers to '{name}', which is not a population in the file")
            if name not in needs:
                needs[name] = self.gates[name].depends_on()
                waiting += needs[name]
        try:
            return {name: self.gates[name] for name in TopologicalSorter(needs).static_order()}
        except CycleError:
            raise PreparationError("its gates refer to each other in a circle") from None
