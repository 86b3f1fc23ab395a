"""The records of jobs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from cytodist.errors import ConflictError, Problem
from cytodist.sample import Metadata
from cytodist.specs.jobs import JobKind
from cytodist_worker.records import blobs, listing
from cytodist_worker.records.listing import Filter, Page, TermChange, position_of
from cytodist_worker.records.transaction import Transaction, checked_id, is_id, missing
from cytodist_worker.storage.database import batches
from cytodist_worker.storage.schema import job_samples, jobs, tasks

Ending = Literal["succeeded", "failed", "cancelled"]
Status = Literal["queued", "running", Ending]
Lane = Literal["small", "large"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")
DAY = 86_400 * 10**6


class Delivery(BaseModel):
    """How far a job's webhook has got."""

    state: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    last_error: str | None = Field(None, description="Why the latest attempt did not succeed")


class ResultBlobs(BaseModel):
    result: str
    """The result as JSON, without its kind and its matrix."""
    matrix: str | None = None
    recipe: str | None = None
    """A distances job's recipe and bins. Release 0.1 did not keep them."""
    events: str | None = None
    """A preparation's table of events."""

    def all(self) -> list[str | None]:
        return [self.result, self.matrix, self.recipe, self.events]


class Source(BaseModel):
    """What a job reads, other than samples and gate files."""

    reference: str | None = None
    revision: int | None = None
    """A job that changes its reference gets this when its turn comes."""
    blob: str | None = None
    """Another job's matrix or recipe. A queued job has a copy of its own, which outlives that job."""


class Work(BaseModel):
    """What the workers need to run a job. It is dropped when the job ends."""

    resolved_blob: str
    source: Source
    lane: Lane
    pipeline_version: int
    phase_ends: list[int]
    dispatched: int = 0
    """The tasks below this number have a row."""


class JobRecord(BaseModel):
    id: str
    project: str
    key: str | None
    """The API key that started the job."""
    kind: JobKind
    name: str | None = None
    metadata: Metadata = {}
    created: int
    idempotency: str
    """A hash of the request's idempotency key."""
    request: str
    """A hash of the request, which a retry under the same idempotency key must match."""
    fingerprint: str | None = None
    """A hash of all that decides the result, if an equal job may reuse it."""
    gate_files: list[str] = []
    threshold_names: list[str] = []
    """The sample names that its recipe gives thresholds for."""
    status: Status = "queued"
    tasks: int
    done: int = 0
    ended: int | None = None
    keep_days: float | None = None
    error: Problem | None = None
    work: Work | None = None
    blobs: ResultBlobs | None = None
    callback_url: str | None = None
    webhook: Delivery | None = None
    webhook_due: int | None = None

    @property
    def folder(self) -> str:
        return f"jobs/{self.id[:2]}/{self.id}"

    @property
    def has_ended(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def changes_reference(self) -> bool:
        return self.kind in ("addition", "removal")

    def expires(self, server_days: float | None = None) -> int | None:
        """Return when the job is to be deleted, by its own limit or by the server's, whichever comes first."""
        days = min(filter(None, (self.keep_days, server_days)), default=None)
        return self.ended + int(days * DAY) if self.ended and days else None

    def filters(self) -> set[Filter]:
        named = [("name", self.name)] if self.name else []
        gates = (("gates", id) for id in self.gate_files)
        thresholds = (("threshold_name", name) for name in self.threshold_names)
        return {("kind", self.kind), *named, *gates, *thresholds, *listing.metadata_filters(self.metadata)}

    def result_blobs(self) -> ResultBlobs:
        """Return the blobs of a job that has succeeded, or refuse."""
        if self.blobs is None:
            cause = f": {self.error['detail']}" if self.error else "."
            raise ConflictError(f"Job {self.id} has no result. Its status is {self.status}{cause}")
        return self.blobs


class JobFilter(NamedTuple):
    terms: Collection[Filter] = ()
    statuses: Sequence[Status] = ()
    sample: str | None = None


class JobState(NamedTuple):
    status: Status
    done: int


class QueuedJob(NamedTuple):
    id: str
    lane: Lane
    has_started: bool
    changes: str | None
    """The reference that it changes."""


class Backlog(NamedTuple):
    """What all the projects together are waiting for."""

    jobs: int
    tasks: int
    webhooks: int


def _columns(record: JobRecord) -> dict[str, object]:
    return {
        "status": record.status,
        "done": record.done,
        "lane": record.work.lane if record.work else None,
        "has_started": record.work is not None and record.work.dispatched > 0,
        "changes_reference": record.changes_reference,
        "reference": record.work.source.reference if record.work else None,
        "ended": record.ended,
        "expires": record.expires(),
        "webhook_due": record.webhook_due,
        "record": record.model_dump_json().encode(),
    }


def matching(connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None) -> list[JobRecord]:
    """Return the jobs of any project that meet some conditions, oldest first."""
    documents = connection.scalars(select(jobs.c.record).where(*conditions).limit(limit))
    return sorted(map(JobRecord.model_validate_json, documents), key=position_of)


def existing(tx: Transaction, id: str) -> JobRecord | None:
    return next(iter(matching(tx.connection, tx.where(jobs, id=id))), None)


def get(tx: Transaction, id: str) -> JobRecord:
    if not (record := existing(tx, checked_id("job", id))):
        raise missing("job", id)
    return record


def with_idempotency(tx: Transaction, idempotency: str) -> JobRecord | None:
    """Return the job that has this hash of a key. The hash covers the project."""
    return next(iter(matching(tx.connection, jobs.c.idempotency == idempotency)), None)


def queue_of(tx: Transaction) -> list[QueuedJob]:
    """Return the project's unfinished jobs, oldest first."""
    columns = jobs.c.position, jobs.c.id, jobs.c.lane, jobs.c.has_started, jobs.c.reference, jobs.c.changes_reference
    rows = tx.connection.execute(select(*columns).where(tx.where(jobs), jobs.c.status.in_(UNFINISHED)))
    return [
        QueuedJob(row.id, row.lane, row.has_started, row.reference if row.changes_reference else None)
        for row in sorted(rows, key=lambda row: row.position)
    ]


def backlog(connection: Connection) -> Backlog:
    unfinished = matching(connection, jobs.c.status.in_(UNFINISHED))
    owed = connection.execute(select(func.count()).where(jobs.c.webhook_due.is_not(None))).scalar_one()
    return Backlog(len(unfinished), sum(job.tasks - job.done for job in unfinished), owed)


def projects_with_waiting_jobs(connection: Connection) -> set[str]:
    return set(connection.scalars(select(jobs.c.project).where(jobs.c.status.in_(UNFINISHED), ~jobs.c.has_started)))


def unfinished_in(tx: Transaction, up_to: int) -> int:
    """Count the project's unfinished jobs, but no further than `up_to`."""
    some = select(jobs.c.id).where(tx.where(jobs), jobs.c.status.in_(UNFINISHED)).limit(up_to).subquery()
    return tx.connection.execute(select(func.count()).select_from(some)).scalar_one()


def using_reference(tx: Transaction, reference: str) -> list[JobRecord]:
    """Return the unfinished jobs that read or change a reference, oldest first."""
    return matching(tx.connection, jobs.c.reference == reference)


def _names(tx: Transaction, sample: str) -> ColumnElement[bool]:
    return jobs.c.id.in_(select(job_samples.c.job).where(tx.where(job_samples, sample=sample)))


def naming_sample(tx: Transaction, sample: str) -> list[JobRecord]:
    return matching(tx.connection, _names(tx, sample))


def states(connection: Connection, ids: Sequence[str]) -> dict[str, JobState]:
    queries = (select(jobs.c.id, jobs.c.status, jobs.c.done).where(jobs.c.id.in_(some)) for some in batches(ids))
    return {row.id: JobState(row.status, row.done) for query in queries for row in connection.execute(query)}


def find(tx: Transaction, wanted: JobFilter, page: Page) -> list[JobRecord]:
    if wanted.sample is not None and not is_id(wanted.sample):
        return []
    conditions: list[ColumnElement[bool]] = [jobs.c.status.in_(wanted.statuses)] if wanted.statuses else []
    if wanted.sample:
        conditions.append(_names(tx, wanted.sample))
    ids = listing.ids_at(listing.positions(tx, jobs, wanted.terms, page, *conditions))
    return [JobRecord.model_validate_json(document) for [document] in listing.documents(tx, jobs, ids)]


def add(tx: Transaction, record: JobRecord) -> None:
    own = {"id": record.id, "project": tx.project, "position": position_of(record), "idempotency": record.idempotency}
    tx.connection.execute(insert(jobs), own | _columns(record))
    listing.change_terms(tx, jobs, [TermChange(position_of(record), (), record.filters())])


def save(tx: Transaction, record: JobRecord) -> None:
    tx.connection.execute(update(jobs).where(jobs.c.id == record.id), _columns(record))


def link_samples(tx: Transaction, job: str, samples: Iterable[str], *, reads_events: bool) -> None:
    """Note that a job names some samples, so that it can be found by them and is purged with them."""
    shared = {"project": tx.project, "job": job, "reads_events": reads_events}
    if rows := [shared | {"sample": sample} for sample in set(samples)]:
        tx.connection.execute(insert(job_samples), rows)


def linked_samples(tx: Transaction, job: str) -> set[str]:
    return set(tx.connection.scalars(select(job_samples.c.sample).where(job_samples.c.job == job)))


def remove(tx: Transaction, record: JobRecord) -> None:
    """Remove a job with its result. A worker that is running one of its tasks notices that, and stops."""
    tx.connection.execute(delete(jobs).where(jobs.c.id == record.id))
    for table in (job_samples, tasks):
        tx.connection.execute(delete(table).where(table.c.job == record.id))
    listing.change_terms(tx, jobs, [TermChange(position_of(record), record.filters(), ())])
    blobs.discard_folder(tx, record.folder)
