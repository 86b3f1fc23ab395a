"""The records of samples."""

import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import ColumnElement, bindparam, delete, insert, select, update

from cytodist.errors import LimitError
from cytodist.io.files import match_key
from cytodist.limits import MAX_METADATA_BYTES
from cytodist.sample import DescribedSample, Header, Metadata, SampleInfo
from cytodist.text.json import digest, to_json
from cytodist.text.messages import Notice
from cytodist_worker.records import audit, listing
from cytodist_worker.records.listing import Filter, Page, TermChange, position_of
from cytodist_worker.records.transaction import Transaction, is_id, missing
from cytodist_worker.storage.database import batches
from cytodist_worker.storage.schema import samples

HASH_DIGITS = 20
"""A sample's id starts with this many digits of the hash of its data."""


class SampleRecord(BaseModel):
    id: str
    name: str
    external_id: str | None
    file: str | None
    sha256: str
    hash: str
    created: int
    metadata: Metadata
    shares_file: bool = False
    """Whether its file also held other samples."""
    warnings: list[Notice] = []
    """Warnings about the record. Those about the file are in the header."""

    @property
    def identity(self) -> str:
        """What makes two uploads the same sample."""
        return identity_of(self.hash, self.name, self.external_id)

    @property
    def known_as(self) -> list[str]:
        """The texts by which a sample sheet may refer to the sample."""
        return [text for text in (self.id, self.name, self.file, self.external_id) if text]

    @property
    def label_filter(self) -> Filter:
        """Finds the samples that have this one's name and external id."""
        return "label", digest(self.name, self.external_id)

    def filters(self) -> set[Filter]:
        own = {"name": self.name, "external_id": self.external_id, "sha256": self.sha256}
        return {
            *((field, value) for field, value in own.items() if value is not None),
            *(("known_as", match_key(text)) for text in self.known_as if text != self.id),
            *([self.label_filter] if self.external_id else []),
            *listing.metadata_filters(self.metadata),
        }

    def patched(self, changes: Metadata) -> "SampleRecord":
        """Return the record with these keys of its metadata set, and with those given as None removed."""
        metadata = {key: value for key, value in (self.metadata | changes).items() if value is not None}
        if len(to_json(metadata)) > MAX_METADATA_BYTES:
            raise LimitError(f"The metadata of '{self.name}' is past the limit of {MAX_METADATA_BYTES:,} bytes.")
        return self.model_copy(update={"metadata": metadata})


class StoredSample(NamedTuple):
    record: SampleRecord
    header: Header

    def described(self) -> DescribedSample:
        record = self.record
        info = SampleInfo(
            id=record.id,
            name=record.name,
            hash=record.hash,
            events=self.header.events,
            metadata=record.metadata,
            sha256=record.sha256,
            external_id=record.external_id,
        )
        return DescribedSample(info, self.header, record.file)


def identity_of(hash: str, name: str, external_id: str | None) -> str:
    return hash[:HASH_DIGITS] + digest(name, external_id)[: 32 - HASH_DIGITS]


def has_data(ids: ColumnElement[str], hash: str) -> ColumnElement[bool]:
    """Return the condition that a column of samples' ids names a sample with the data of this hash."""
    return ids.between(hash[:HASH_DIGITS], f"{hash[:HASH_DIGITS]}~")


@lru_cache(maxsize=1024)
def unpacked_header(packed: bytes) -> Header:
    return Header.model_validate_json(zlib.decompress(packed))


def records(tx: Transaction, ids: Iterable[str]) -> dict[str, SampleRecord]:
    """Return those of the samples that exist, by id."""
    rows = listing.documents(tx, samples, list(filter(is_id, ids)))
    return {record.id: record for record in (SampleRecord.model_validate_json(document) for [document] in rows)}


def with_headers(tx: Transaction, ids: Iterable[str]) -> list[StoredSample]:
    """Return those of the samples that exist, in the given order."""
    rows = listing.documents(tx, samples, list(filter(is_id, ids)), "header")
    return [
        StoredSample(SampleRecord.model_validate_json(document), unpacked_header(header)) for document, header in rows
    ]


def get_all(tx: Transaction, ids: Sequence[str]) -> list[StoredSample]:
    """Return the samples, which must all exist."""
    found = with_headers(tx, ids)
    if len(found) < len(ids):
        known = {sample.record.id for sample in found}
        raise missing("sample", next(id for id in ids if id not in known))
    return found


def get(tx: Transaction, id: str) -> StoredSample:
    return get_all(tx, [id])[0]


def current_metadata(tx: Transaction, ids: Sequence[str]) -> list[Metadata]:
    """Return each sample's metadata, which is empty once the sample has been deleted."""
    found = records(tx, ids)
    return [found[id].metadata if id in found else {} for id in ids]


def existing(tx: Transaction, ids: Sequence[str]) -> set[str]:
    queries = (select(samples.c.id).where(tx.where(samples), samples.c.id.in_(some)) for some in batches(ids))
    return {id for query in queries for id in tx.connection.scalars(query)}


def ids_by_identity(tx: Transaction, identities: Sequence[str]) -> dict[str, str]:
    chosen = select(samples.c.identity, samples.c.id).where(tx.where(samples))
    queries = (chosen.where(samples.c.identity.in_(some)) for some in batches(identities))
    return {row.identity: row.id for query in queries for row in tx.connection.execute(query)}


def with_data(tx: Transaction, hash: str) -> list[SampleRecord]:
    """Return the samples that hold the same data."""
    query = select(samples.c.record).where(tx.where(samples), has_data(samples.c.id, hash))
    return list(map(SampleRecord.model_validate_json, tx.connection.scalars(query)))


def find(tx: Transaction, filters: Collection[Filter], page: Page) -> list[str]:
    """Return the ids of one page of the samples that match every filter."""
    return listing.ids_at(listing.positions(tx, samples, filters, page))


def find_any(tx: Transaction, filters: Iterable[Filter]) -> list[str]:
    """Return the ids of all the samples that match at least one of the filters."""
    return listing.ids_at(listing.positions_with_any(tx, samples, filters))


def namesake_warnings(tx: Transaction, new: Sequence[SampleRecord]) -> dict[str, list[Notice]]:
    """Warn of each sample whose name and external id another one has, which must then hold other data."""
    identified = [record for record in new if record.external_id]
    first_with_label: dict[Filter, str] = {}
    for label in {record.label_filter for record in identified}:
        if oldest := find(tx, [label], Page(1)):
            first_with_label[label] = oldest[0]
    warnings = {}
    for record in identified:
        if (first := first_with_label.setdefault(record.label_filter, record.id)) != record.id:
            message = f"The sample {first} has the same name and external id, but other data."
            warnings[record.id] = [Notice(code="same_name_and_external_id", message=message)]
    return warnings


def add(tx: Transaction, new: Sequence[StoredSample]) -> None:
    rows = [
        {
            "project": tx.project,
            "id": record.id,
            "position": position_of(record),
            "identity": record.identity,
            "record": record.model_dump_json().encode(),
            "header": zlib.compress(header.model_dump_json().encode(), 1),
        }
        for record, header in new
    ]
    if rows:
        tx.connection.execute(insert(samples), rows)
        listing.change_terms(tx, samples, (TermChange(position_of(own), (), own.filters()) for own, _ in new))


def _changes(before: SampleRecord, after: SampleRecord) -> audit.Details:
    old, new = before.metadata, after.metadata
    keys = [key for key in old | new if old.get(key) != new.get(key) or type(old.get(key)) is not type(new.get(key))]
    fields = [field for field in ("name", "external_id") if getattr(before, field) != getattr(after, field)]
    return audit.Details(metadata_keys=keys, fields=fields)


def replace(tx: Transaction, pairs: Iterable[tuple[SampleRecord, SampleRecord]]) -> None:
    """Store and log the changes to some records, given each as it was and as it is to be."""
    described = ((before, after, _changes(before, after)) for before, after in pairs)
    changed = [(before, after, details) for before, after, details in described if details != audit.Details()]
    if not changed:
        return
    rows = [
        {"own": new.id, "identity": new.identity, "record": new.model_dump_json().encode()} for _, new, _ in changed
    ]
    tx.connection.execute(update(samples).where(tx.where(samples, id=bindparam("own"))), rows)
    terms = (TermChange(position_of(after), before.filters(), after.filters()) for before, after, _ in changed)
    listing.change_terms(tx, samples, terms)
    audit.log_all(tx, "sample.update", ((after.id, details) for _, after, details in changed))


def remove(tx: Transaction, record: SampleRecord) -> None:
    tx.connection.execute(delete(samples).where(tx.where(samples, id=record.id)))
    listing.change_terms(tx, samples, [TermChange(position_of(record), record.filters(), ())])
