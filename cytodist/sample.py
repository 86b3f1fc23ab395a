"""A sample: its events, and a header with everything that a job needs to know before it reads the events."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import orjson
from pydantic import BaseModel

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.text.messages import Notice

Kind = Literal[
    "marker", "scatter", "time", "width", "twin", "detector", "dna", "viability", "barcode", "bead",
    "unlabelled", "instrument", "index", "label",
]  # fmt: skip
Metadata = dict[str, object]


@dataclass(slots=True)
class Profile:
    """How a channel's finite values are spread. Quantiles are rounded towards zero, by up to an eighth."""

    lowest: float = 0
    highest: float = 0
    low: float = 0
    """The lowest value once a few events, which may be extreme outliers, are ignored."""
    p02: float = 0
    p25: float = 0
    p99: float = 0
    high: float = 0
    """The highest value once a few events are ignored in the same way."""
    whole: bool = True
    """Whether all values but a few are whole numbers."""
    share_not_positive: float = 0
    share_at_highest: float = 0


@dataclass(slots=True)
class Channel:
    """The description of one column of a sample's events."""

    name: str
    marker: str | None = None
    kind: Kind = "marker"
    mean: float | None = None
    voltage: float | None = None
    log_floor: float | None = None
    """The lowest value that a log amplifier could give; None on a linear channel."""
    profile: Profile = field(default_factory=Profile)


class Spillover(BaseModel):
    """A spillover matrix. Row i holds the share of dye i that each detector sees.

    An empty `matrix` means that the file's matrix is damaged.
    """

    channels: list[str]
    matrix: list[list[float]]


class Header(BaseModel):
    """What a reader learns about a sample's events and channels."""

    events: int
    channels: list[Channel]
    spillover: Spillover | None = None
    unused_matrix: str | None = None
    """The keyword of a compensation matrix that is not applied, because the instrument may have applied it."""
    labels: dict[str, list[str]] = {}
    """Each text column's distinct values."""
    weighted: bool = False
    instrument: str | None = None
    serial_number: str | None = None
    original_file: str | None = None
    time_step: float = 1
    warnings: list[Notice] = []


class Events(NamedTuple):
    """A sample's events.

    `values` are linear and uncompensated, with a row for each event. `labels` has a column of integer codes for each
    text column of the file.
    """

    values: Array
    weights: Floats | None = None
    labels: Ints | None = None


class SampleLabel(BaseModel):
    """The sample that a row of a result is about. A label stays usable after the sample's data is deleted."""

    id: str
    name: str
    events: int
    metadata: Metadata = {}


class SampleInfo(SampleLabel):
    """What a job or a reference keeps of a sample. `hash` identifies its data."""

    hash: str
    sha256: str | None = None
    """The hash of the file that the sample was read from."""
    external_id: str | None = None


class DescribedSample(NamedTuple):
    """Everything about a sample but its events."""

    info: SampleInfo
    header: Header
    file: str | None = None


def distinct_by_hash(samples: Sequence[SampleInfo]) -> list[int]:
    """Return the index of each sample once, even if its id is listed several times.

    The indexes are sorted by the samples' hashes, so their order depends only on the data.
    """
    last_indexes = {sample.id: index for index, sample in enumerate(samples)}
    return sorted(last_indexes.values(), key=lambda index: samples[index].hash)


def sample_hash(header: Header, values_digest: bytes, weights: Floats | None, labels: Ints | None) -> str:
    """Hash a parsed sample: its events, weights, labels, channels and spillover."""
    channels = [(channel.name, channel.marker) for channel in header.channels]
    layout = header.model_dump(include={"events", "spillover", "labels", "weighted"})
    digest = hashlib.sha256(values_digest + orjson.dumps([channels, layout]))
    for extra in (weights, labels):
        digest.update(b"" if extra is None else np.ascontiguousarray(extra).data)
    return digest.hexdigest()


class SourceFile:
    """The file that samples were read from. It is hashed only when a job first asks, so that reading stays fast."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._state_when_read = self._state()

    def _state(self) -> tuple[int, int, int]:
        status = self._path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns

    @cached_property
    def sha256(self) -> str | None:
        """The file's hash, or None if the file has been changed or removed since it was read."""
        try:
            with self._path.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
            return found if self._state() == self._state_when_read else None
        except OSError:
            return None


@dataclass(frozen=True)
class Sample:
    """A sample in memory. `cytodist.read` and `cytodist.from_array` make one."""

    name: str
    header: Header = field(repr=False)
    events: Events = field(repr=False)
    metadata: Metadata = field(default_factory=dict)
    file: str | None = None
    source: SourceFile | None = field(default=None, repr=False, compare=False)

    @cached_property
    def hash(self) -> str:
        values, weights, labels = self.events
        return sample_hash(self.header, hashlib.sha256(values.data).digest(), weights, labels)
