"""Remove what nothing needs any more: expired jobs, deleted blobs, the outputs of ended jobs, and orphans."""

import time
from collections.abc import Sequence
from itertools import islice

from sqlalchemy import Connection, delete, select, union

from cytodist_worker.backend import Backend, Project
from cytodist_worker.records import audit, holds, jobs, references, sample_data
from cytodist_worker.records.blobs import FOLDERS, ORPHAN_SECONDS
from cytodist_worker.records.references import ReferenceRecord
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage import schema
from cytodist_worker.storage.blobs import WORK_FOLDER
from cytodist_worker.storage.database import BATCH_ROWS, batches
from cytodist_worker.storage.files import now
from cytodist_worker.storage.store import Store

EXPIRED_PER_TURN = 500


def _unread_references(tx: Transaction) -> list[ReferenceRecord]:
    return [record for record in references.deleted(tx) if not jobs.using_reference(tx, record.id)]


def collect_garbage(project: Project) -> bool:
    """Delete the blobs and cache entries that the project has discarded. Return False if a hold prevents that."""
    with project.reading() as tx:
        has_unused_rows = sample_data.unused_events(tx) or _unread_references(tx)
    if has_unused_rows:
        with project.writing() as tx:
            sample_data.discard_released(tx)
            for record in _unread_references(tx):
                references.remove(tx, record)
    garbage = schema.garbage
    with project.reading() as tx:
        rows = tx.connection.execute(select(garbage.c.kind, garbage.c.name).where(tx.where(garbage))).all()
        if holds.any_held(tx.connection):  # This is asked second, since a later hold cannot cover what was read.
            return False
    for kind in ("blob", "folder", "cache"):
        for names in batches([row.name for row in rows if row.kind == kind]):
            if kind == "blob":
                project.blobs.delete(names)
            else:
                for name in names:
                    (project.blobs.delete_folder if kind == "folder" else project.cache.forget)(name)
            with project.writing() as tx:
                tx.connection.execute(delete(garbage).where(tx.where(garbage, kind=kind), garbage.c.name.in_(names)))
    return True


def _projects_with_garbage(connection: Connection) -> list[str]:
    queries = (
        select(schema.garbage.c.project),
        select(schema.events.c.project).where(schema.events.c.released.is_not(None)),
        select(schema.references.c.project).where(schema.references.c.deleted.is_not(None)),
    )
    return list(connection.scalars(union(*queries)))


def _expire_jobs(backend: Backend) -> None:
    """Delete the jobs whose time is up. One whose webhook is still owed stays until that is settled."""
    table, days = schema.jobs, backend.settings.keep_jobs_days
    limits = [table.c.expires <= now(), *([table.c.ended <= now() - int(days * jobs.DAY)] if days else [])]
    for is_over in limits:
        with backend.store.database.reading() as connection:
            expired = jobs.matching(connection, is_over, table.c.webhook_due.is_(None), limit=EXPIRED_PER_TURN)
        for record in expired:
            with Project(backend, record.project).writing() as tx:
                if jobs.existing(tx, record.id):
                    jobs.remove(tx, record)
                    audit.log(tx, "job.expire", record.id)


def remove_ended_work(store: Store) -> None:
    """Delete the outputs of the tasks of every job that has ended or is gone."""
    folders = {folder.removeprefix(f"{WORK_FOLDER}/"): folder for folder in store.blobs.folders_in(WORK_FOLDER)}
    with store.database.reading() as connection:
        states = jobs.states(connection, list(folders))
    for id, folder in folders.items():
        if id not in states or states[id].status not in jobs.UNFINISHED:
            store.blobs.delete_folder(folder)


def _without_rows(store: Store, keys: Sequence[str]) -> list[str]:
    with store.database.reading() as connection:
        queries = (select(schema.blobs.c.key).where(schema.blobs.c.key.in_(some)) for some in batches(keys))
        known = {key for query in queries for key in connection.scalars(query)}
    return [key for key in keys if key not in known]


def sweep_orphans(store: Store, min_seconds: float = ORPHAN_SECONDS) -> None:
    """Delete the blobs that a process wrote, but did not live to commit."""
    for folder in FOLDERS:
        old = (blob.key for blob in store.blobs.under(folder) if time.time() - blob.written > min_seconds)
        while keys := list(islice(old, BATCH_ROWS)):
            orphans = _without_rows(store, keys)
            with store.database.reading() as connection:
                if holds.any_held(connection):
                    return
            store.blobs.delete(orphans)


def prune_copies(store: Store) -> None:
    """Remove this host's copies of the blobs that have been deleted, and those that exceed its space for copies."""
    if keys := store.copies.stored_keys():
        store.copies.remove(_without_rows(store, keys))
        store.copies.evict()


def tidy(backend: Backend) -> None:
    """Do the frequent housekeeping. Every API process does, and two that do the same work at once do no harm."""
    _expire_jobs(backend)
    remove_ended_work(backend.store)
    with backend.store.database.reading() as connection:
        projects = _projects_with_garbage(connection)
    for name in projects:
        collect_garbage(Project(backend, name))
