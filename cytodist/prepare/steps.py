"""Carry out one sample's resolved preparation."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cytodist.errors import PreparationError
from cytodist.numeric.arrays import Array, Floats, Ints, Mask
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.weighted_events import Rarefaction, WeightedEvents, at_depth, row_keys
from cytodist.prepare import transforms
from cytodist.prepare.compensation import Unmixing
from cytodist.prepare.double_compensation import is_compensated_already
from cytodist.prepare.gates import BoundGate, GateFiles, Gating
from cytodist.sample import Events
from cytodist.specs.base import Spec
from cytodist.specs.prepare import Transform

BLOCK_VALUES = 2**15
FLOAT32_SPARE_BITS = 29
"""Keys ignore what float32 would, so a file and its CSV export give the same draws."""


class Steps(Spec):
    """All that is done to one sample. With the sample's hash, it keys every cache."""

    columns: list[int | None]
    """None for a channel that the sample lacks."""
    limit: float | None = None
    """Events with a value of larger size are impossible."""
    unmixing: Unmixing | None = None
    gate: BoundGate | None = None
    transforms: list[Transform]
    thresholds: list[float | None] | None = None
    """None for a threshold that the job has yet to find."""
    standardizing: tuple[list[float], list[float]] | None = None
    depth: Rarefaction | None = None


class Tally(NamedTuple):
    """What preparation found in one sample. A summary keeps it as its array `counts`."""

    events: int
    """After gating, before any common depth."""
    non_finite: int
    impossible: int
    matrices_skipped: int
    """1 if its values showed that it was compensated already, and otherwise 0."""


class Prepared(NamedTuple):
    cloud: WeightedEvents
    tally: Tally


@kernel
def _gather(values: Array, columns: Ints) -> tuple[Floats, Mask]:
    """Copy columns as float64, and tell which rows are finite. The others are zeroed."""
    out, finite = np.empty((len(values), len(columns))), np.ones(len(values), np.bool_)
    for c in range(len(columns)):
        column = at(columns[c])
        for i in range(len(values)):
            out[i, c] = values[i, column]
    flat, others = out.reshape(-1), 0
    for k in range(len(flat)):
        others += not abs(flat[k]) < np.inf
    for i in range(len(values) if others else 0):
        if not np.isfinite(out[i]).all():
            out[i], finite[i] = 0, False
    return out, finite


@lru_cache(maxsize=16)
def _mixing(
    outputs: tuple[int, ...], spilled: tuple[int, ...], spillover: tuple[tuple[float, ...], ...]
) -> tuple[Ints, Floats | None]:
    """Return the columns to read, and the matrix that turns them into the compensated outputs."""
    if not spilled:
        return np.array(outputs), None
    read = list(dict.fromkeys(outputs + spilled))
    places, matrix = [read.index(column) for column in spilled], np.eye(len(read))
    matrix[np.ix_(places, places)] = _inverse(spillover)
    return np.array(read), matrix.take([read.index(column) for column in outputs], axis=1)


@lru_cache(maxsize=16)
def _inverse(spillover: tuple[tuple[float, ...], ...]) -> Floats:
    return np.asarray(np.linalg.inv(spillover), np.float64)


def transformed(points: Floats, chosen: list[Transform], out: Floats) -> Floats:
    """Apply each column's transform, into another array."""
    if chosen.count(chosen[0]) == len(chosen):
        return transforms.apply(chosen[0], points, out)
    for transform in set(chosen):
        columns = [column for column, own in enumerate(chosen) if own == transform]
        out[:, columns] = transforms.apply(transform, points[:, columns])
    return out


def _scale(linear: Floats, steps: Steps, points: Floats) -> None:
    if steps.thresholds is not None:
        np.greater(linear, np.array(steps.thresholds, np.float64), out=points)
        return
    transformed(linear, steps.transforms, points)
    if steps.standardizing:
        points -= steps.standardizing[0]
        points /= steps.standardizing[1]


def _nothing_left(name: str, is_gated: bool, impossible: int) -> PreparationError:
    cause = "the gate" if is_gated else "dropping those with missing values"
    dropped = f' {impossible:,} were dropped as impossible, which prepare.impossible "keep" prevents.' * bool(
        impossible
    )
    return PreparationError(f"'{name}' has no events left after {cause}. Leave it out of the job.{dropped}")


def prepare(name: str, events: Events, steps: Steps, gate_files: GateFiles) -> Prepared:
    """Drop non-finite and impossible events, compensate, gate and scale, in blocks that stay in the cache."""
    total, d = len(events.values), len(steps.columns)
    stand_in = next(column for column in steps.columns if column is not None)
    gated = steps.gate.columns if steps.gate else {}
    outputs = *(stand_in if column is None else column for column in steps.columns), *gated.values()
    spilled = tuple(steps.unmixing.columns) if steps.unmixing else ()
    spillover = tuple(map(tuple, steps.unmixing.matrix)) if steps.unmixing else ()
    is_checked = steps.unmixing is not None and steps.unmixing.is_checked
    is_done = is_checked and is_compensated_already(events.values, np.array(spilled), _inverse(spillover))
    read, mixing = _mixing(outputs, () if is_done else spilled, spillover)
    gating = Gating(steps.gate, events, gate_files) if steps.gate else None
    points, weights, keys = np.empty((total, d)), np.ones(total), np.empty(total, np.uint64)
    count = non_finite = impossible = 0
    step = max(1, BLOCK_VALUES // len(read))
    for rows in (slice(start, start + step) for start in range(0, total, step)):
        raw, keep = _gather(events.values[rows], read)
        non_finite += len(keep) - int(np.count_nonzero(keep))
        if steps.limit:
            is_possible = (np.abs(raw) <= steps.limit).all(axis=1)
            impossible += len(keep) - int(np.count_nonzero(is_possible))
            keep &= is_possible
        linear = raw if mixing is None else raw @ mixing
        if gating:
            keep &= gating.inside(gating.bound.gate, rows, dict(zip(gated, linear.T[d:], strict=True)))
        if events.weights is not None:
            keep &= events.weights[rows] > 0
        kept = slice(None) if keep.all() else keep
        block_keys = row_keys(raw, FLOAT32_SPARE_BITS)[kept]
        into = slice(count, count + len(block_keys))
        keys[into] = block_keys
        _scale(linear[kept, :d], steps, points[into])
        if events.weights is not None:
            weights[into] = events.weights[rows][kept]
        count = into.stop
    if not count:
        raise _nothing_left(name, gating is not None and non_finite < total, impossible)
    if None in steps.columns:
        points[:count, [column is None for column in steps.columns]] = np.nan
    cloud = WeightedEvents(points[:count], weights[:count], keys[:count])
    size = int(cloud.weights.sum()) if events.weights is not None and cloud.counts_events else count
    tally = Tally(size, non_finite, impossible, matrices_skipped=1 if is_done else 0)
    return Prepared(at_depth(cloud, steps.depth) if steps.depth else cloud, tally)
