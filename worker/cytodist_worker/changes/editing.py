"""Change the names and the metadata of stored samples, one at a time or from a sample sheet."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from cytodist.errors import ConflictError
from cytodist.io.files import match_key
from cytodist.io.sheet_matching import KnownSample, NameIndex, Row, UnmatchedRow, match_rows
from cytodist.sample import Metadata
from cytodist_worker.backend import Project
from cytodist_worker.records import samples, threshold_names
from cytodist_worker.records.listing import Filter, Page
from cytodist_worker.records.samples import SampleRecord, StoredSample

MAX_UNMATCHED = 1000
CELLS_PER_TRANSACTION = 10_000
PAUSE_SECONDS = 0.02
"""A large sheet is stored in parts, with this pause between them in which other requests can write."""


def patch_sample(project: Project, id: str, metadata: Metadata, labels: Mapping[str, str | None]) -> StoredSample:
    """Merge metadata into a sample. `labels` may give it another `name` or `external_id`."""
    with project.writing() as tx:
        old, header = samples.get(tx, id)
        new = old.patched(metadata).model_copy(update=labels)
        if new.identity != old.identity:
            if twin := samples.ids_by_identity(tx, [new.identity]).get(new.identity):
                raise ConflictError(f"The sample {twin} already has this data, name and external id.")
            new.warnings = samples.namesake_warnings(tx, [new]).get(id, [])
        if new.name != old.name:
            threshold_names.remember(tx, old)
        samples.replace(tx, [(old, new)])
    return StoredSample(new, header)


class NamedSample(NamedTuple):
    id: str
    name: str


class AppliedSheet(NamedTuple):
    matched: list[NamedSample]
    unmatched_rows: list[UnmatchedRow]
    unmatched_samples: list[NamedSample]


def _candidates(project: Project, rows: list[Row], scope: Collection[Filter]) -> dict[str, SampleRecord]:
    """Return the samples that some row could be about."""
    keys = {match_key(text) for row in rows for text in row.keys}
    with project.reading() as tx:
        found = samples.records(tx, [*samples.find_any(tx, (("known_as", key) for key in keys)), *keys])
    return {id: own for id, own in found.items() if all(getattr(own, field) == value for field, value in scope)}


def _parts(metadata: Mapping[str, Metadata]) -> Iterator[list[str]]:
    part, cells = list[str](), 0
    for id, own in metadata.items():
        part.append(id)
        if (cells := cells + len(own) + 10) >= CELLS_PER_TRANSACTION:
            yield part
            part, cells = [], 0
            time.sleep(PAUSE_SECONDS)
    if part:
        yield part


def _named(records: Iterable[SampleRecord]) -> list[NamedSample]:
    return [NamedSample(record.id, record.name) for record in records]


def apply_sheet(project: Project, path: Path, name: str, scope: Collection[Filter]) -> AppliedSheet:
    """Merge a sheet's rows into the samples that they name, among those that match `scope`."""
    from cytodist.io.sheet import read_sheet  # Polars starts threads, so only a process that reads a table loads it.

    rows = read_sheet(path, name, project.settings)
    candidates = _candidates(project, rows, scope)
    index = NameIndex(KnownSample(own.id, own.hash, own.known_as) for own in candidates.values())
    metadata, unmatched = match_rows(rows, index.find)
    matched = [candidates[id].patched(own) for id, own in metadata.items()]  # Any refusal comes before any change.
    for part in _parts(metadata):
        with project.writing() as tx:
            samples.replace(tx, ((old, old.patched(metadata[id])) for id, old in samples.records(tx, part).items()))
    with project.reading() as tx:
        newest = samples.find(tx, scope, Page(MAX_UNMATCHED + len(metadata), newest_first=True))
        others = samples.records(tx, [id for id in newest if id not in metadata][:MAX_UNMATCHED])
    return AppliedSheet(_named(matched), unmatched, _named(others.values()))
