"""Find a sample in a workspace, and the channels of a gate in a sample."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cytodist.errors import PreparationError
from cytodist.io.files import match_key
from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.prepare.gate_files.flowjo import flowjo_name
from cytodist.prepare.gate_files.model import Axis, Compensation, GateTree
from cytodist.sample import Header, Spillover
from cytodist.specs.base import Spec
from cytodist.text.messages import quoted
from cytodist.text.names import is_compensated, name_key


class Binding(Spec):
    """What must be known about one sample to apply a gate file to it.

    Bindings are stored with jobs, so a new field needs a default for the older jobs to load.
    """

    sample: str
    """The sample's name in the workspace."""
    names: list[str]
    """The name of each channel."""
    markers: list[str]
    spillover: Spillover | None
    time_scales: list[float]
    """What each channel's values are multiplied by: $TIMESTEP for the time channel, and 1 for the others."""
    sample_index: int | None = None
    """The sample's index in the workspace, where names can repeat. A job stored by 0.1.0 has only the name."""
    is_counted_file: bool = False
    """Whether the sample is the same file that FlowJo used to compute the counts in the workspace."""


def find_sample(trees: Sequence[GateTree], header: Header, known_as: Sequence[str]) -> int:
    """Return the index of the sample in a workspace. It is looked up by the names in `known_as`, and then by $FIL."""
    keys = [match_key(name) for name in known_as]
    original = header.original_file
    searches = [
        *([k for k, tree in enumerate(trees) if key in (tree.sample_key, tree.file_key)] for key in keys),
        [k for k, tree in enumerate(trees) if original and original in (tree.sample, tree.original_file)],
    ]
    found = next(filter(None, searches), [])
    if not found:
        raise PreparationError(
            f"The workspace has no gates for '{known_as[0]}'. It has {quoted(tree.sample for tree in trees)}."
        )
    tie_breaks: list[Callable[[GateTree], bool]] = [
        lambda tree: tree.original_file == original,
        lambda tree: tree.events == header.events,
        lambda tree: tree.file_key in keys,
    ]
    for fits in tie_breaks:
        found = [k for k in found if fits(trees[k])] or found
    if len(found) > 1:
        raise PreparationError(
            f"The workspace has {len(found)} samples that could be '{known_as[0]}', and their events, $FIL and file "
            "names do not tell which is meant. Remove the others from a copy of the workspace, or give each its own "
            "name."
        )
    return found[0]


def is_counted_file(tree: GateTree, header: Header) -> bool:
    """Tell whether a sample is the file that FlowJo counted, and not a subsample or an export of it.

    It must have the same number of events and the same $FIL, and no channel that the workspace does not list.
    """
    channels = {flowjo_name(channel.name) for channel in header.channels}
    return (
        tree.events == header.events
        and tree.original_file == (header.original_file or "")
        and (not tree.channels or channels <= set(tree.channels))
    )


class WeightedSum(NamedTuple):
    """A channel as a gate sees it: one of the sample's columns, or several if it is compensated."""

    columns: list[int]
    weights: Floats

    def of(self, values: Array, rows: Ints) -> Floats:
        """Return the channel's value in these rows of a sample's events."""
        return np.asarray(values[rows[:, np.newaxis], self.columns] @ self.weights)


class Channels:
    """One sample's columns, under the names that gate files use."""

    def __init__(self, binding: Binding, tree: GateTree) -> None:
        self.binding, self.tree = binding, tree
        self.names = [flowjo_name(name) for name in binding.names]
        self.compensated = [k for k, name in enumerate(self.names) if is_compensated(name)]

    def _find(self, name: str) -> int | None:
        """Return the column with this name or marker. Compensation marks, such as `Comp-` and `<>`, count as equal."""
        compensated = [k for k in self.compensated if name_key(self.names[k]) == name_key(name)]
        found = (
            [k for k, own in enumerate(self.binding.names) if own == name]
            or [k for k, own in enumerate(self.names) if own == flowjo_name(name)]
            or [k for k, marker in enumerate(self.binding.markers) if marker == name and k not in compensated]
        )
        if not found and is_compensated(name):
            found = compensated
        if len(found) > 1:
            raise PreparationError(f"'{name}' could mean any of {quoted(self.binding.names[k] for k in found)}")
        return found[0] if found else None

    def _require(self, name: str) -> int:
        column = self._find(name)
        if column is None:
            raise PreparationError(f"it needs the channel '{name}', and the sample has {quoted(self.names, 60)}")
        return column

    def _dye(self, matrix: Compensation, dye: int) -> WeightedSum:
        """Return the weighted sum of detectors that gives the matrix's dye at this index."""
        weights = matrix.unmixing[:, dye]
        detectors = [detector for detector, weight in zip(matrix.detectors, weights, strict=True) if weight != 0]
        if is_compensated(matrix.dyes[dye]) and any(self._find(detector) is None for detector in detectors):
            exported = self._find(matrix.dyes[dye])  # An export may hold the compensated channels alone.
            if exported is not None:
                return WeightedSum([exported], np.ones(1))
        return WeightedSum([self._require(detector) for detector in detectors], weights[weights != 0])

    def _compensation(self, axis: Axis, column: int) -> Compensation | None:
        """Return the matrix that an axis asks for. The sample's own matrix is used only if it covers `column`."""
        if axis.compensation != "FCS":
            return axis.compensation
        own = self.binding.spillover
        if own is None or (own.matrix and column not in map(self._find, own.channels)):
            return None
        if not own.matrix:
            raise PreparationError("it uses the sample's own spillover matrix, which is damaged")
        return Compensation.from_spillover(own.channels, own.channels, own.matrix)

    def _gain(self, axis: Axis, column: int) -> float:
        """Return the factor that converts a column to the gate's units: 1 for every channel except time."""
        time_step = self.binding.time_scales[column]
        if axis.time_gain is None:
            return time_step
        if name_key(self.names[column]) == "time" and time_step == 1 and self.tree.time_step != 1:
            raise PreparationError("it gates on time, and the sample has lost the $TIMESTEP that gives its unit")
        return axis.time_gain

    def resolve(self, name: str, axis: Axis) -> WeightedSum:
        """Return the weighted sum of columns for the channel or dye `name`, compensated as the axis asks."""
        if isinstance(axis.compensation, Compensation) and name in axis.compensation.dyes:
            return self._dye(axis.compensation, axis.compensation.dyes.index(name))
        column = self._require(name)
        matrix = self._compensation(axis, column)
        detectors = [self._find(detector) for detector in matrix.detectors] if matrix else []
        if matrix is None or column not in detectors:
            return WeightedSum([column], np.array([self._gain(axis, column)], np.float64))
        if len(matrix.dyes) != len(detectors):
            raise PreparationError(f"it names the detector '{name}' of a spectral matrix, in place of a dye")
        return self._dye(matrix, detectors.index(column))
