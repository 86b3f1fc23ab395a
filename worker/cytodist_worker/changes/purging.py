"""Purge a sample, so that nothing of its events, its name or its external id is left.

`start` deletes the sample and its jobs, and notes the erasure. `finish_erasures` does the rest, and can be run again
from any point:

1. The sample leaves its references, the revisions that had it are erased, and recipes lose its name.
2. Every host confirms that it has dropped its copies, and has stopped the tasks of the deleted jobs.
3. The blobs and the cached summaries are deleted.
4. The database's files are scrubbed.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress

from cytodist.analysis.library import Library
from cytodist.analysis.spacing import SpacingUpdate
from cytodist.errors import ConflictError, UnavailableError
from cytodist_worker import hosts, housekeeping, libraries, logs
from cytodist_worker.backend import Project, current_backend
from cytodist_worker.jobs.dispatch import Dispatcher, dispatching
from cytodist_worker.records import audit, erasures, jobs, references, sample_data, samples, threshold_names
from cytodist_worker.records.blobs import NewBlobs, new_blobs, new_key
from cytodist_worker.records.erasures import Erasure
from cytodist_worker.records.jobs import JobRecord
from cytodist_worker.records.references import Membership, ReferenceRecord
from cytodist_worker.records.transaction import Transaction, checked_id, missing
from cytodist_worker.storage.scrubbing import scrub

CONFIRMATION_SECONDS = 3
REVISION_ERASED = "A member of the reference was purged while this job was reading it. Submit the job again."


def _delete_jobs(dispatcher: Dispatcher, records: list[JobRecord]) -> None:
    for record in records:
        jobs.remove(dispatcher.tx, record)
    audit.log_all(dispatcher.tx, "job.delete", ((record.id, audit.Details()) for record in records))
    dispatcher.start_waiting()


def _erase_threshold_names(dispatcher: Dispatcher, sample: str) -> None:
    for name in threshold_names.forget(dispatcher.tx, sample):
        threshold_names.remove_from_references(dispatcher.tx, name)
        while found := threshold_names.jobs_with(dispatcher.tx, name):
            _delete_jobs(dispatcher, found)


def _has_ever_existed(tx: Transaction, id: str) -> bool:
    """Tell whether a sample that is gone ever existed. Release 0.1 did not log its deletions."""
    logged = audit.entries(tx, audit.AuditFilter(target=id, action="sample.delete"), 1)
    purged = audit.entries(tx, audit.AuditFilter(target=id, action="sample.purge"), 1)
    return bool(logged or purged or jobs.naming_sample(tx, id))


def start(project: Project, id: str) -> None:
    """Begin to purge a sample, which may have been deleted before."""
    project.store.directory.release_reserve_if_full()
    with dispatching(project) as dispatcher:
        tx = dispatcher.tx
        if erasures.any_pending(tx, [checked_id("sample", id)]):
            return
        if record := samples.records(tx, [id]).get(id):
            samples.remove(tx, record)
            sample_data.release(tx, record)
            threshold_names.remember(tx, record)
        elif not _has_ever_existed(tx, id):
            raise missing("sample", id)
        audit.log(tx, "sample.purge", id)
        _delete_jobs(dispatcher, jobs.naming_sample(tx, id))
        erasures.add(tx, id)


def is_pending(project: Project, id: str) -> bool:
    with project.reading() as tx:
        return erasures.any_pending(tx, [id])


def _without(library: Library, sample: str) -> Library:
    update = SpacingUpdate(library, library.without_member(sample))
    changes = [update.change(0)]
    return update.library(changes, {member: update.meter.of(member) for member in update.stale_members(changes)})


def _stop_readers(dispatcher: Dispatcher, reference: str, erased: list[int] | None) -> None:
    """Deal with the unfinished jobs that read erased revisions. None means that the whole reference is going."""
    for id in [record.id for record in jobs.using_reference(dispatcher.tx, reference)]:
        record = jobs.get(dispatcher.tx, id)
        if record.work and (erased is None or record.work.source.revision in erased):
            if record.changes_reference and erased is not None:
                dispatcher.restart(record)
            else:
                dispatcher.end(record, ConflictError(REVISION_ERASED))


def _rewritten(project: Project, written: NewBlobs, record: ReferenceRecord, key: str, sample: str) -> str | None:
    """Write a blob of summaries again without one member's. Return None if it holds no other."""
    members = libraries.read_members(project.blobs, key, len(record.frozen.channels))
    others = [own for id, own in members.items() if id != sample]
    return libraries.write_members(written, new_key(record.folder, ".safetensors"), others) if others else None


def _leave_reference(project: Project, sample: str, membership: Membership) -> None:
    """Take the next step in ending one membership: make a revision without the sample, or erase those with it."""
    with project.reading() as tx:
        if not (found := references.existing(tx, [membership.reference])):
            return
        record = found[0]
        is_last_member = membership.removed is None and references.revision(tx, record, record.revision).size == 1
    with new_blobs(project.blobs) as written:
        if record.deleted or is_last_member:
            with dispatching(project) as dispatcher:
                if references.existing(dispatcher.tx, [record.id]) == [record]:
                    _stop_readers(dispatcher, record.id, None)
                    references.remove(dispatcher.tx, record)
                    if not record.deleted:
                        audit.log(dispatcher.tx, "reference.delete", record.id)
        elif membership.removed is None:
            revised = _without(libraries.load(project, record.id, record.revision), sample)
            revision = libraries.WrittenRevision(project, written, record.id, revised)
            with project.writing() as tx:
                revision.commit(tx)
        else:
            key = _rewritten(project, written, record, membership.summaries_blob, sample)
            with dispatching(project) as dispatcher:
                if membership in references.memberships(dispatcher.tx, sample):
                    written.keep(dispatcher.tx, [key])
                    _stop_readers(
                        dispatcher, record.id, references.erase_membership(dispatcher.tx, sample, membership, key)
                    )


def _remove_records(project: Project, erasure: Erasure) -> Erasure:
    """Remove every record that still names the sample, and return the erasure with its round."""
    while True:
        with dispatching(project) as dispatcher:
            if not (memberships := references.memberships(dispatcher.tx, erasure.sample)):
                # A search may have found the sample while it was still a member.
                _delete_jobs(dispatcher, jobs.naming_sample(dispatcher.tx, erasure.sample))
                _erase_threshold_names(dispatcher, erasure.sample)
                sample_data.discard_released(dispatcher.tx)
                return erasure._replace(round=erasures.start_round(dispatcher.tx, erasure.sample))
        with suppress(libraries.OutdatedError):
            _leave_reference(project, erasure.sample, memberships[0])


def _with_records_removed(pending: list[tuple[Project, Erasure]]) -> Iterator[tuple[Project, Erasure]]:
    """An erasure that fails, as on a damaged reference, stays pending and does not hold up the others."""
    for project, erasure in pending:
        try:
            yield project, erasure if erasure.round else _remove_records(project, erasure)
        except UnavailableError:
            raise
        except Exception as error:
            logs.event("a purge cannot go on; run `cytodist verify`", logging.ERROR, error, sample=erasure.sample)


def finish_erasures() -> float:
    """Take every pending erasure as far as it can go now. Return how many seconds the scrub held up other writers."""
    backend = current_backend()
    with backend.store.database.reading() as connection:
        pending = [(Project(backend, each.project, each.key), each) for each in erasures.pending(connection)]
    pending = list(_with_records_removed(pending))
    if not pending or not hosts.all_confirm(backend, max(each.round or 0 for _, each in pending), CONFIRMATION_SECONDS):
        return 0
    for project, erasure in pending:
        if not housekeeping.collect_garbage(project):
            return 0
        project.cache.forget(erasure.sample)
    housekeeping.remove_ended_work(backend.store)
    started = time.monotonic()
    if scrub(backend.store.database):
        for project, erasure in pending:
            with project.writing() as tx:
                if erasures.remove(tx, erasure):
                    audit.log(tx, "sample.erased", erasure.sample)
    return time.monotonic() - started
