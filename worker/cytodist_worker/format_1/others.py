"""Move the keys, gate files, idempotency records, webhook secrets and references of format 1."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from cytodist.analysis.library import Library
from cytodist_worker.backend import Project
from cytodist_worker.libraries import WrittenRevision
from cytodist_worker.records import gates, keys, references, upload_requests, webhook_secrets
from cytodist_worker.records.blobs import new_blobs, new_key
from cytodist_worker.storage.database import Database


class _OldKey(BaseModel):
    id: str
    project: str
    read_only: bool
    sha256: str
    created: int
    revoked: bool = False


class _OldReference(BaseModel):
    id: str
    created: int


def move_keys(database: Database, folder: Path) -> None:
    with database.writing() as connection:
        for path in folder.glob("[!.]*.json"):
            old = _OldKey.model_validate_json(path.read_bytes())
            if not keys.existing(connection, old.id):
                role = "read-only" if old.read_only else "read-write"
                keys.add(connection, keys.Key.model_validate(dict(old) | {"role": role}))


def move_small_records(project: Project, folder: Path) -> None:
    for path in folder.glob("gates/*/record.json"):
        record = gates.GateRecord.model_validate_json(path.read_bytes())
        with project.reading() as tx:
            if gates.existing(tx, [record.id]):
                continue
        with new_blobs(project.blobs) as written:
            record.blob = written.put(new_key("gates", ".xml"), path.with_name("gates.xml"))
            with project.writing() as tx:
                gates.add(tx, record)
                written.keep(tx, [record.blob])
    for path in folder.glob("requests/[!.]*.json"):
        with project.writing() as tx:
            if not upload_requests.existing(tx, path.stem):
                upload_requests.add(tx, path.stem, upload_requests.UploadRequest.model_validate_json(path.read_bytes()))
    with project.writing() as tx:
        if (secret := folder / "webhook-secret").exists() and not webhook_secrets.valid(tx):
            webhook_secrets.add(tx, secret.read_text())


def move_library(project: Project, id: str, path: Path, created: int, *, deleted: int | None = None) -> None:
    """Store a library's file as the first revision of a reference."""
    with project.reading() as tx:
        if references.existing(tx, [id]):
            return
    with new_blobs(project.blobs) as written:
        revision = WrittenRevision(project, written, id, Library.load(path))
        with project.writing() as tx:
            revision.add_rows(tx, created, deleted=deleted)


def move_references(project: Project, folder: Path) -> Iterator[str]:
    for path in folder.glob("references/*/record.json"):
        old = _OldReference.model_validate_json(path.read_bytes())
        move_library(project, old.id, path.with_name("library.safetensors"), old.created)
        yield "reference"
