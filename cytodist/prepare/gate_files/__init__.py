"""Find the events in a population of a Gating-ML 2.0 file or a FlowJo workspace.

A file is parsed into immutable gates, so samples and threads can share them. FlowKit supplies only the scales. Its
readers and its `GatingStrategy` are not used, because they drop parts of both formats, reject a whole file for one bad
gate, and carry one sample's events over to the next sample.
"""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from cytodist.errors import PreparationError, ReadError
from cytodist.numeric.arrays import Array, Mask
from cytodist.prepare.gate_files.binding import Binding, find_sample, is_counted_file
from cytodist.prepare.gate_files.elements import read_xml
from cytodist.prepare.gate_files.flowjo import read_workspace
from cytodist.prepare.gate_files.gating_ml import ROOT_NAME, read_gating_ml
from cytodist.prepare.gate_files.membership import BoundPopulation
from cytodist.prepare.gate_files.model import GateTree
from cytodist.sample import Header
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

__all__ = ["Binding", "Format", "GateFile", "bind", "members", "open_gate_file"]

Format = Literal["gating-ml", "flowjo"]


class GateFile(NamedTuple):
    """A parsed Gating-ML file or FlowJo workspace."""

    format: Format
    trees: Sequence[GateTree]
    """A workspace has one tree of gates for each sample. A Gating-ML file has a single tree for all samples."""

    def populations(self) -> list[str]:
        """Return the path of every population that any sample has."""
        return list(dict.fromkeys(gate.path for tree in self.trees for gate in tree.gates.values()))

    def samples(self) -> list[str]:
        """Return the names of the samples that a workspace has gates for."""
        return [tree.sample for tree in self.trees] if self.format == "flowjo" else []


def open_gate_file(path: Path) -> GateFile:
    """Parse a gate file. The last few results are cached, and a file is parsed again if it has changed."""
    status = path.stat()
    return _parsed(path, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _parsed(path: Path, _version: tuple[int, int]) -> GateFile:
    """Parse a gate file. `_version`, the file's modification time and size, serves only as part of the cache key."""
    root_name, root = read_xml(path)
    if root_name == ROOT_NAME:
        return GateFile("gating-ml", [read_gating_ml(root)])
    if root.tag == "Workspace":
        return GateFile("flowjo", read_workspace(root))
    raise ReadError("The gate file is neither Gating-ML 2.0 nor a FlowJo 10 workspace.")


def _find_population(tree: GateTree, wanted: str) -> str:
    """Return the key in `tree.gates` of the population whose path is `wanted`, or else ends with it."""
    known = {gate.path: name for name, gate in tree.gates.items()}
    found = [wanted] if wanted in known else [path for path in known if path.endswith(f"/{wanted}")]
    if len(found) != 1:
        problem = "several populations" if found else "no population"
        whose = f" for '{tree.sample}'" if tree.sample else ""
        choices = f"Choose from {quoted(found or known, 40)}." if known else "That sample has no gates."
        raise PreparationError(f"The gate file has {problem} '{wanted}'{whose}. {choices}")
    return known[found[0]]


def bind(path: Path, population: str, header: Header, known_as: list[str]) -> Binding:
    """Match a sample to a gate file and return its `Binding`. Refuse a population that cannot be applied to the sample.

    `known_as` lists the names to look the sample up by, in order. Error messages use the first.
    """
    file = open_gate_file(path)
    index = find_sample(file.trees, header, known_as) if file.format == "flowjo" else 0
    tree = file.trees[index]
    binding = Binding(
        sample=tree.sample,
        names=[channel.name for channel in header.channels],
        markers=[channel.marker or "" for channel in header.channels],
        spillover=header.spillover,
        time_scales=[header.time_step if name_key(channel.name) == "time" else 1 for channel in header.channels],
        sample_index=index,
        is_counted_file=is_counted_file(tree, header),
    )
    BoundPopulation(tree, _find_population(tree, population), binding, known_as[0])  # Built only to check the gates.
    return binding


def _bound_tree(file: GateFile, binding: Binding) -> GateTree:
    """Return the gates of the sample that a binding was made for."""
    if binding.sample_index is not None:
        return file.trees[binding.sample_index]
    named = [tree for tree in file.trees if tree.sample == binding.sample]
    if len(named) != 1:
        raise PreparationError(f"The workspace has {len(named)} samples named '{binding.sample}'. Send the job again.")
    return named[0]


def members(path: Path, population: str, binding: Binding, values: Array) -> Mask:
    """Tell which events are in a population. The gates use the gate file's own compensation and transforms."""
    tree = _bound_tree(open_gate_file(path), binding)
    return BoundPopulation(tree, _find_population(tree, population), binding, tree.sample or "a sample").members(values)
