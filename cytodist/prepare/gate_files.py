"""Populations from Gating-ML 2.0 files and FlowJo workspaces, by way of FlowKit.

FlowKit is optional and slow to import, so no other module names it. It raises many kinds of
error on a file that it cannot follow, and each is a refusal of that file.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.parsers import expat

import numpy as np

from cytodist.arrays import Array, Mask
from cytodist.errors import CytodistError, PreparationError, ReadError
from cytodist.names import name_key
from cytodist.notices import quoted
from cytodist.readers.files import match_key
from cytodist.sample import Header, Spillover
from cytodist.specs.base import Spec

Format = Literal["gating-ml", "flowjo"]


class Binding(Spec):
    """What FlowKit needs to know of one sample."""

    sample: str
    """Its name in the workspace."""
    names: list[str]
    markers: list[str]
    spillover: Spillover | None
    time_scales: list[float]


class GateFile(NamedTuple):
    format: Format
    strategies: dict[str, Any]
    """By sample. A Gating-ML file has one, under the empty name."""
    original_files: dict[str, str]

    def populations(self, sample: str) -> dict[str, tuple[str, tuple[str, ...]]]:
        """Return each population's path, with FlowKit's name and parents for it."""
        strategy = self.strategies[sample]
        return {
            "/".join([*parents[1:], name]): (name, parents)
            for name, parents in strategy.get_gate_ids()
            if strategy._get_gate_node(name, parents).gate_type != "QuadrantGate"  # Only its quadrants hold events.
        }


@contextmanager
def _flowkit(error: type[CytodistError], failure: str) -> Iterator[Any]:
    try:
        import flowkit
    except ImportError:
        raise error("Gate files need FlowKit. Install cytodist with its extra 'gates'.") from None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield flowkit
    except CytodistError:
        raise
    except Exception as cause:
        raise error(f"{failure}: {str(cause)[:300]}") from None


def _format(path: Path) -> Format:
    def refuse_doctype(*_: object) -> None:
        raise ReadError("A gate file may not have a DOCTYPE.")

    tags: list[str] = []
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = lambda tag, _: None if tags else tags.append(tag.rpartition(":")[2])
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise ReadError(f"The gate file is not XML that can be read: {error}") from None
    if tags[0] not in ("Workspace", "Gating-ML"):
        raise ReadError("The gate file is neither Gating-ML 2.0 nor a FlowJo 10 workspace.")
    return "flowjo" if tags[0] == "Workspace" else "gating-ml"


def open_gate_file(path: Path) -> GateFile:
    """Parse a gate file, or take it from those parsed lately."""
    return _parsed(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _parsed(path: Path, _version: int) -> GateFile:
    format = _format(path)
    with _flowkit(ReadError, "FlowKit cannot read the gate file") as flowkit:
        if format == "gating-ml":
            return GateFile(format, {"": flowkit.parse_gating_xml(str(path))}, {})
        samples = flowkit.parse_wsp(str(path))["samples"]
        strategies = {name: sample["gating_strategy"] for name, sample in samples.items()}
        return GateFile(format, strategies, {name: s["keywords"].get("$FIL", "") for name, s in samples.items()})


def _population(file: GateFile, sample: str, wanted: str) -> tuple[str, tuple[str, ...]]:
    known = file.populations(sample)
    found = [path for path in known if path == wanted] or [path for path in known if path.endswith(f"/{wanted}")]
    if len(found) != 1:
        problem = "several populations" if found else "no population"
        raise PreparationError(f"The gate file has {problem} '{wanted}'. Choose from {quoted(found or known, 40)}.")
    return known[found[0]]


def _workspace_sample(file: GateFile, known_as: list[str], original_file: str | None) -> str:
    if file.format == "gating-ml":
        return ""
    for name in known_as:
        if found := [sample for sample in file.strategies if match_key(sample) == match_key(name)]:
            return found[0]
    found = [sample for sample, original in file.original_files.items() if original_file in (sample, original)]
    if len(found) != 1:
        raise PreparationError(f"The workspace has no gates for '{known_as[0]}'. It has {quoted(file.strategies)}.")
    return found[0]


def bind(path: Path, population: str, header: Header, known_as: list[str]) -> Binding:
    """Find a sample in a gate file, by its name, its file's name or its $FIL."""
    file = open_gate_file(path)
    sample = _workspace_sample(file, known_as, header.original_file)
    _population(file, sample, population)
    return Binding(
        sample=sample,
        names=[c.name.replace("/", "_") if file.format == "flowjo" else c.name for c in header.channels],
        markers=[channel.marker or "" for channel in header.channels],
        spillover=header.spillover,
        time_scales=[header.time_step if name_key(channel.name) == "time" else 1 for channel in header.channels],
    )


def members(path: Path, population: str, binding: Binding, values: Array) -> Mask:
    """Tell which events are in a population. The file's own compensation and transforms define it."""
    file = open_gate_file(path)
    name, parents = _population(file, binding.sample, population)
    with _flowkit(PreparationError, "FlowKit cannot apply the gate file to it") as flowkit:
        # FlowKit copies an array through a Python list and float32, so it gets one row, and then the rest.
        sample = flowkit.Sample(
            np.zeros((1, values.shape[1])), binding.sample or "sample", channel_labels=binding.names
        )
        sample._raw_events, sample.event_count = values * np.array(binding.time_scales), len(values)
        sample.pns_labels = binding.markers
        if spill := binding.spillover:
            cells = [len(spill.channels), *spill.channels, *np.ravel(spill.matrix).tolist()]
            sample.metadata["spillover"] = ",".join(map(str, cells))
        results = file.strategies[binding.sample].gate_sample(sample)
        return np.asarray(results.get_gate_membership(name, parents), bool)
