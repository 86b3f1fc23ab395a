"""Store uploaded samples and gate files."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from cytodist.errors import ConflictError, NotFoundError
from cytodist.text.json import digest
from cytodist_worker.backend import Project
from cytodist_worker.intake import ArrayFiles, StagedSample, Upload
from cytodist_worker.records import audit, erasures, gates, sample_data, samples, upload_requests
from cytodist_worker.records.blobs import NewBlobs, new_blobs, new_key
from cytodist_worker.records.gates import GateRecord
from cytodist_worker.records.sample_data import EventBlobs
from cytodist_worker.records.samples import HASH_DIGITS, SampleRecord, StoredSample
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.records.upload_requests import UploadRequest
from cytodist_worker.storage.files import new_id


def write_events(written: NewBlobs, files: ArrayFiles, values_sha256: str | None, name: str) -> EventBlobs:
    """Write a sample's arrays as blobs, whose keys are made from `name`."""

    def put(path: Path | None, part: str) -> str | None:
        return written.put(new_key("events", f".{part}.npy", name), path) if path else None

    values = written.put(new_key("events", ".npy", name), files.values, values_sha256)
    return EventBlobs(values, put(files.weights, "weights"), put(files.labels, "labels"))


def _first_samples(tx: Transaction, first: UploadRequest, request: str) -> list[StoredSample]:
    """Answer a retry with the samples of the first request. A retry never brings a deleted sample back."""
    upload_requests.check_retry(first.request, request)
    found = samples.with_headers(tx, first.samples)
    if len(found) < len(first.samples):
        raise ConflictError(
            "A sample that was uploaded with this Idempotency-Key has been deleted since. To store it again, use a new "
            "key."
        )
    return found


def _add_records(tx: Transaction, staged: Sequence[StagedSample], instance: str) -> list[str]:
    """Add the samples that are new, merge the metadata into the others, and return each one's id."""
    by_identity = {sample.record.identity: sample for sample in reversed(staged)}
    ids = samples.ids_by_identity(tx, list(by_identity))
    known = samples.records(tx, ids.values()).values()
    samples.replace(tx, ((old, old.patched(by_identity[old.identity].record.metadata)) for old in known))
    new = [sample for identity, sample in reversed(by_identity.items()) if identity not in ids]
    records = [sample.record for sample in new]
    for record in records:  # The audit log keeps ids for good, so they must not confirm a guessed name.
        record.id = record.hash[:HASH_DIGITS] + digest(instance, tx.project, record.identity)[HASH_DIGITS:32]
    if erasures.any_pending(tx, [record.id for record in records]):
        raise ConflictError("This sample is still being purged. To store it again, wait until that has finished.")
    taken = samples.existing(tx, [record.id for record in records])
    for record in records:
        if record.id in taken:  # Its usual id belongs to a sample that has been renamed.
            record.id = record.id[:HASH_DIGITS] + new_id()[HASH_DIGITS:]
        ids[record.identity] = record.id
    warnings = samples.namesake_warnings(tx, records)
    for record in records:
        record.warnings = warnings.get(record.id, [])
    samples.add(tx, [StoredSample(sample.record, sample.header) for sample in new])
    audit.log_all(tx, "sample.create", ((own.id, audit.Details(metadata_keys=list(own.metadata))) for own in records))
    return [ids[sample.record.identity] for sample in staged]


def add_samples(project: Project, staged: Sequence[StagedSample], idempotency_key: str | None) -> list[StoredSample]:
    """Store all the samples or none. A retry under the same key changes nothing, and gets the same samples."""
    request = digest([(each.record.id, each.record.sha256, each.record.metadata) for each in staged])
    idempotency = digest(idempotency_key) if idempotency_key is not None else None
    with new_blobs(project.blobs) as written:
        files = {each.record.sha256: each.upload for each in staged}
        uploads = {sha256: written.put(new_key("uploads"), path, sha256) for sha256, path in files.items()}
        by_hash = {each.record.hash: each for each in staged}
        events = {hash: write_events(written, own.files, own.values_sha256, new_id()) for hash, own in by_hash.items()}
        with project.writing() as tx:
            if idempotency and (first := upload_requests.existing(tx, idempotency)):
                return _first_samples(tx, first, request)
            stored = samples.get_all(tx, _add_records(tx, staged, project.backend.instance))
            named_files = {sample.record.sha256 for sample in stored}
            sample_data.add_uploads(tx, written, {sha256: uploads[sha256] for sha256 in named_files & uploads.keys()})
            sample_data.add_events(tx, written, events)
            if idempotency:
                ids = [sample.record.id for sample in stored]
                upload_requests.add(tx, idempotency, UploadRequest(request=request, samples=ids))
    return stored


def open_upload(project: Project, id: str) -> tuple[SampleRecord, BinaryIO, int]:
    """Return a sample, its file as it was received, and that file's size. The audit log notes who took it."""
    with project.reading() as tx:
        record = samples.get(tx, id).record
        key = sample_data.upload_blob(tx, record.sha256)
    if key is None:
        raise NotFoundError(
            "The sample's file is no longer kept, because another sample from it has been deleted. Its own events are."
        )
    path = project.blobs.path(key)
    with project.writing() as tx:
        samples.get(tx, id)
        audit.log(tx, "sample.download", id)
        return record, path.open("rb"), path.stat().st_size


def add_gates(project: Project, record: GateRecord, upload: Upload) -> GateRecord:
    with new_blobs(project.blobs) as written:
        record.blob = written.put(new_key("gates", ".xml"), upload.path, upload.sha256)
        with project.writing() as tx:
            if found := gates.existing(tx, [record.id]):
                return found[0]
            gates.add(tx, record)
            written.keep(tx, [record.blob])
            audit.log(tx, "gates.create", record.id)
    return record
