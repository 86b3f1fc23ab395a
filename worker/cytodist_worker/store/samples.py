"""Stored samples.

A sample's id starts with its hash, so all records over the same data share one folder:

    samples/ab/abcdef.../  values.npy  weights.npy  labels.npy  ID.json ...  SHA256.upload ...
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from cytodist.errors import LimitError
from cytodist.io.files import match_key
from cytodist.limits import MAX_METADATA_BYTES
from cytodist.metadata import as_text
from cytodist.sample import DescribedSample, Events, Header, Metadata, SampleInfo
from cytodist.text.json import digest, to_json
from cytodist_worker.store.files import Scratch, checked_id, make_folder, move, names_in, read_record, sync
from cytodist_worker.store.index import Filter

HASH_DIGITS = 20


class SampleRecord(BaseModel):
    id: str
    name: str
    external_id: str | None
    file: str | None
    sha256: str
    hash: str
    created: int
    metadata: Metadata
    header: Header

    @property
    def known_as(self) -> list[str]:
        """Whatever a sample sheet may call it."""
        return [text for text in (self.id, self.name, self.file, self.external_id) if text]

    def filters(self) -> set[Filter]:
        own = {"name": self.name, "external_id": self.external_id, "sha256": self.sha256}
        return {
            *((field, value) for field, value in own.items() if value is not None),
            *((f"metadata.{key}", as_text(value)) for key, value in self.metadata.items()),
            *(("known_as", match_key(text)) for text in self.known_as),
        }

    def described(self) -> DescribedSample:
        info = SampleInfo(id=self.id, name=self.name, hash=self.hash, events=self.header.events, metadata=self.metadata)
        return DescribedSample(info, self.header, self.file)

    def patched(self, changes: Metadata) -> "SampleRecord":
        """Return the record with keys set, and with those given as None removed."""
        metadata = {key: value for key, value in (self.metadata | changes).items() if value is not None}
        if len(to_json(metadata)) > MAX_METADATA_BYTES:
            raise LimitError(f"The metadata of '{self.name}' is past the limit of {MAX_METADATA_BYTES:,} bytes.")
        return self.model_copy(update={"metadata": metadata})


class StagedSample(NamedTuple):
    """A sample's whole folder, on disk but not yet in its place."""

    record: SampleRecord
    folder: Path


def sample_id(hash: str, name: str, external_id: str | None) -> str:
    return hash[:HASH_DIGITS] + digest(name, external_id)[: 32 - HASH_DIGITS]


class Samples:
    """Callers hold the project's lock around anything that writes."""

    def __init__(self, root: Path, scratch: Scratch) -> None:
        self.root, self.scratch = root, scratch

    def folder(self, id_or_hash: str) -> Path:
        return self.root / f"{id_or_hash[:2]}/{id_or_hash[:HASH_DIGITS]}"

    def path(self, id: str) -> Path:
        return self.folder(checked_id("sample", id)) / f"{id}.json"

    def _record_ids(self, folder: Path) -> list[str]:
        return [name.removesuffix(".json") for name in names_in(folder) if name.endswith(".json")]

    def ids(self) -> Iterator[str]:
        for folder in self.root.glob("??/*"):
            yield from self._record_ids(folder)

    def exists(self, id: str) -> bool:
        return self.path(id).exists()

    def get(self, id: str) -> SampleRecord:
        return read_record(SampleRecord, self.path(id), "sample", id)

    def put(self, record: SampleRecord) -> None:
        self.scratch.write(self.path(record.id), record.model_dump_json().encode())

    def events(self, hash: str) -> Events:
        folder = self.folder(hash)
        weights, labels = (folder / f"{name}.npy" for name in ("weights", "labels"))
        values = np.asarray(np.load(folder / "values.npy", mmap_mode="r"))
        return Events(values, *(np.load(path) if path.exists() else None for path in (weights, labels)))

    def move_in(self, staged: StagedSample) -> Path:
        """Move a new sample in, and return the folder that must be synced before that is acknowledged."""
        record, folder = staged.record, self.folder(staged.record.id)
        if not folder.exists():
            make_folder(folder.parent)
            return staged.folder.replace(folder).parent
        move(staged.folder / f"{record.sha256}.upload", folder / f"{record.sha256}.upload")
        return (staged.folder / f"{record.id}.json").replace(self.path(record.id)).parent

    def remove(self, id: str) -> None:
        self.path(id).unlink()
        sync(self.folder(id))

    def remove_unused(self, hash: str, is_needed: bool) -> bool:
        """Remove the uploads of some data that no record names, and return whether any record is left.

        With no record left the events are removed too, unless an unfinished job needs them.
        """
        folder = self.folder(hash)
        kept = {f"{self.get(id).sha256}.upload" for id in self._record_ids(folder)}
        for name in names_in(folder):
            if name.endswith(".upload") and name not in kept:
                os.unlink(folder / name)
        if not kept and not is_needed:
            self.scratch.remove(folder)
        return bool(kept)
