"""Cancel and delete. These work on a full disk, and remove the freed blobs before they return if they can."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from cytodist.errors import ConflictError, UnavailableError
from cytodist.text.messages import listed, quoted
from cytodist_worker import housekeeping
from cytodist_worker.backend import Project
from cytodist_worker.jobs.dispatch import Dispatcher, dispatching
from cytodist_worker.records import audit, gates, jobs, references, sample_data, samples, threshold_names
from cytodist_worker.records.jobs import JobFilter, JobRecord
from cytodist_worker.records.listing import Page
from cytodist_worker.storage.files import now


@contextmanager
def _freeing_space(project: Project) -> Iterator[Dispatcher]:
    project.store.directory.release_reserve_if_full()
    with dispatching(project) as dispatcher:
        yield dispatcher
    with suppress(UnavailableError, RedisError, OSError):  # The change is made, and housekeeping will try again.
        housekeeping.collect_garbage(project)


def cancel_job(project: Project, id: str) -> JobRecord:
    with _freeing_space(project) as dispatcher:
        record = jobs.get(dispatcher.tx, id)
        if not record.has_ended:
            dispatcher.end(record, "cancelled")
            audit.log(dispatcher.tx, "job.cancel", id)
    return record


def delete_job(project: Project, id: str) -> None:
    with _freeing_space(project) as dispatcher:
        jobs.remove(dispatcher.tx, jobs.get(dispatcher.tx, id))
        audit.log(dispatcher.tx, "job.delete", id)
        dispatcher.start_waiting()


def delete_sample(project: Project, id: str) -> None:
    with _freeing_space(project) as dispatcher:
        tx = dispatcher.tx
        record = samples.get(tx, id).record
        current = [each.reference for each in references.memberships(tx, id) if each.removed is None]
        if users := [f"'{each.name}' ({each.id})" for each in references.existing(tx, current) if not each.deleted]:
            raise ConflictError(
                f"'{record.name}' is a member of the reference {listed(users)}. Remove it from there, or purge it."
            )
        samples.remove(tx, record)
        sample_data.release(tx, record)
        threshold_names.remember(tx, record)
        audit.log(tx, "sample.delete", id)


def delete_gates(project: Project, id: str) -> None:
    with _freeing_space(project) as dispatcher:
        tx, uses_file = dispatcher.tx, {("gates", id)}
        record = gates.get(tx, id)
        if users := references.find(tx, uses_file, Page(20)):
            raise ConflictError(f"The gate file is used by the reference {quoted(each.name for each in users)}.")
        if jobs.find(tx, JobFilter(uses_file, jobs.UNFINISHED), Page(1)):
            raise ConflictError("The gate file is used by a job that has not ended.")
        gates.remove(tx, record)
        audit.log(tx, "gates.delete", id)


def delete_reference(project: Project, id: str) -> None:
    """The reference's rows and blobs stay, unseen, for as long as an unfinished job reads it."""
    with _freeing_space(project) as dispatcher:
        references.save(dispatcher.tx, references.get(dispatcher.tx, id).model_copy(update={"deleted": now()}))
        audit.log(dispatcher.tx, "reference.delete", id)
