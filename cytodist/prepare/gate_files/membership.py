"""Find the events of one sample that are in one population."""

from collections import Counter
from dataclasses import dataclass
from typing import assert_never

import numpy as np

from cytodist.errors import PreparationError
from cytodist.numeric.arrays import Array, Floats, Ints, Mask
from cytodist.prepare.gate_files.binding import Binding, Channels, WeightedSum
from cytodist.prepare.gate_files.model import Axis, Boolean, GateTree, Ratio, Region, Unusable

BLOCK_EVENTS = 2**15
COUNT_TOLERANCE_SHARE = 0.1
COUNT_TOLERANCE_EVENTS = 20
"""A count may differ from FlowJo's by `COUNT_TOLERANCE_SHARE` of FlowJo's count, plus this many events.

Some difference is expected, because FlowJo gates on binned values.
"""
WAY_OUT = "Correct the gate, choose another population, or export the population's events and use those."


@dataclass(frozen=True)
class _BoundAxis:
    axis: Axis
    channels: list[WeightedSum]
    """The one channel of the axis, or the two of its ratio."""

    def of(self, values: Array, rows: Ints) -> Floats:
        """Return the coordinate on this axis of each of these rows of a sample's events."""
        linear, ratio = self.channels[0].of(values, rows), self.axis.source
        if isinstance(ratio, Ratio):
            denominator = self.channels[1].of(values, rows) - ratio.c
            linear = np.clip(ratio.a * ((linear - ratio.b) / denominator), *ratio.bounds)
        return linear if self.axis.scale is None else self.axis.scale.of_events(linear)


def _bind_axis(axis: Axis, channels: Channels) -> _BoundAxis:
    names = [axis.source.x, axis.source.y] if isinstance(axis.source, Ratio) else [axis.source]
    return _BoundAxis(axis, [channels.resolve(name, axis) for name in names])


@dataclass(frozen=True)
class _BoundRegion:
    region: Region
    axes: list[_BoundAxis]

    def keeps(self, values: Array, rows: Ints) -> Mask:
        """Tell which of the rows the region keeps. An event whose coordinate on any axis is NaN is never kept."""
        with np.errstate(all="ignore"):
            coordinates = [axis.of(values, rows) for axis in self.axes]
            inside = self.region.shape.contains(np.column_stack(coordinates))
        has_coordinates = ~np.isnan(coordinates).any(axis=0)
        return np.asarray(has_coordinates & (inside if self.region.keeps_inside else ~inside))


class BoundPopulation:
    """The gates that one population depends on, bound to one sample's columns. The file's other gates are ignored."""

    def __init__(self, tree: GateTree, wanted: str, binding: Binding, sample_name: str) -> None:
        self.wanted, self.binding = wanted, binding
        self.rules: dict[str, _BoundRegion | Boolean] = {}
        channels, gate = Channels(binding, tree), tree.gates[wanted]
        try:
            self.gates = tree.needed_for(wanted)
            for name, gate in self.gates.items():
                match gate.rule:
                    case Region(axes=axes):
                        self.rules[name] = _BoundRegion(gate.rule, [_bind_axis(axis, channels) for axis in axes])
                    case Boolean():
                        self.rules[name] = gate.rule
                    case Unusable(reason=reason):
                        raise PreparationError(reason)
                    case _:
                        assert_never(gate.rule)
        except PreparationError as reason:
            raise PreparationError(
                f"The gate '{gate.path}' cannot be applied to '{sample_name}': {reason}. {WAY_OUT}"
            ) from None

    def _masks(self, block: Array) -> dict[str, Mask]:
        """Tell for each gate which events of a block are in its population."""
        masks: dict[str, Mask] = {}
        for name, rule in self.rules.items():
            parent = self.gates[name].parent
            mask = np.ones(len(block), bool) if parent is None else masks[parent].copy()
            if isinstance(rule, Boolean):
                operands = [~masks[each.gate] if each.is_complement else masks[each.gate] for each in rule.operands]
                mask &= np.all(operands, axis=0) if rule.operator == "and" else np.any(operands, axis=0)
            elif mask.any():
                rows = np.flatnonzero(mask)
                mask[rows] = rule.keeps(block, rows)
            masks[name] = mask
        return masks

    def _check_counts(self, counts: Counter[str]) -> None:
        for name, gate in self.gates.items():
            stored = gate.stored_count
            if stored is None or abs(counts[name] - stored) <= COUNT_TOLERANCE_EVENTS + COUNT_TOLERANCE_SHARE * stored:
                continue
            raise PreparationError(
                f"The gate '{gate.path}' holds {counts[name]:,} events of '{self.binding.sample}', but FlowJo counted "
                f"{stored:,}, so these are not the events that its author chose. Check that the workspace was made "
                "from this file and save it again in FlowJo, or export the population's events and use those."
            )

    def members(self, values: Array) -> Mask:
        """Tell which events are in the population, and refuse counts that are far from FlowJo's."""
        inside, counts = np.empty(len(values), bool), Counter[str]()
        for start in range(0, len(values), BLOCK_EVENTS):
            masks = self._masks(values[start : start + BLOCK_EVENTS])
            inside[start : start + BLOCK_EVENTS] = masks[self.wanted]
            counts.update({name: int(np.count_nonzero(mask)) for name, mask in masks.items()})
        if self.binding.is_counted_file:
            self._check_counts(counts)
        return inside
