"""Read a sample's events in blocks, dropping the events that have a missing or infinite value or a weight of 0."""

from collections.abc import Iterator

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints, Mask
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.weighted_events import row_keys
from cytodist.prepare.step import Block, RawSample, Removal

BLOCK_VALUES = 2**15
CACHED_VALUES = 2**17
"""About this many values stay in the processor's cache between one column and the next."""
FLOAT32_SPARE_BITS = 29
"""The number of low bits that float64 has and float32 lacks.

An event's key ignores these bits, so that the same events are drawn from a file and from its CSV export.
"""
NON_FINITE = Removal("non_finite", "dropping those with missing values")
WEIGHTLESS = Removal("weightless", "dropping those with a weight of 0")


@kernel
def _gather(values: Array, columns: Ints) -> tuple[Floats, Mask]:
    """Copy some columns as float64, and tell which rows are finite in all of them."""
    gathered, is_finite = np.empty((len(values), len(columns))), np.ones(len(values), np.bool_)
    for c in range(len(columns)):
        column = at(columns[c])
        for i in range(len(values)):
            gathered[i, c] = values[i, column]
    flat, non_finite = gathered.reshape(-1), 0
    for k in range(len(flat)):
        non_finite += 0 if abs(flat[k]) < np.inf else 1
    if non_finite:
        for i in range(len(values)):
            is_finite[i] = np.isfinite(gathered[i]).all()
    return gathered, is_finite


def _gathered(values: Array, columns: list[int]) -> Iterator[tuple[int, Floats, Mask]]:
    """Yield the first row of each block, with what `_gather` gives for the block."""
    wanted, block_rows = np.array(columns), max(1, BLOCK_VALUES // max(len(columns), values.shape[1] // 2))
    for start in range(0, len(values), block_rows):
        yield start, *_gather(values[start : start + block_rows], wanted)


def weighted_sums(values: Array, columns: list[int], weights: Floats) -> Floats:
    """Return the weighted sum of some columns for each event, without copying those columns whole."""
    with np.errstate(invalid="ignore"):
        return np.concatenate([block @ weights for _, block, _ in _gathered(values, columns)])


def whole_columns(values: Array, columns: list[int]) -> dict[int, Floats]:
    """Copy some columns in one pass over the events."""
    copies = np.empty((len(columns), len(values)))
    step = max(1, CACHED_VALUES // values.shape[1])
    for start in range(0, len(values), step):
        for copy, column in zip(copies, columns, strict=True):
            copy[start : start + step] = values[start : start + step, column]
    return dict(zip(columns, copies, strict=True))


def read_blocks(sample: RawSample, columns: list[int]) -> Iterator[Block]:
    """Yield the sample's events in blocks that hold the given columns. A column may be listed more than once."""
    values, weights, _ = sample.events
    for start, gathered, is_finite in _gathered(values, columns):
        rows = np.arange(start, start + len(gathered))
        block = Block(sample, gathered, rows, row_keys(gathered, FLOAT32_SPARE_BITS))
        block.keep_only(is_finite, NON_FINITE)
        if weights is not None:
            block.keep_only(weights[block.rows] > 0, WEIGHTLESS)
        yield block
