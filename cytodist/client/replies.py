"""What the service says about stored samples, sheets and gate files."""

from typing import TYPE_CHECKING, TypedDict

from cytodist.text.messages import Notice

if TYPE_CHECKING:
    from cytodist.sample import Kind, Metadata


class StoredChannel(TypedDict):
    name: str
    marker: str | None
    kind: "Kind"
    mean: float | None


class StoredSample(TypedDict):
    id: str
    name: str
    external_id: str | None
    file: str | None
    sha256: str
    created: str
    events: int
    channels: list[StoredChannel]
    labels: list[str]
    weighted: bool
    has_spillover: bool
    instrument: str | None
    metadata: "Metadata"
    warnings: list[Notice]


class NamedSample(TypedDict):
    id: str
    name: str


class UnmatchedRow(TypedDict):
    line: int
    key: str
    reason: str


class SheetReport(TypedDict):
    matched: list[NamedSample]
    unmatched_rows: list[UnmatchedRow]
    unmatched_samples: list[NamedSample]


class StoredGateFile(TypedDict):
    id: str
    name: str | None
    created: str
    format: str
    populations: list[str]
    samples: list[str]
