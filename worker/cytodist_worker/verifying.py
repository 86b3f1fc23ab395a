"""Check a store while it is in use: the database itself, the links between records, and every blob's checksum."""

import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sqlalchemy import Connection, func, select, tuple_

from cytodist_worker.records import holds
from cytodist_worker.records.blobs import Blob
from cytodist_worker.records.gates import GateRecord
from cytodist_worker.records.jobs import JobRecord
from cytodist_worker.records.references import ReferenceRecord
from cytodist_worker.records.samples import SampleRecord, unpacked_header
from cytodist_worker.storage import schema
from cytodist_worker.storage.blobs import LocalBlobs, MissingBlobError, checksum
from cytodist_worker.storage.database import BATCH_ROWS
from cytodist_worker.storage.store import Store

THREADS = 4


def all_blobs(store: Store) -> Iterator[list[Blob]]:
    """Yield the rows of all the blobs, some at a time."""
    table, last = schema.blobs, ""
    while True:
        with store.database.reading() as connection:
            query = select(table).where(table.c.key > last).order_by(table.c.key).limit(BATCH_ROWS)
            blobs = [Blob(row.key, row.size, row.sha256) for row in connection.execute(query)]
        if not blobs:
            return
        yield blobs
        last = blobs[-1].key


def _fault_of_file(blob: Blob, path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            is_whole = path.stat().st_size == blob.size and checksum(blob.key, file) == blob.sha256
    except ValueError:
        is_whole = False
    return None if is_whole else f"The blob {blob.key} is damaged."


def fault_of(store: Store, blob: Blob, copy: Path | None) -> str | None:
    """Say what is wrong with a blob, if anything. With `copy`, it is downloaded to there and checked there."""
    try:
        if copy:
            store.blobs.download(blob.key, copy)
        return _fault_of_file(blob, copy or store.blobs.path(blob.key))
    except MissingBlobError:
        return f"The blob {blob.key} is missing."


def _check_blob(store: Store, blob: Blob) -> str | None:
    if isinstance(store.blobs, LocalBlobs):
        return fault_of(store, blob, None)
    with store.scratch.folder() as folder:  # A local copy would prove nothing about the blob in S3.
        return fault_of(store, blob, folder / "blob")


def _named_blobs(connection: Connection) -> Iterator[tuple[str, str | None]]:
    """Yield the key of every blob that some record needs, after a name for that record."""
    for row in connection.execute(select(schema.events)):
        yield from ((f"The data {row.hash}", key) for key in (row.values_blob, row.weights_blob, row.labels_blob))
    yield from ((f"The upload {row.sha256}", row.blob) for row in connection.execute(select(schema.uploads)))
    for document in connection.scalars(select(schema.gates.c.record)):
        gates = GateRecord.model_validate_json(document)
        yield f"The gate file {gates.id}", gates.blob
    for document in connection.scalars(select(schema.references.c.record)):
        reference = ReferenceRecord.model_validate_json(document)
        yield f"The reference {reference.id}", reference.model_blob
    for table, column in ((schema.revisions, "spacings_blob"), (schema.members, "summaries_blob")):
        rows = connection.execute(select(table.c.reference, table.c[column]).distinct())
        yield from ((f"The reference {id}", key) for id, key in rows)
    for document in connection.scalars(select(schema.jobs.c.record)):
        job = JobRecord.model_validate_json(document)
        keys = job.blobs.all() if job.blobs else [job.work.resolved_blob, job.work.source.blob] if job.work else []
        yield from ((f"The job {job.id}", key) for key in keys)


def _sample_faults(connection: Connection) -> Iterator[str]:
    stored = set(connection.execute(select(schema.events.c.project, schema.events.c.hash)).tuples())
    table, last = schema.samples, ("", "")
    query = select(table).order_by(table.c.project, table.c.id).limit(BATCH_ROWS)
    while rows := connection.execute(query.where(tuple_(table.c.project, table.c.id) > last)).all():
        for row in rows:
            try:
                unpacked_header(row.header)
                if (row.project, SampleRecord.model_validate_json(row.record).hash) not in stored:
                    yield f"The sample {row.id} has no events."
            except (ValueError, zlib.error):
                yield f"The record of the sample {row.id} is damaged."
        last = rows[-1].project, rows[-1].id


def _record_faults(store: Store) -> Iterator[str]:
    with store.database.snapshot() as connection:
        if store.database.is_sqlite:
            lines = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
            yield from (f"SQLite says: {line}" for line in lines if line != "ok")
        yield from _sample_faults(connection)
        known = set(connection.scalars(select(schema.blobs.c.key)))
        yield from (f"{owner} lacks a blob." for owner, key in _named_blobs(connection) if key and key not in known)
        log = schema.audit
        counts = connection.execute(select(log.c.project, func.count(), func.max(log.c.number)).group_by(log.c.project))
        yield from (f"The audit log of '{project}' lacks entries." for project, count, last in counts if count != last)


def faults(store: Store) -> Iterator[str]:
    """Yield a line for each fault."""
    with holds.holding(store.database), ThreadPoolExecutor(THREADS) as pool:
        yield from _record_faults(store)
        for blobs in all_blobs(store):
            yield from filter(None, pool.map(lambda blob: _check_blob(store, blob), blobs))
