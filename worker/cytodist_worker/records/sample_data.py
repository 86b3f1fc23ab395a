"""The blobs of samples. Samples with the same data share their events, and those of one file share its upload."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import delete, exists, insert, select, update

from cytodist.sample import Events
from cytodist_worker.records import blobs, jobs, samples
from cytodist_worker.records.blobs import NewBlobs
from cytodist_worker.records.listing import Page
from cytodist_worker.records.samples import SampleRecord
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage import schema
from cytodist_worker.storage.blobs import Blobs
from cytodist_worker.storage.database import batches
from cytodist_worker.storage.files import now
from cytodist_worker.storage.schema import events, uploads


class EventBlobs(NamedTuple):
    """The keys of one sample's arrays."""

    values_blob: str
    weights_blob: str | None = None
    labels_blob: str | None = None

    def load(self, stored: Blobs) -> Events:
        values = np.asarray(np.load(stored.path(self.values_blob), mmap_mode="r"))
        return Events(values, *(np.load(stored.path(key)) if key else None for key in self[1:]))


def event_blobs(tx: Transaction, hashes: Sequence[str]) -> dict[str, EventBlobs]:
    """Return the blobs for each of the hashes whose events are stored."""
    queries = (select(events).where(tx.where(events), events.c.hash.in_(some)) for some in batches(hashes))
    rows = (row for query in queries for row in tx.connection.execute(query))
    return {row.hash: EventBlobs(row.values_blob, row.weights_blob, row.labels_blob) for row in rows}


def add_events(tx: Transaction, written: NewBlobs, by_hash: Mapping[str, EventBlobs]) -> None:
    """Keep the events that are not stored yet."""
    known = event_blobs(tx, list(by_hash))
    for some in batches(list(known)):
        tx.connection.execute(update(events).where(tx.where(events), events.c.hash.in_(some)).values(released=None))
    if new := {hash: keys for hash, keys in by_hash.items() if hash not in known}:
        rows = [{"project": tx.project, "hash": hash, **keys._asdict()} for hash, keys in new.items()]
        tx.connection.execute(insert(events), rows)
        written.keep(tx, (key for keys in new.values() for key in keys))


def upload_blob(tx: Transaction, sha256: str) -> str | None:
    key: str | None = tx.connection.scalar(select(uploads.c.blob).where(tx.where(uploads, sha256=sha256)))
    return key


def add_uploads(tx: Transaction, written: NewBlobs, by_sha256: Mapping[str, str]) -> None:
    """Keep the uploads that are not stored yet."""
    chosen = select(uploads.c.sha256).where(tx.where(uploads))
    queries = (chosen.where(uploads.c.sha256.in_(some)) for some in batches(list(by_sha256)))
    known = {sha256 for query in queries for sha256 in tx.connection.scalars(query)}
    if new := {sha256: key for sha256, key in by_sha256.items() if sha256 not in known}:
        rows = [{"project": tx.project, "sha256": sha256, "blob": key} for sha256, key in new.items()]
        tx.connection.execute(insert(uploads), rows)
        written.keep(tx, new.values())


def release_events(tx: Transaction, hash: str) -> None:
    """Mark events that no sample has any more. `discard_released` removes them once no unfinished job reads them."""
    tx.connection.execute(update(events).where(tx.where(events, hash=hash)).values(released=now()))


def release(tx: Transaction, deleted: SampleRecord) -> None:
    """Give up the blobs of a sample that has just been deleted.

    A file that holds other samples too is discarded at once, because it has this sample's rows in it. The others keep
    their events.
    """
    twins = samples.with_data(tx, deleted.hash)
    if not twins:
        release_events(tx, deleted.hash)
    if deleted.shares_file:
        is_file_needed = any(twin.sha256 == deleted.sha256 for twin in twins)
    else:
        is_file_needed = bool(samples.find(tx, {("sha256", deleted.sha256)}, Page(1)))
    if not is_file_needed:
        blobs.discard(tx, upload_blob(tx, deleted.sha256))
        tx.connection.execute(delete(uploads).where(tx.where(uploads, sha256=deleted.sha256)))


def _is_read(tx: Transaction, hash: str) -> bool:
    links = schema.job_samples
    is_unfinished = exists().where(schema.jobs.c.id == links.c.job, schema.jobs.c.status.in_(jobs.UNFINISHED))
    query = select(links.c.job).where(tx.where(links), samples.has_data(links.c.sample, hash), links.c.reads_events)
    return tx.connection.scalar(query.where(is_unfinished).limit(1)) is not None


def unused_events(tx: Transaction) -> list[str]:
    """Return the hashes of the released events that no unfinished job reads."""
    released = tx.connection.execute(
        select(events.c.project, events.c.hash).where(events.c.released.is_not(None))
    ).all()
    return [hash for project, hash in released if project == tx.project and not _is_read(tx, hash)]


def discard_released(tx: Transaction) -> None:
    """Discard the unused events, and the summaries that were cached from them."""
    for hash, keys in event_blobs(tx, unused_events(tx)).items():
        tx.connection.execute(delete(events).where(tx.where(events, hash=hash)))
        blobs.discard(tx, *keys)
        blobs.add_garbage(tx, "cache", hash)
