"""Where `cytodist compare` does its work: in this process, or on a server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from cytodist.io.files import read
from cytodist.results import Result
from cytodist.sample import Metadata


class Entry(NamedTuple):
    """One sample. `handle` is what the engine's functions take for it."""

    name: str
    file: str
    metadata: Metadata
    handle: Any


class Engine:
    """Works in this process."""

    distances: Callable[..., Result]
    diversity: Callable[..., Result]

    def __init__(self) -> None:
        from cytodist import api as compute

        self.distances, self.diversity = compute.distances, compute.diversity

    def load(self, path: Path) -> list[Entry]:
        return [Entry(sample.name, path.name, sample.metadata, sample) for sample in read(path)]

    def set_metadata(self, entry: Entry, metadata: Metadata) -> None:
        entry.metadata.update(metadata)

    def with_gate_files(self, fields: Any) -> Any:
        """Return a request with its gate files named as the engine needs."""
        return fields


class RemoteEngine(Engine):
    def __init__(self, url: str, key: str | None) -> None:
        from cytodist.client import Client

        self.client = Client(url, key, retry_seconds=0)
        self.client.request("GET", "/healthz")
        self.client.retry_seconds = 120
        self.distances, self.diversity = self.client.distances, self.client.diversity

    def load(self, path: Path) -> list[Entry]:
        return [Entry(sample["name"], path.name, sample["metadata"], sample) for sample in self.client.upload(path)]

    def set_metadata(self, entry: Entry, metadata: Metadata) -> None:
        super().set_metadata(entry, metadata)
        self.client.set_metadata(entry.handle, metadata)

    def with_gate_files(self, fields: Any) -> Any:
        if isinstance(fields, list):
            return list(map(self.with_gate_files, fields))
        if not isinstance(fields, dict):
            return fields
        if fields.get("type") == "population" and Path(fields["file"]).is_file():
            return fields | {"file": self.client.upload_gates(fields["file"])["id"]}
        return {name: self.with_gate_files(value) for name, value in fields.items()}
