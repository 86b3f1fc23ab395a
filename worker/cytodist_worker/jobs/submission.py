"""Accept a job: answer it from an equal one, run it at once, or hand it to the workers."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from cytodist import __version__, pipeline
from cytodist.errors import (
    BusyError,
    ConflictError,
    CytodistError,
    InputError,
    LimitError,
    NotFoundError,
    UnavailableError,
)
from cytodist.limits import MAX_METADATA_BYTES
from cytodist.pipeline import resolved, threads
from cytodist.pipeline.cache import VERSION
from cytodist.pipeline.schedule import TaskOutputs
from cytodist.results import DistancesResult, DiversityResult
from cytodist.results.distances import PairStats, SampleStats
from cytodist.specs.jobs import AnyJobSpec, ContrastSpec, DistancesSpec, DiversitySpec, EvaluationSpec, ExplanationSpec
from cytodist.text.json import digest, to_json
from cytodist_worker import housekeeping, libraries
from cytodist_worker.backend import Project
from cytodist_worker.jobs import results
from cytodist_worker.jobs.catalog import ProjectCatalog
from cytodist_worker.jobs.dispatch import dispatching, mark_ended
from cytodist_worker.jobs.inputs import StoredInputs
from cytodist_worker.jobs.links import link_samples, threshold_names_of
from cytodist_worker.jobs.requests import check_same_request, request_hash
from cytodist_worker.jobs.results import ReusedOutput, WrittenOutput
from cytodist_worker.logs import event
from cytodist_worker.records import audit, blobs, gates, jobs, references, samples
from cytodist_worker.records.blobs import new_blobs, new_key
from cytodist_worker.records.jobs import Delivery, JobRecord, Lane, Work
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.blobs import MissingBlobError
from cytodist_worker.storage.files import new_id, now
from cytodist_worker.webhooks import check_callback

REUSABLE = ContrastSpec | DistancesSpec | DiversitySpec | EvaluationSpec | ExplanationSpec
"""The jobs whose result follows from the resolved job alone."""
SMALL_SECONDS = 3
"""A job that is estimated below this goes to the queue for small jobs."""
INLINE_OVERRUN = 10
"""A job that is run at once may take this many times `inline_seconds` of processor time."""


class _AlreadyAcceptedError(Exception):
    """A retry of the request got there first."""


@contextmanager
def _ending_process_after(processor_seconds: float) -> Iterator[None]:
    """Have the kernel end this process if the block takes longer. Nothing else can interrupt a compiled solver."""
    signal.setitimer(signal.ITIMER_PROF, processor_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _earlier_output(project: Project, fingerprint: str | None, sample_count: int) -> ReusedOutput | None:
    """Return the output of an equal job, with statistics that say that nothing was worked out again."""
    if not (id := project.cache.get_shared(fingerprint) if fingerprint else None):
        return None
    with project.reading() as tx:
        earlier = jobs.existing(tx, id.decode())
        if not (earlier and earlier.blobs):
            return None
        matrix, recipe = (
            blobs.described(tx, key) if key else None for key in (earlier.blobs.matrix, earlier.blobs.recipe)
        )
    result = results.load(project, earlier)
    if isinstance(result, DistancesResult):
        pairs = result.stats["pairs_solved"] + result.stats["pairs_cached"] + result.stats["pairs_reused"]
        result.stats = PairStats(pairs_solved=0, pairs_cached=0, pairs_reused=pairs, summaries_cached=sample_count)
    elif isinstance(result, DiversityResult):
        result.stats = SampleStats(summaries_cached=sample_count)
    return ReusedOutput(result, matrix, recipe)


class _Submission:
    """One request, resolved and laid out as tasks."""

    def __init__(self, project: Project, spec: AnyJobSpec, idempotency: str) -> None:
        self.project, id, created = project, new_id(), now()
        with project.reading() as tx:
            catalog = ProjectCatalog(project, tx)
            self.job = job = pipeline.resolve(spec, catalog)
            self.source = catalog.source_of(job)
        self.inputs = StoredInputs(project, id, job, self.source, TaskOutputs())
        self.schedule, self.job_json = pipeline.schedule(job, self.inputs), job.model_dump_json()
        self.record = JobRecord(
            id=id,
            project=project.name,
            key=project.key,
            kind=job.kind,
            name=job.spec.name,
            metadata=spec.metadata,
            created=created,
            idempotency=idempotency,
            request=request_hash(spec),
            fingerprint=digest(__version__, VERSION, self.job_json) if isinstance(spec, REUSABLE) else None,
            gate_files=sorted(resolved.gate_files_of(job)),
            threshold_names=threshold_names_of(job),
            tasks=self.schedule.task_count,
            keep_days=spec.keep_days,
            callback_url=spec.callback_url,
            webhook=Delivery() if spec.callback_url else None,
        )

    def _check_nothing_was_deleted(self, tx: Transaction) -> None:
        read = resolved.samples_read_by(self.job)
        existing = samples.existing(tx, [sample.id for sample in read])
        for sample in read:
            if sample.id not in existing:
                raise ConflictError(f"The sample {sample.id} was deleted in the meantime.")
        for id in self.record.gate_files:
            gates.get(tx, id)
        if earlier := resolved.earlier_job_of(self.job):
            jobs.get(tx, earlier)
        if self.source.reference and self.source.revision:
            references.revision(tx, references.get(tx, self.source.reference), self.source.revision)

    def _register(self, tx: Transaction) -> None:
        """Do all that a new job needs in its transaction, except adding its own row."""
        if jobs.with_idempotency(tx, self.record.idempotency):
            raise _AlreadyAcceptedError
        self._check_nothing_was_deleted(tx)
        link_samples(tx, self.record.id, self.job)
        audit.log(tx, "job.create", self.record.id)

    def _must_wait_its_turn(self, tx: Transaction) -> bool:
        if not (self.record.changes_reference and self.source.reference):
            return False
        return any(other.changes_reference for other in jobs.using_reference(tx, self.source.reference))

    def _add_ended(self, outcome: resolved.JobOutput | ReusedOutput | CytodistError) -> JobRecord:
        project, record = self.project, self.record.model_copy()
        with new_blobs(project.blobs) as written:
            output = None
            if not isinstance(outcome, CytodistError):
                output = WrittenOutput(project, written, record, self.source, outcome)
            with project.writing() as tx:
                self._register(tx)
                if self._must_wait_its_turn(tx):
                    raise libraries.OutdatedError
                if output:
                    output.commit(tx, record)
                mark_ended(record, outcome if isinstance(outcome, CytodistError) else "succeeded")
                jobs.add(tx, record)
        if output:
            results.offer_for_reuse(project, record)
        return record

    def _run_here(self) -> resolved.JobOutput | CytodistError:
        try:
            with _ending_process_after(max(1, INLINE_OVERRUN * self.project.settings.inline_seconds)):
                return threads.run(self.schedule, self.inputs.outputs)
        except UnavailableError:
            raise
        except CytodistError as error:
            return error

    def _add_queued(self, lane: Lane) -> JobRecord:
        project, record, source = self.project, self.record, self.source.model_copy()
        with new_blobs(project.blobs) as written:
            if source.blob:
                with project.reading() as tx:
                    original = blobs.described(tx, source.blob)
                source.blob = written.copy(original, record.folder)
            if record.changes_reference:
                source.revision = None
            record.work = Work(
                resolved_blob=written.put(new_key(record.folder, ".json"), self.job_json.encode()),
                source=source,
                lane=lane,
                pipeline_version=VERSION,
                phase_ends=self.schedule.phase_ends,
            )
            with dispatching(project) as dispatcher:
                tx, limit = dispatcher.tx, project.settings.max_queued_jobs
                self._register(tx)
                if jobs.unfinished_in(tx, limit) >= limit:
                    raise BusyError(
                        f"The project has {limit:,} unfinished jobs, which is the limit (CYTODIST_MAX_QUEUED_JOBS)."
                    )
                written.keep(tx, [record.work.resolved_blob, source.blob])
                jobs.add(tx, record)
                dispatcher.start_waiting()
        return record

    def accept(self, has_overrun: bool) -> JobRecord:
        with suppress(MissingBlobError, NotFoundError):  # The earlier job may be deleted while it is being copied.
            if reused := _earlier_output(
                self.project, self.record.fingerprint, len(resolved.samples_read_by(self.job))
            ):
                return self._add_ended(reused)
        seconds = self.schedule.seconds
        if seconds < self.project.settings.inline_seconds and not (has_overrun or self.record.gate_files):
            with suppress(libraries.OutdatedError):  # Another job is changing the reference, so this one must queue.
                return self._add_ended(self._run_here())
        return self._add_queued("small" if seconds < SMALL_SECONDS else "large")

    def forget(self) -> None:
        """Remove what this process has kept of the job's samples. One of them may have been purged as it worked."""
        with suppress(RedisError):
            for sample in resolved.samples_read_by(self.job):
                self.project.cache.forget(sample.hash)
        housekeeping.prune_copies(self.project.store)


def _first_with_key(project: Project, key: str) -> JobRecord | None:
    with project.reading() as tx:
        return jobs.with_idempotency(tx, digest(project.name, key))


def has_job_with_key(project: Project, key: str | None) -> bool:
    return key is not None and _first_with_key(project, key) is not None


def _accept(project: Project, spec: AnyJobSpec, idempotency: str, has_overrun: bool) -> JobRecord:
    try:
        submission = _Submission(project, spec, idempotency)
        try:
            return submission.accept(has_overrun)
        except ConflictError:
            submission.forget()
            raise
    except NotFoundError as error:  # The URL is right, and it is the body that names something missing.
        raise InputError(str(error)) from None
    except MissingBlobError as error:
        raise ConflictError(f"Something that the job reads was deleted in the meantime, or is lost. {error}") from None


def submit(project: Project, spec: AnyJobSpec, idempotency_key: str, has_overrun: bool = False) -> JobRecord:
    """Return the job once it is stored. A retry under the same key gets the first job.

    Call this in a process that may be lost. If a job that was estimated to be cheap takes long, SIGPROF ends the
    process before anything is stored. Then call it again with `has_overrun`, and the job goes to the workers.
    """
    while not (first := _first_with_key(project, idempotency_key)):
        check_callback(spec.callback_url, project.settings)
        if len(to_json(spec.metadata)) > MAX_METADATA_BYTES:
            raise LimitError(f"The job's metadata is past the limit of {MAX_METADATA_BYTES:,} bytes.")
        with suppress(_AlreadyAcceptedError):
            record = _accept(project, spec, digest(project.name, idempotency_key), has_overrun)
            event("job accepted", job_id=record.id, kind=record.kind, status=record.status)
            return record
    check_same_request(first, spec)
    return first
