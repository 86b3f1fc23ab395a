"""Move the jobs of format 1, with their results, their unfinished work and the webhooks that they owe."""

import filecmp
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import orjson
from pydantic import BaseModel
from sqlalchemy import select

from cytodist.errors import Problem
from cytodist.pipeline import resolved
from cytodist.results import AnyResult, read_result
from cytodist.specs.jobs import JobKind
from cytodist.specs.prepare import Prepare
from cytodist.text.json import digest
from cytodist_worker.backend import Project
from cytodist_worker.format_1.others import move_library
from cytodist_worker.format_1.resolved import resolved_job
from cytodist_worker.jobs.links import link_samples, threshold_names_of
from cytodist_worker.jobs.results import neighbors_in
from cytodist_worker.records import jobs
from cytodist_worker.records.blobs import NewBlobs, new_blobs, new_key
from cytodist_worker.records.jobs import Delivery, Ending, JobRecord, ResultBlobs, Source, Work
from cytodist_worker.records.samples import SampleRecord
from cytodist_worker.storage import schema
from cytodist_worker.storage.files import now

UNKNOWN_PIPELINE = 0
"""Stands for the version of release 0.1's tasks. The first worker to get such a job cuts it into tasks anew."""


class _OldJob(BaseModel):
    id: str
    kind: JobKind
    created: int
    request: str
    tasks: int
    callback_url: str | None = None
    ending: Ending | None = None
    ended: int | None = None
    error: Problem | None = None


class _OwedWebhook(BaseModel):
    attempts: int = 0
    due: int = 0


def _record(project: Project, old: _OldJob, owed_webhook: Path) -> JobRecord:
    record = JobRecord(
        id=old.id,
        project=project.name,
        key=None,
        kind=old.kind,
        created=old.created,
        idempotency=old.id,  # The id of a job with an idempotency key was the hash of that key.
        request=old.request,
        status=old.ending or "queued",
        tasks=old.tasks,
        done=old.tasks if old.ending == "succeeded" else 0,
        ended=old.ended,
        error=old.error,
        callback_url=old.callback_url,
    )
    if old.callback_url and owed_webhook.exists():
        owed = _OwedWebhook.model_validate_json(owed_webhook.read_bytes())
        record.webhook = Delivery(attempts=owed.attempts)
        record.webhook_due = max(owed.due, 1) if old.ending else None
    return record


class _JobMover:
    """Moves the jobs of one project, whose samples and references have been moved already."""

    def __init__(self, project: Project, folder: Path) -> None:
        self._project, self._folder = project, folder

    @cached_property
    def _samples(self) -> Mapping[str, SampleRecord]:
        with self._project.reading() as tx:
            documents = tx.connection.scalars(select(schema.samples.c.record).where(tx.where(schema.samples)))
            return {record.id: record for record in map(SampleRecord.model_validate_json, documents)}

    @cached_property
    def _ids_by_name(self) -> Mapping[str, list[str]]:
        found: dict[str, list[str]] = {}
        for record in self._samples.values():
            found.setdefault(record.name, []).append(record.id)
        return found

    def _named_in_error(self, error: Problem) -> set[str]:
        """A failed job has lost its list of samples, but a purge must still find their names in its message."""
        text = error["detail"]
        names = (
            name for name in self._ids_by_name if name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        )
        return {id for name in names for id in self._ids_by_name[name]}

    def _result(self, record: JobRecord, path: Path) -> AnyResult:
        """Read a result, and add to its provenance what the samples that still exist can tell."""
        result = read_result(record.kind, orjson.loads(path.read_bytes()))
        for each in result.provenance["inputs"]:
            if sample := self._samples.get(each["sample"]):
                each["sha256"], each["external_id"] = sample.sha256, sample.external_id
        return result

    def _source(self, record: JobRecord, job: resolved.ResolvedJob, written: NewBlobs, link: Path) -> Source:
        """`link` is the job's own link to the matrix or the library that it reads, as that was when it was accepted."""
        if resolved.earlier_job_of(job):
            return Source(blob=written.put(new_key(record.folder, ".npy", "source"), link))
        if not (reference := resolved.reference_of(job)):
            return Source()
        current = self._folder / "references" / reference / "library.safetensors"
        if current.with_name("record.json").exists() and (record.changes_reference or filecmp.cmp(link, current)):
            if not isinstance(job, resolved.AnalysisJob | resolved.RemovalJob):
                job.cohort.revision = 1
            return Source(reference=reference, revision=1)
        as_accepted = digest(record.id, reference)  # A deleted reference lasts as long as a job reads it.
        move_library(self._project, as_accepted, link, record.created, deleted=now())
        return Source(reference=as_accepted, revision=1)

    def _work(self, record: JobRecord, written: NewBlobs, folder: Path) -> resolved.ResolvedJob:
        job = resolved_job(folder / "brief.json", self._samples)
        source = self._source(record, job, written, folder / "source")
        record.gate_files, record.threshold_names = sorted(resolved.gate_files_of(job)), threshold_names_of(job)
        record.work = Work(
            resolved_blob=written.put(new_key(record.folder, ".json", "resolved"), job.model_dump_json().encode()),
            source=source,
            lane="large",
            pipeline_version=UNKNOWN_PIPELINE,
            phase_ends=[1],
        )
        return job

    def move(self, record: JobRecord, folder: Path) -> None:
        job, named = None, self._named_in_error(record.error) if record.error else set()
        with new_blobs(self._project.blobs) as written:
            if record.status == "succeeded":
                result, matrix = self._result(record, folder / "result.json"), folder / "matrix.npy"
                record.blobs = ResultBlobs(
                    result=written.put(new_key(record.folder, ".json", "result"), result.json_without("kind")),
                    matrix=written.put(new_key(record.folder, ".npy", "matrix"), matrix) if matrix.exists() else None,
                )
                named = {*(each["sample"] for each in result.provenance["inputs"]), *neighbors_in(result)}
                if prepare := (result.get("frozen") or result["spec"]).get("prepare"):
                    record.threshold_names = sorted(set(Prepare.model_validate(prepare).thresholds_by_sample) - named)
            elif not record.has_ended:
                job = self._work(record, written, folder / "work")
            with self._project.writing() as tx:
                written.keep(tx, list(written.written))
                jobs.add(tx, record)
                jobs.link_samples(tx, record.id, named, reads_events=False)
                if job:
                    link_samples(tx, record.id, job)


def move_jobs(project: Project, folder: Path, webhooks: Path) -> Iterator[str]:
    mover = _JobMover(project, folder)
    for path in folder.glob("jobs/*/job.json"):
        old = _OldJob.model_validate_json(path.read_bytes())
        with project.reading() as tx:
            if jobs.existing(tx, old.id):
                continue
        mover.move(_record(project, old, webhooks / f"{project.name}.{old.id}"), path.parent)
        yield "job"
