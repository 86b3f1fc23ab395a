"""Events that are already numbers: an array, or the JSON form of a sample."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from cytodist.errors import ReadError
from cytodist.limits import MOST_SIDE_FILE_BYTES, Limits
from cytodist.readers.draft import Draft, check_shape, checked_weights, named_channel
from cytodist.sample import Header
from cytodist.specs.base import Spec, explain


class JsonSample(Spec):
    """A sample as JSON: one row of `events` for each cell, and null for a missing value."""

    name: str | None = None
    channels: list[str]
    events: list[list[float | None]]
    weights: list[float] | None = None


def read_array(events: ArrayLike, channels: Sequence[str] | None, weights: ArrayLike | None, limits: Limits) -> Draft:
    """Draft a sample from one row for each event. Channels default to `1`, `2` and so on."""
    try:
        single = getattr(events, "dtype", None) == np.float32
        values = np.array(events, np.float32 if single else np.float64, order="C")
        masses = None if weights is None else np.array(weights, np.float64)
    except (TypeError, ValueError):
        raise ReadError("Its events must be rows of numbers, all of one length, and its weights numbers.") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2:
        raise ReadError("Its events must be a table: one row for each event.")
    check_shape(len(values), values.shape[1], limits)
    names = [str(k + 1) for k in range(values.shape[1])] if channels is None else channels
    if len(names) != values.shape[1] or not all(name.strip() for name in names):
        raise ReadError(f"Its events have {values.shape[1]} values each, so it needs that many channel names.")
    draft = Draft(Header(events=len(values), channels=[named_channel(name) for name in names]), [values])
    if masses is not None:
        if masses.shape != (len(values),):
            raise ReadError(f"It has {len(values)} events but {masses.size} weights.")
        draft.weights = checked_weights(masses, "event", np.arange(1, len(values) + 1))
    return draft


def read_json(data: bytes, limits: Limits) -> Draft:
    """Draft a sample from its JSON form."""
    if len(data) > MOST_SIDE_FILE_BYTES:
        raise ReadError(f"A JSON sample is limited to {MOST_SIDE_FILE_BYTES:,} bytes. Send FCS or Parquet.")
    try:
        sample = JsonSample.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise ReadError(f"It is not a sample in JSON. {explain(error.errors())}") from None
    draft = read_array(sample.events, sample.channels, sample.weights, limits)  # type: ignore[arg-type]
    draft.name = sample.name
    return draft
