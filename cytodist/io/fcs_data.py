"""Read the DATA segment of an FCS data set, and turn its stored numbers into linear values."""

import math
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from cytodist.errors import ReadError
from cytodist.io.fcs_text import Amplifier, Keywords
from cytodist.numeric.arrays import Array

BLOCK_BYTES = 16 * 2**20
GAIN_APPLIED = "FLOWCORE_FCSPNGTRANSFORM"
"""flowCore writes this keyword when it has already divided the values by $PnG. It leaves $PnG in the file."""
SIZES = {"F": (4,), "D": (8,), "I": range(1, 9), "A": range(1, 33)}
"""The bytes that a value may take for each $DATATYPE: float, double, integer and ASCII."""


class Parameter(NamedTuple):
    """How one column is stored and scaled."""

    type: str
    """The $DATATYPE."""
    size: int
    """The size of one value, in bytes."""
    range: float
    amplifier: Amplifier | None
    """None on a linear channel."""
    gain: float

    @property
    def fits_float32(self) -> bool:
        """Whether float32 holds each linear value exactly."""
        exact = self.type == "F" or (self.type == "I" and min(self.range, 256**self.size) <= 2**24)
        return exact and self.amplifier is None and self.gain == 1


def parameter(keywords: Keywords, number: int, is_time: bool) -> Parameter:
    """Read how one parameter is stored and scaled.

    $PnE is ignored for floats, which are linear already. Both $PnE and $PnG are ignored for time.
    """
    kind = keywords.get(f"$P{number}DATATYPE", keywords.get("$DATATYPE", "")).upper()
    bits = keywords.whole(f"$P{number}B")
    size = bits if kind == "A" else -(-bits // 8)
    if size not in SIZES.get(kind, ()) or (kind in ("F", "D") and bits % 8):
        raise ReadError(f"Its parameter {number} has type '{kind[:8]}' and {bits} bits, which FCS does not define.")
    amplifier = keywords.amplifier(number) if kind in "IA" and not is_time else None
    span = keywords.number(f"$P{number}R") or 0.0
    if amplifier and span <= 1:
        raise ReadError(f"Its log-amplified parameter {number} has no range ($P{number}R).")
    gain = 1.0 if GAIN_APPLIED in keywords else keywords.number(f"$P{number}G") or 1.0
    linear_gain = gain if gain > 0 and not amplifier and not is_time else 1.0
    return Parameter(kind, size, span if span > 1 else math.inf, amplifier, linear_gain)


def byte_order(keywords: Keywords) -> str:
    """Return the file's byte order as NumPy writes it: `<` for little-endian and `>` for big-endian."""
    digits = [character for character in keywords.get("$BYTEORD", "") if character.isdigit()]
    if not digits or digits not in (sorted(digits), sorted(digits, reverse=True)):
        raise ReadError(f"Its byte order ($BYTEORD) is '{keywords.get('$BYTEORD', '')[:20]}', not 1,2,3,4 or 4,3,2,1.")
    return "<" if digits == sorted(digits) else ">"


def _stored(cells: Array, stored: Parameter, order: str) -> Array:
    """Turn rows of bytes into numbers. All the columns in `cells` must have the type and size that `stored` gives."""
    if stored.type == "A":
        try:
            return np.ascontiguousarray(cells).view(f"S{stored.size}").astype(np.float64)
        except ValueError:
            raise ReadError("Its ASCII data holds something that is not a number.") from None
    if stored.size in (1, 2, 4, 8):
        return cells.view(f"{order}{'u' if stored.type == 'I' else 'f'}{stored.size}")
    # NumPy has no integers of 3, 5, 6 or 7 bytes, so these are padded to 8.
    wide = np.zeros((len(cells), cells.shape[1] // stored.size, 8), np.uint8)
    digits = cells.reshape(len(cells), -1, stored.size)
    wide[:, :, : stored.size] = digits if order == "<" else digits[:, :, ::-1]
    return wide.view("<u8")[:, :, 0]


def _runs(parameters: list[Parameter]) -> Iterator[tuple[int, int]]:
    """Yield the start and stop of each run of columns of one type and size."""
    formats = [(p.type, p.size) for p in parameters]
    starts = [k for k in range(len(formats)) if k == 0 or formats[k] != formats[k - 1]]
    return zip(starts, [*starts[1:], len(parameters)], strict=True)


def _native(values: Array) -> Array:
    """Put float32 values into this machine's byte order, overwriting them."""
    if not values.dtype.isnative:  # NumPy swaps bytes in place far more slowly than it converts a block.
        for block in np.array_split(values, 1 + values.size // 2**15):
            block.view(np.float32)[:] = block.astype(np.float32)
    return values.view(np.float32)


def _linear(rows: Array, parameters: list[Parameter], order: str) -> Array:
    """Turn rows of bytes, one for each event, into linear values: undo the log amplifiers and the gains."""
    if all(p.type == "F" and p.gain == 1 for p in parameters):
        return _native(rows.view(f"{order}f4"))
    dtype = np.float32 if all(p.fits_float32 for p in parameters) else np.float64
    values, offset = np.empty((len(rows), len(parameters)), dtype), 0
    for start, stop in _runs(parameters):
        run, width = parameters[start:stop], (stop - start) * parameters[start].size
        numbers = _stored(rows[:, offset : offset + width], run[0], order)
        if run[0].type == "I":  # Vendors keep flags in the bits above the range.
            masks = [(1 << (math.ceil(min(p.range, 256**p.size)) - 1).bit_length()) - 1 for p in run]
            numbers = numbers & np.array(masks, numbers.dtype.newbyteorder("="))
        values[:, start:stop] = numbers
        offset += width
    for column, p in zip(values.T, parameters, strict=True):
        if p.amplifier:
            column[:] = p.amplifier.lowest * np.exp(column * (math.log(10) * p.amplifier.decades / p.range))
        elif p.gain != 1:
            column /= p.gain
    return values


def blocks(file: BinaryIO, start: int, events: int, parameters: list[Parameter], order: str) -> Iterator[Array]:
    """Yield the events as linear values, a block at a time."""
    width = sum(p.size for p in parameters)
    step = max(1, BLOCK_BYTES // max(width, 4 * len(parameters)))
    for first in range(0, events, step):
        file.seek(start + first * width)
        rows = np.fromfile(file, np.uint8, min(step, events - first) * width).reshape(-1, width)
        with np.errstate(all="ignore"):
            values = _linear(rows, parameters, order)
        yield values
