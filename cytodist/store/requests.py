"""Idempotency keys. A job's id is made from its key; an upload's key has a record of its own."""

from pydantic import BaseModel

from cytodist.errors import ConflictError
from cytodist.specs.base import digest
from cytodist.store.changes import add_samples
from cytodist.store.files import make_folder
from cytodist.store.project import Project
from cytodist.store.samples import SampleRecord, Staged


class UploadRequest(BaseModel):
    request: str
    samples: list[str]


def check_retry(first: str, again: str) -> None:
    """Refuse a key that comes back with another request. Both are given as hashes."""
    if first != again:
        raise ConflictError("This Idempotency-Key was used for a different request. Use a new key.")


def add_samples_once(project: Project, staged: list[Staged], key: str | None) -> list[SampleRecord]:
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
