"""Tell a file's format from its content, and name its samples."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from numpy.typing import ArrayLike

from cytodist.errors import InputError
from cytodist.io.array import read_array
from cytodist.io.fcs import SIGNATURE, read_fcs
from cytodist.io.json_sample import read_json
from cytodist.io.parsed_sample import ParsedSample, complete
from cytodist.io.unpack import first_bytes, unpacked
from cytodist.limits import DEFAULT_LIMITS, MAX_SIDE_FILE_BYTES, Limits
from cytodist.sample import Events, Metadata, Sample

EXTENSION = re.compile(r"\.(fcs|lmd|mqd|csv|tsv|txt|xlsx|parquet|json)(\.gz)?$|\.gz$", re.IGNORECASE)
_START_BYTES = 64


def stem(file_name: str) -> str:
    """Return a file's name without its folder or a known extension."""
    return EXTENSION.sub("", re.split(r"[/\\]", file_name)[-1])


def match_key(text: str) -> str:
    """Reduce a name, file name or external id to the form in which sheets are matched."""
    return stem(text.strip()).casefold()


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Put the name of what is being read in front of any refusal."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"Cannot read '{what}'. {error}") from None


def is_fcs(path: Path) -> bool:
    """Tell whether a file, gzipped or not, is one that the FCS reader takes."""
    return SIGNATURE.match(first_bytes(path, _START_BYTES)) is not None


def parse_file(
    file: BinaryIO,
    limits: Limits,
    sample_column: str | None = None,
    weight_column: str | None = None,
    name: str | None = None,
) -> Iterator[ParsedSample]:
    """Yield the file's samples in order. A `name` replaces the one in a JSON sample."""
    start = file.read(_START_BYTES)
    file.seek(0)
    if SIGNATURE.match(start):
        yield from read_fcs(file, limits)
    elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        parsed = read_json(file.read(MAX_SIDE_FILE_BYTES + 1), limits)
        yield replace(parsed, name=name or parsed.name)
    else:  # Polars is slow to import and starts threads, so it is loaded only for a table.
        from cytodist.io.event_table import read_event_table
        from cytodist.io.table import read_large_table

        yield from read_event_table(read_large_table(file, limits), sample_column, weight_column, limits)


def sample_name(parsed: ParsedSample, index: int, name: str) -> str:
    """Name the sample at `index` in its file: as the file does, or with `#2` and so on after the first."""
    return (parsed.name or (f"{name}#{index + 1}" if index else name))[:512]


def _in_memory(parsed: ParsedSample, name: str, metadata: Metadata | None, file: str | None) -> Sample:
    return Sample(
        name, parsed.header, Events(complete(parsed), parsed.weights, parsed.labels), dict(metadata or {}), file
    )


def read(
    path: str | PathLike[str],
    *,
    metadata: Metadata | None = None,
    sample_column: str | None = None,
    weight_column: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> list[Sample]:
    """Read an FCS or LMD file, a table or a JSON sample. One file can hold several samples."""
    path = Path(path)
    with reading(path.name), unpacked(path, limits) as file:
        return [
            _in_memory(parsed, sample_name(parsed, index, stem(path.name)), metadata, path.name)
            for index, parsed in enumerate(parse_file(file, limits, sample_column, weight_column))
        ]


def from_array(
    events: ArrayLike,
    channels: Sequence[str] | None = None,
    *,
    name: str = "sample",
    weights: ArrayLike | None = None,
    metadata: Metadata | None = None,
) -> Sample:
    """Make a sample from an array or a data frame with one row for each event."""
    if channels is None and hasattr(events, "columns"):
        channels = [str(column) for column in events.columns]
    with reading(name):
        return _in_memory(read_array(events, channels, weights, DEFAULT_LIMITS), name, metadata, None)
