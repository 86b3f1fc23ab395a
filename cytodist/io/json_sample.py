"""Read a sample that is written as JSON.

Parsed JSON takes many times the memory of its numbers, so the rows of `events` are parsed some thousands at a time.
"""

import codecs
import re
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from cytodist.errors import ReadError
from cytodist.io.array import NOT_ROWS, parsed_array
from cytodist.io.parsed_sample import ParsedSample
from cytodist.limits import MAX_SIDE_FILE_BYTES, Limits
from cytodist.numeric.arrays import Floats
from cytodist.specs.base import Spec, explain

BATCH_BYTES = 2**18
Rows = Annotated[list[Annotated[list[float | None], Field(fail_fast=True)]], Field(fail_fast=True)]
_ROWS: TypeAdapter[Rows] = TypeAdapter(Rows, config=ConfigDict(allow_inf_nan=False))
_BEFORE_ROWS = re.compile(rb'"events"\s*:\s*\[\s*(?=\[)')
_AFTER_ROWS = re.compile(rb"\]\s*\]")
_BETWEEN_ROWS = re.compile(rb"\]\s*,")


class JsonSample(Spec):
    """A sample as JSON: one row of `events` for each cell, and null for a missing value."""

    name: str | None = None
    channels: list[str]
    events: Rows
    weights: Annotated[list[float], Field(fail_fast=True)] | None = None


def _batches(data: bytes, start: int, end: int) -> Iterator[bytes]:
    """Cut the rows between two offsets into JSON arrays of whole rows."""
    while cut := _BETWEEN_ROWS.search(data, start + BATCH_BYTES, end):
        yield b"[" + data[start : cut.start()] + b"]]"
        start = cut.end()
    yield b"[" + data[start:end] + b"]"


def _parsed(batch: bytes, rows_before: int) -> Floats:
    """Parse one batch of rows. `rows_before` lets an error give its row's number in the whole sample."""
    try:
        return np.array(_ROWS.validate_json(batch), np.float64)
    except ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:
            raise ReadError(
                f"It is not a sample in JSON. Its events are not valid JSON, at or after row {rows_before + 1}."
            ) from None
        row, *column = first["loc"]
        first["loc"] = ("events", rows_before + int(row), *column)
        raise ReadError(f"It is not a sample in JSON. {explain([first])}") from None
    except ValueError:
        raise ReadError(NOT_ROWS) from None


def _events(data: bytes, start: int, end: int, limits: Limits) -> Floats:
    """Parse the rows between two offsets into one array."""
    height, filled = data.count(b"[", start, end), 0
    for batch in _batches(data, start, end):
        rows = _parsed(batch, filled)
        if not filled:
            limits.check("max_memory_bytes", len(data) + height * rows[0].nbytes, "It would need about {} bytes")
            events = np.empty((height, rows.shape[1]))
        if rows.shape[1] != events.shape[1]:
            raise ReadError(NOT_ROWS)
        events[filled : filled + len(rows)] = rows
        filled += len(rows)
    return events


def _sample(data: bytes) -> JsonSample:
    try:
        return JsonSample.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
    except ValidationError as error:
        raise ReadError(f"It is not a sample in JSON. {explain(error.errors())}") from None


def read_json(data: bytes, limits: Limits) -> ParsedSample:
    """Read a JSON sample. The rows of `events` are cut out and parsed in batches, and then the rest is parsed."""
    if len(data) > MAX_SIDE_FILE_BYTES:
        raise ReadError(f"A JSON sample is limited to {MAX_SIDE_FILE_BYTES:,} bytes. Send FCS or Parquet.")
    before = _BEFORE_ROWS.search(data)
    if before is None:
        _sample(data)  # If the JSON has another fault, this raises a more exact error.
        raise ReadError('It has no events. Give them as "events": [[1, 2], [3, 4]], with one row for each event.')
    after = _AFTER_ROWS.search(data, before.end())
    if after is None:
        raise ReadError("It is not a sample in JSON. Its events are cut short, or are not all rows of numbers.")
    start, end = before.end(), after.start() + 1
    events = _events(data, start, end, limits)
    sample = _sample(data[:start] + data[end:])
    if sample.events:
        raise ReadError("It has the field events twice. Put all the rows in one events field.")
    parsed = parsed_array(events, sample.channels, sample.weights, limits)
    parsed.name = sample.name
    return parsed
