"""The step that keeps only the events inside a gate."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, Self, assert_never

import numpy as np
from flowutils.gating import points_in_polygon
from pydantic import BaseModel

from cytodist.errors import PreparationError
from cytodist.metadata import as_text
from cytodist.numeric.arrays import Floats, Ints, Mask
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.functions import transformed
from cytodist.prepare.gate_files import Binding, bind, members
from cytodist.prepare.step import Block, Operation, PerSample, RawSample, Removal, Step
from cytodist.specs.prepare import Combination, Gate, Label, Not, Polygon, Population, Prepare, Range, simple_gates
from cytodist.text.json import digest
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

OUTSIDE_GATE = Removal("gate", "the gate")


class GateNames(BaseModel):
    """The columns, text columns and gate-file bindings that the names in a gate refer to, in one sample."""

    columns: dict[str, int] = {}
    labels: dict[str, tuple[int, list[str]]] = {}
    """For a text column, its index among the sample's labels, and its distinct values."""
    files: dict[str, Binding] = {}


def _channel_names(gate: Range | Polygon | Label) -> Sequence[str]:
    match gate:
        case Range():
            return [gate.channel]
        case Polygon():
            return gate.channels
        case Label():
            return [gate.column]


def _label_texts(gate: Label) -> list[str]:
    """Return a label gate's values as text in Unicode NFC, the form in which the table reader stores labels."""
    return [unicodedata.normalize("NFC", as_text(value)) for value in gate.values]


def _find_names(gate: Gate, cohort: Cohort, index: int) -> GateNames:
    """Find a gate's channels, text columns and populations in one sample."""
    (info, header, file), names = cohort.samples[index], GateNames()
    labels = {name_key(name): (position, values) for position, (name, values) in enumerate(header.labels.items())}
    for part in simple_gates(gate):
        if isinstance(part, Population):
            known_as = [info.name, file] if file else [info.name]
            names.files[part.file] = bind(cohort.gate_files[part.file], part.population, header, known_as)
        elif isinstance(part, Label) and name_key(part.column) in labels:
            names.labels[part.column] = labels[name_key(part.column)]
        else:
            purpose = f"to gate on (its text columns: {quoted(header.labels)})" if header.labels else "to gate on"
            names.columns |= {name: cohort.channels[index].require(name, purpose) for name in _channel_names(part)}
    return names


def _check_gate(gate: Gate, names: Sequence[GateNames]) -> None:
    """Refuse a polygon whose transform has an "auto" parameter, and a label that no sample has (probably a typo)."""
    for part in simple_gates(gate):
        if isinstance(part, Polygon) and part.transform != "none" and "auto" in dict(part.transform).values():
            raise PreparationError("The transform of a polygon gate needs its parameters as numbers.")
        if isinstance(part, Label) and all(part.column in own.labels for own in names):
            known = sorted({value for own in names for value in own.labels[part.column][1]})
            if unknown := [value for value in _label_texts(part) if value not in known]:
                raise PreparationError(
                    f"No event has {quoted(unknown)} in '{part.column}'. It holds {quoted(known, 30)}."
                )


class _SampleGate:
    """Applies a gate to one sample.

    Populations from gate files are computed up front for all the sample's events, and not block by block.
    """

    def __init__(self, gate: Gate, names: GateNames, sample: RawSample) -> None:
        self.names, self.events = names, sample.events
        self.populations = {
            part: members(sample.gate_file(part.file), part.population, names.files[part.file], sample.events.values)
            for part in simple_gates(gate)
            if isinstance(part, Population)
        }

    def _has_label(self, gate: Label, rows: Ints, channels: Mapping[str, Floats]) -> Mask:
        wanted = set(_label_texts(gate))
        if (numbers := channels.get(gate.column)) is not None:
            return np.isin(numbers, [number for number in np.unique(numbers).tolist() if as_text(number) in wanted])
        position, texts = self.names.labels[gate.column]
        assert self.events.labels is not None
        return np.isin(self.events.labels[rows, position], [code for code, text in enumerate(texts) if text in wanted])

    def contains(self, gate: Gate, rows: Ints, channels: Mapping[str, Floats]) -> Mask:
        """Tell which of the rows are inside a gate, given their compensated values in the channels that it names."""
        match gate:
            case Combination():
                combine = np.logical_and if gate.type == "and" else np.logical_or
                return np.asarray(combine.reduce([self.contains(part, rows, channels) for part in gate.gates]))
            case Not():
                return ~self.contains(gate.gate, rows, channels)
            case Population():
                return self.populations[gate][rows]
            case Range():
                low, high = -np.inf if gate.min is None else gate.min, np.inf if gate.max is None else gate.max
                return (channels[gate.channel] >= low) & (channels[gate.channel] < high)
            case Polygon():
                points = transformed(np.column_stack([channels[name] for name in gate.channels]), gate.transform)
                return np.asarray(points_in_polygon(transformed(np.array(gate.vertices), gate.transform), points), bool)
            case Label():
                return self._has_label(gate, rows, channels)
            case _:
                assert_never(gate)


class GateStep(Step, frozen=True):
    name: Literal["gate"] = "gate"
    gate: Gate
    names: PerSample[GateNames]

    @classmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        if (gate := cohort.spec.gate) is None:
            return None
        names = [_find_names(gate, cohort, index) for index in range(len(cohort.samples))]
        _check_gate(gate, names)
        for used, own in zip(cohort.used_columns, names, strict=True):
            used.update(own.columns.values())
        return cls(gate=gate, names=PerSample[GateNames].of(names, GateNames.model_dump_json))

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        if spec.gate is None:
            return None
        return f"gated ({spec.gate.population if isinstance(spec.gate, Population) else spec.gate.type})"

    def key(self, index: int) -> str:
        return digest(self.gate, self.names.key(index))

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation:
        names = self.names[sample.index]
        gate = _SampleGate(self.gate, names, sample)

        def apply(block: Block) -> None:
            channels = dict(zip(names.columns, block.values.T[len(wanted) :], strict=True))
            block.values = block.values[:, : len(wanted)]
            if len(block.rows):
                block.keep_only(gate.contains(self.gate, block.rows, channels), OUTSIDE_GATE)

        return Operation([*wanted, *names.columns.values()], apply)
