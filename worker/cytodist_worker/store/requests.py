"""Idempotency keys. A job's id is made from its key; an upload's key has a record of its own."""

from pydantic import BaseModel

from cytodist.errors import ConflictError
from cytodist.specs.jobs import Candidate, ComparedByAnyRecipe, JobSpec
from cytodist.specs.summaries import Binning
from cytodist.text.json import digest
from cytodist_worker.store.changes import add_samples
from cytodist_worker.store.files import make_folder
from cytodist_worker.store.project import Project
from cytodist_worker.store.samples import SampleRecord, StagedSample

DEFAULTS_OF_RELEASE_0_1 = {"center": "mean", "noise_floor": False}


class UploadRequest(BaseModel):
    request: str
    samples: list[str]


def request_hash(spec: JobSpec) -> str:
    """Hash a job's request as it was sent, so that a retry matches it whatever the defaults have become."""
    return digest(spec.KIND, spec.model_dump(mode="json", exclude_unset=True))


def _as_release_0_1(value: object) -> object:
    """For each field that the request did not set, use the default of release 0.1, or drop it if 0.1 lacked it."""
    if isinstance(value, list):
        return list(map(_as_release_0_1, value))
    if not isinstance(value, JobSpec | Candidate | Binning):
        return value
    fields = {name: _as_release_0_1(own) for name, own in value}
    added = {"subject", "depth", "job"} if isinstance(value, ComparedByAnyRecipe) else {"subject"}
    for name in fields.keys() - value.model_fields_set:
        if name in added:
            del fields[name]
        elif name in DEFAULTS_OF_RELEASE_0_1:
            fields[name] = DEFAULTS_OF_RELEASE_0_1[name]
    return fields


def hash_of_release_0_1(spec: JobSpec) -> str:
    """Return the hash under which cytodist 0.1 stored a request: with its fields and its defaults filled in."""
    return digest(spec.KIND, _as_release_0_1(spec))


def check_retry(first: str, again: str) -> None:
    """Refuse a key that comes back with another request. Both are given as hashes."""
    if first != again:
        raise ConflictError("This Idempotency-Key was used for a different request. Use a new key.")


def add_samples_once(project: Project, staged: list[StagedSample], key: str | None) -> list[SampleRecord]:
    """Store samples. A retry under the same key changes nothing, and gets the same samples."""
    if key is None:
        return add_samples(project, staged)
    path = project.root / "requests" / f"{digest(key)}.json"
    request = digest([(each.record.id, each.record.sha256, each.record.metadata) for each in staged])
    with project.lock("requests"):
        if path.exists():
            first = UploadRequest.model_validate_json(path.read_bytes())
            check_retry(first.request, request)
            if all(map(project.samples.exists, first.samples)):
                return [project.samples.get(id) for id in first.samples]
        records = add_samples(project, staged)
        make_folder(path.parent)
        project.scratch.write(
            path, UploadRequest(request=request, samples=[r.id for r in records]).model_dump_json().encode()
        )
    return records
