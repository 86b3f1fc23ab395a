"""The file that holds a library, or the bins of a distances job.

The file is in the safetensors format, so no pickle is involved. Its entries are:

json          UTF-8 bytes: the format number, the recipe, the members and whatever else is not an array
model.NAME    the fitted model's arrays
all.NAME      every member's array NAME, joined end to end
ends.NAME     the index at which each member's part of all.NAME ends

Format 1 lacks the members' noise floors and channel levels.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import orjson
import safetensors.numpy
from pydantic import BaseModel
from safetensors import SafetensorError

from cytodist.errors import StoreError
from cytodist.numeric.arrays import Array
from cytodist.numeric.cut_trees import CutTree
from cytodist.prepare.step import PreparationReport
from cytodist.summaries.levels import ChannelLevels
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.summaries.types import (
    Bandwidths,
    BinModel,
    BinRule,
    BoundingBox,
    Grid,
    Histogram,
    Model,
    Moments,
    NearestMean,
    PointSet,
    SortedChannels,
    Summary,
)
from cytodist.text.json import to_json

FORMAT = 2
D = TypeVar("D", bound=BaseModel)
NamedArrays = dict[str, Array]


def _present(**arrays: Array | None) -> NamedArrays:
    return {name: array for name, array in arrays.items() if array is not None}


def _rule_arrays(rule: BinRule) -> NamedArrays:
    match rule:
        case CutTree():
            return _present(channel=rule.channel, cut=rule.cut, left=rule.left, bin=rule.bin)
        case Grid():
            return _present(low=rule.low, width=rule.width, cells=rule.cells, divisions=np.array([rule.divisions]))
        case NearestMean():
            return _present(means=rule.means)


def _rule_from(arrays: NamedArrays) -> BinRule:
    if "cut" in arrays:
        return CutTree(arrays["channel"], arrays["cut"], arrays["left"], arrays["bin"])
    if "cells" in arrays:
        return Grid(arrays["low"], arrays["width"], int(arrays["divisions"][0]), arrays["cells"])
    return NearestMean(arrays["means"])


def _model_arrays(model: Model) -> NamedArrays:
    match model:
        case BinModel():
            own = _present(centres=model.centres, reach=model.radii, mass=model.shares, regions=model.regions)
            return _rule_arrays(model.rule) | own
        case Bandwidths():
            return _present(bandwidth=model.values)
        case BoundingBox():
            return _present(low=model.low, width=model.width)
        case None:
            return {}


def _model_from(arrays: NamedArrays) -> Model:
    if "centres" in arrays:
        return BinModel(_rule_from(arrays), arrays["centres"], arrays["reach"], arrays["mass"], arrays.get("regions"))
    if "bandwidth" in arrays:
        return Bandwidths(arrays["bandwidth"])
    return BoundingBox(arrays["low"], arrays["width"]) if arrays else None


def _summary_arrays(summary: Summary) -> NamedArrays:
    match summary:
        case Moments():
            return _present(values=summary.values)
        case Histogram():
            outside = summary.outside_shares
            return _present(bins=summary.bins, weights=summary.weights, points=summary.points, outside=outside)
        case PointSet():
            return _present(points=summary.points, weights=summary.weights, repeated=summary.repeated_weights)
        case SortedChannels():
            return _present(values=summary.values.ravel(), reach=summary.cumulative_weights.ravel())


def _summary_from(arrays: NamedArrays, channels: int) -> Summary:
    if "bins" in arrays:
        return Histogram(arrays["bins"], arrays["weights"], arrays.get("points"), arrays.get("outside"))
    if "points" in arrays:
        return PointSet(arrays["points"], arrays["weights"], arrays.get("repeated"))
    if "reach" in arrays:
        return SortedChannels(arrays["values"].reshape(channels, -1), arrays["reach"].reshape(channels, -1))
    return Moments(arrays["values"])


def _one_members_arrays(member: SummarisedSample) -> NamedArrays:
    levels = member.levels or ChannelLevels(np.empty(0), np.empty(0))
    counts, noise_floor = np.array([member.report.events]), np.array([member.noise_floor])
    own = _present(counts=counts, noise_floor=noise_floor, levels=levels.values, level_errors=levels.errors)
    return _summary_arrays(member.summary) | own


def _one_member_from(arrays: NamedArrays, channels: int) -> SummarisedSample:
    noise_floor = float(arrays["noise_floor"][0]) if "noise_floor" in arrays else np.nan
    levels = ChannelLevels(arrays["levels"], arrays["level_errors"]) if len(arrays.get("levels", ())) else None
    report = PreparationReport(events=int(arrays["counts"][0]))
    return SummarisedSample(_summary_from(arrays, channels), report, noise_floor, levels)


def member_arrays(members: Sequence[SummarisedSample]) -> NamedArrays:
    """Join the members' arrays into the file's `all.NAME` and `ends.NAME` entries."""
    each, joined = list(map(_one_members_arrays, members)), {}
    for name in each[0]:
        joined[f"all.{name}"] = np.concatenate([arrays[name] for arrays in each])
        joined[f"ends.{name}"] = np.cumsum([len(arrays[name]) for arrays in each])
    return joined


def members_from(joined: NamedArrays, channels: int) -> list[SummarisedSample]:
    """Undo `member_arrays`. The members' arrays are views of the joined ones."""
    parts = {
        name: [whole[start:end] for start, end in pairwise([0, *joined[f"ends.{name}"].tolist()])]
        for name, whole in _under("all.", joined).items()
    }
    return [_one_member_from(dict(zip(parts, own, strict=True)), channels) for own in zip(*parts.values(), strict=True)]


def _under(prefix: str, arrays: NamedArrays) -> NamedArrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def write(description: BaseModel, model: Model, arrays: NamedArrays) -> bytes:
    """Return the bytes of a file that holds the description, the model and the arrays."""
    text = to_json(dict(description) | {"format": FORMAT})
    model_arrays = {f"model.{name}": array for name, array in _model_arrays(model).items()}
    contiguous = {name: np.ascontiguousarray(array) for name, array in (arrays | model_arrays).items()}
    return safetensors.numpy.save(contiguous | {"json": np.frombuffer(text, np.uint8)})


def read(path: Path, description: type[D]) -> tuple[D, Model, NamedArrays]:
    """Return the description, model and arrays from a file that `write` made, in this format or an earlier one."""
    try:
        arrays = safetensors.numpy.load(path.read_bytes())
        fields = orjson.loads(arrays.pop("json").tobytes())
    except (SafetensorError, KeyError):
        raise StoreError(f"'{path.name}' is not a library that cytodist saved, or it is damaged.") from None
    if fields.get("format") not in range(1, FORMAT + 1):
        raise StoreError(f"The library has format {fields.get('format')}, and this release reads up to {FORMAT}.")
    if "model.divisions" in fields:  # Format 1 keeps a grid's number of divisions in the JSON.
        arrays["model.divisions"] = np.array([fields["model.divisions"]])
    return description.model_validate(fields), _model_from(_under("model.", arrays)), arrays
