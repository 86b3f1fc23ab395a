"""Copy a whole store while it is in use. A backup is a copy into a new data directory, and a restore is a copy back."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import insert, select, tuple_, update

from cytodist.errors import StoreError
from cytodist_worker.records import holds
from cytodist_worker.records.blobs import Blob
from cytodist_worker.storage import installation, schema
from cytodist_worker.storage.store import Store
from cytodist_worker.verifying import all_blobs, fault_of

ROWS_PER_BATCH = 1000
THREADS = 4
NOT_COPIED = schema.installation, schema.garbage, schema.holds
"""A copy is an installation of its own, so that it shares no queue and no cache with the original."""


def _copy_records(source: Store, target: Store) -> None:
    with source.database.snapshot() as snapshot:
        for table in schema.metadata.sorted_tables:
            if table in NOT_COPIED:
                continue
            key, last = tuple_(*table.primary_key), None
            query = select(table).order_by(*table.primary_key).limit(ROWS_PER_BATCH)
            while rows := snapshot.execute(query.where(key > last) if last else query).mappings().all():
                with target.database.writing() as connection:
                    connection.execute(insert(table), [dict(row) for row in rows])
                last = tuple(rows[-1][column.name] for column in table.primary_key)


def _copy_blob(source: Store, target: Store, blob: Blob) -> str | None:
    with target.scratch.folder() as folder:
        fault = fault_of(source, blob, path := folder / "blob")
        if path.exists() and path.stat().st_size:
            target.blobs.put(blob.key, path)
    return fault


def copy_store(source: Store, target: Store) -> Iterator[str]:
    """Copy the records as they are at one moment, and then their blobs. Yield a line for each damaged blob.

    The outputs of finished tasks are not copied, so an unfinished job starts again in the copy.
    """
    if not installation.is_empty(target):
        raise StoreError("The place to copy to already holds cytodist data. Give a new directory or an empty database.")
    installation.set_up(target, "copying")
    with holds.holding(source.database), ThreadPoolExecutor(THREADS) as pool:
        _copy_records(source, target)
        for blobs in all_blobs(target):
            yield from filter(None, pool.map(lambda blob: _copy_blob(source, target, blob), blobs))
    with target.database.writing() as connection:  # Its hosts have confirmed no round of erasure yet.
        connection.execute(update(schema.erasures).values(round=None))
    installation.set_state(target, "ready")
    target.database.close()
