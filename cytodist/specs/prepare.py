"""How events are prepared before they are summarised."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cytodist.limits import MAX_GATE_DEPTH
from cytodist.specs.base import Name, Spec

Auto = Literal["auto"]
Scale = Annotated[float, Field(ge=1e-100, le=1e100)]
Value = Annotated[float, Field(ge=-1e150, le=1e150)]


class Arcsinh(Spec):
    """arcsinh(x / cofactor)."""

    type: Literal["arcsinh"] = "arcsinh"
    cofactor: Scale | Auto = "auto"


class Logicle(Spec):
    """The logicle scale with Gating-ML's parameters; `t` maps to 1."""

    type: Literal["logicle"] = "logicle"
    t: Annotated[float, Field(ge=1, le=1e15)] | Auto = "auto"
    w: Annotated[float, Field(ge=0)] | Auto = "auto"
    m: float = Field(4.5, ge=1, le=20)
    a: float = Field(0, ge=0)

    @model_validator(mode="after")
    def _widths_fit(self) -> Self:
        if 2 * (0 if self.w == "auto" else self.w) + self.a > self.m:
            raise ValueError("A logicle scale needs 2w + a <= m")
        return self


class Log(Spec):
    """log10(x), with values below `floor` raised to it."""

    type: Literal["log"] = "log"
    floor: Scale = 1


Function = Annotated[Arcsinh | Logicle | Log, Field(discriminator="type")]
Transform = Function | Literal["none"]


class Matrix(Spec):
    """A spillover matrix: row i holds the share of dye i that each detector sees."""

    channels: list[Name] = Field(min_length=1, max_length=1024)
    matrix: list[list[Value]]

    @model_validator(mode="after")
    def _square(self) -> Self:
        if {len(self.matrix), *map(len, self.matrix)} != {len(self.channels)}:
            raise ValueError("The matrix needs one row and one column for each channel")
        return self


class MatrixTable(Spec):
    """A spillover matrix as the text of a CSV or TSV file."""

    table: str = Field(max_length=2**24)


class PanelTable(Spec):
    """The text of a CSV or TSV file with the columns channel, marker and, optionally, kind."""

    table: str = Field(max_length=2**20)


class Range(Spec):
    """min <= value < max, in the file's units after compensation."""

    type: Literal["range"] = "range"
    channel: Name
    min: float | None = None
    max: float | None = None


class Polygon(Spec):
    """Vertices are in the file's units after compensation. Edges are straight on the scale of `transform`."""

    type: Literal["polygon"] = "polygon"
    channels: tuple[Name, Name]
    vertices: list[tuple[Value, Value]] = Field(min_length=3, max_length=10_000)
    transform: Transform = "none"


class Label(Spec):
    """Events whose label column holds one of the values."""

    type: Literal["label"] = "label"
    column: Name
    values: list[str | float] = Field(min_length=1)


class Population(Spec):
    """A population of a Gating-ML file or FlowJo workspace: a stored file's id, or a path in the library."""

    type: Literal["population"] = "population"
    file: Name
    population: Name


class Combination(Spec):
    """Events in all of the gates, or in any."""

    type: Literal["and", "or"]
    gates: list["Gate"] = Field(min_length=1, max_length=256)


class Not(Spec):
    """Events outside a gate."""

    type: Literal["not"] = "not"
    gate: "Gate"


Gate = Annotated[Range | Polygon | Label | Population | Combination | Not, Field(discriminator="type")]
Levels = dict[Name, float | Auto] | Auto


def _depth(gate: Gate | None) -> int:
    parts = gate.gates if isinstance(gate, Combination) else [gate.gate] if isinstance(gate, Not) else []
    return 1 + max(map(_depth, parts), default=0)


class GroupedThresholds(Spec):
    """Thresholds that differ by sample (`by` is "sample"; keys are ids or names) or by a metadata key."""

    by: Name
    values: dict[str, Levels] = {}
    default: Levels = {}


class Standardizing(Spec):
    """What is taken off each transformed channel, and what it is then divided by."""

    mean: dict[Name, Value]
    spread: dict[Name, Scale]


class Prepare(Spec):
    """Steps run in this order: compensate, gate, then either threshold, or transform and standardise."""

    channels: list[Name] | None = Field(
        None, min_length=1, max_length=1024, description="Names or markers. In one, * stands for any text."
    )
    aliases: dict[Name, Name] = {}
    panel: PanelTable | None = Field(None, exclude_if=lambda panel: panel is None)
    impossible: Literal["drop", "keep"] = Field(
        "drop",
        description="What to do with events whose values no instrument could have given",
        exclude_if=lambda choice: choice == "drop",
    )
    compensation: Literal["auto", "none", "file"] | Matrix | MatrixTable = "auto"
    check_compensation: bool = Field(
        True,
        description="Whether a matrix is skipped where the events lack its spill, and so are compensated already",
        exclude_if=lambda checks: checks,
    )
    gate: Gate | None = None
    transform: Transform | Auto | dict[Name, Transform | Auto] = "auto"
    thresholds: Levels | GroupedThresholds | None = None
    standardize: bool | Standardizing = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if _depth(self.gate) > MAX_GATE_DEPTH:
            raise ValueError(f"Gates are limited to {MAX_GATE_DEPTH} levels of nesting")
        if self.thresholds is not None and self.standardize:
            raise ValueError("Thresholded events are 0 or 1 and cannot be standardised too")
        return self
