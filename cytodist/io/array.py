"""Read events that are already numbers: an array or a data frame."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from cytodist.errors import ReadError
from cytodist.io.parsed_sample import ParsedSample, check_shape, checked_weights, named_channel
from cytodist.limits import Limits
from cytodist.numeric.arrays import Array
from cytodist.sample import Header

NOT_ROWS = "Its events must be rows of numbers, all of one length, and its weights numbers."


def _numbers(values: ArrayLike, dtype: DTypeLike) -> Array:
    try:
        return np.array(values, dtype, order="C")
    except (TypeError, ValueError):
        raise ReadError(NOT_ROWS) from None


def read_array(
    events: ArrayLike, channels: Sequence[str] | None, weights: ArrayLike | None, limits: Limits
) -> ParsedSample:
    """Copy an array with one row for each event into a sample. The channels' names default to `1`, `2` and so on."""
    is_float32 = getattr(events, "dtype", None) == np.float32
    return parsed_array(_numbers(events, np.float32 if is_float32 else np.float64), channels, weights, limits)


def parsed_array(
    values: Array, channels: Sequence[str] | None, weights: ArrayLike | None, limits: Limits
) -> ParsedSample:
    """Make a sample from a C-ordered array of floats, without copying it."""
    masses = None if weights is None else _numbers(weights, np.float64)
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2:
        raise ReadError("Its events must be a table: one row for each event.")
    check_shape(len(values), values.shape[1], limits)
    names = [str(k + 1) for k in range(values.shape[1])] if channels is None else channels
    if len(names) != values.shape[1] or not all(name.strip() for name in names):
        raise ReadError(f"Its events have {values.shape[1]} values each, so it needs that many channel names.")
    parsed = ParsedSample(Header(events=len(values), channels=[named_channel(name) for name in names]), [values])
    if masses is not None:
        if masses.shape != (len(values),):
            raise ReadError(f"It has {len(values)} events but {masses.size} weights.")
        parsed.weights = checked_weights(masses, "event", np.arange(1, len(values) + 1))
    return parsed
