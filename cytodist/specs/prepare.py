"""How events are prepared before they are summarised."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from cytodist.limits import MAX_GATE_DEPTH
from cytodist.specs.base import Name, Spec, short_number
from cytodist.specs.cleaning import Clean, Switch
from cytodist.specs.fields import Auto, Positive, Value
from cytodist.specs.normalization import Normalize


class Arcsinh(Spec):
    """arcsinh(x / cofactor)."""

    type: Literal["arcsinh"] = "arcsinh"
    cofactor: Positive | Auto = "auto"

    @property
    def phrase(self) -> str:
        return f"arcsinh(x / {short_number(self.cofactor)})"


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

    @property
    def phrase(self) -> str:
        return f"the logicle function (T {short_number(self.t)}, W {short_number(self.w)}, M {self.m:g}, A {self.a:g})"


class Log(Spec):
    """log10(x), with values below `floor` raised to it."""

    type: Literal["log"] = "log"
    floor: Positive = 1

    @property
    def phrase(self) -> str:
        return f"log10 (floor {self.floor:g})"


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
    """Events with min <= value < max in one channel. The bounds are in the file's units after compensation."""

    type: Literal["range"] = "range"
    channel: Name
    min: float | None = None
    max: float | None = None


class Polygon(Spec):
    """Events inside a polygon in two channels.

    The vertices are in the file's units after compensation. The edges are straight on the scale of `transform`.
    """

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
    """Events in a population of a Gating-ML file or FlowJo workspace.

    On a server, `file` is the id of an uploaded gate file. In the Python library it is a path.
    """

    type: Literal["population"] = "population"
    file: Name
    population: Name

    @field_validator("file", mode="before")
    @classmethod
    def _path_as_text(cls, file: object) -> object:
        return str(file) if isinstance(file, PurePath) else file


class Combination(Spec):
    """Events that are in all of the gates ("and"), or in any of them ("or")."""

    type: Literal["and", "or"]
    gates: list["Gate"] = Field(min_length=1, max_length=256)


class Not(Spec):
    """Events outside a gate."""

    type: Literal["not"] = "not"
    gate: "Gate"


Gate = Annotated[Range | Polygon | Label | Population | Combination | Not, Field(discriminator="type")]
Levels = dict[Name, float | Auto] | Auto


def _parts(gate: Gate | None) -> list[Gate]:
    return gate.gates if isinstance(gate, Combination) else [gate.gate] if isinstance(gate, Not) else []


def _depth(gate: Gate | None) -> int:
    return 1 + max(map(_depth, _parts(gate)), default=0)


def simple_gates(gate: Gate | None) -> Iterator[Range | Polygon | Label | Population]:
    """Yield the gates inside a gate that do not combine or negate other gates."""
    if isinstance(gate, Range | Polygon | Label | Population):
        yield gate
    for part in _parts(gate):
        yield from simple_gates(part)


class GroupedThresholds(Spec):
    """Thresholds that differ between samples.

    If `by` is "sample", the keys of `values` are the samples' ids or names. Otherwise `by` is a metadata key, and the
    keys of `values` are its values.
    """

    by: Name
    values: dict[str, Levels] = {}
    default: Levels = {}


class Valley(Spec):
    """A dip between two peaks of a channel's density. Positions are on the transformed scale."""

    position: float
    lower_peak: float
    upper_peak: float
    threshold: float = Field(description="The position in the file's units")
    share_below: float
    depth: float = Field(description="How far the density falls from the smaller peak, as a share of the events")
    is_alone: bool = Field(description="Whether the channel has no other valley in this sample")
    splits_negatives: bool = Field(
        description="Whether the valley lies among the events around zero, which a transform can pull into two peaks"
    )


class Standardizing(Spec):
    """The mean that is subtracted from each transformed channel, and the spread that it is then divided by."""

    mean: dict[Name, Value]
    spread: dict[Name, Positive]


class Aliases(Spec):
    """The one part of the preparation that can be added to a reference's own."""

    aliases: dict[Name, Name] = Field(description="For a name in the samples, the name that the reference uses")


class Prepare(Spec):
    """How events are prepared.

    The steps run in this order: drop impossible events, clean up, compensate, gate, normalise the batches, and then
    either apply thresholds, or transform and standardise.
    """

    channels: list[Name] | None = Field(
        None, min_length=1, max_length=1024, description="Names or markers, in which * stands for any text"
    )
    aliases: dict[Name, Name] = {}
    panel: PanelTable | None = Field(None, exclude_if=lambda panel: panel is None)
    impossible: Literal["drop", "keep"] = Field(
        "drop",
        description="What to do with events whose values no instrument could have given",
        exclude_if=lambda choice: choice == "drop",
    )
    clean: Switch | Clean = Field(
        "auto", description="Remove disturbed stretches of time, margin events, beads, debris, doublets and dead cells"
    )
    compensation: Literal["auto", "none", "file"] | Matrix | MatrixTable = "auto"
    check_compensation: bool = Field(
        True,
        description="Whether to skip the matrix for a sample that shows no spillover, and so is compensated already",
        exclude_if=lambda checks: checks,
    )
    gate: Gate | None = None
    normalize: Normalize | None = Field(None, exclude_if=lambda normalize: normalize is None)
    transform: Transform | Auto | dict[Name, Transform | Auto] = "auto"
    thresholds: Levels | GroupedThresholds | None = None
    valleys: dict[Name, Valley] = Field(
        {},
        description="For each channel, the valley in which automatic thresholds must lie. A reference fills this in.",
        exclude_if=lambda valleys: not valleys,
    )
    standardize: bool | Standardizing = False

    @property
    def cleaning(self) -> Clean | None:
        """The steps of clean-up, or None if there is none."""
        return self.clean if isinstance(self.clean, Clean) else Clean() if self.clean in ("auto", True) else None

    @property
    def gate_files(self) -> set[str]:
        """The gate files that the gate takes populations from."""
        return {gate.file for gate in simple_gates(self.gate) if isinstance(gate, Population)}

    @property
    def thresholds_by_sample(self) -> list[str]:
        """The names and ids of the samples that have thresholds of their own."""
        grouped = self.thresholds
        return list(grouped.values) if isinstance(grouped, GroupedThresholds) and grouped.by == "sample" else []

    def without_thresholds_of(self, sample: str) -> Self:
        """Return the preparation without the thresholds of one of `thresholds_by_sample`."""
        assert isinstance(self.thresholds, GroupedThresholds)
        others = {name: levels for name, levels in self.thresholds.values.items() if name != sample}
        return self.model_copy(update={"thresholds": self.thresholds.model_copy(update={"values": others})})

    def transform_of(self, channel: str) -> Transform:
        """Return the transform of one of `channels`. The spec must be resolved, so that no transform is "auto"."""
        transform = self.transform[channel] if isinstance(self.transform, dict) else self.transform
        assert transform != "auto"
        return transform

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if _depth(self.gate) > MAX_GATE_DEPTH:
            raise ValueError(f"Gates are limited to {MAX_GATE_DEPTH} levels of nesting")
        if self.thresholds is not None and self.standardize:
            raise ValueError("Thresholded events are 0 or 1 and cannot be standardised too")
        return self
