"""Changes to a project's samples, gates and references that keep records, indexes and caches in step."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cytodist.errors import ConflictError
from cytodist.sample import Metadata
from cytodist.text.messages import listed, quoted
from cytodist_worker.store.files import sync
from cytodist_worker.store.gates import GateRecord
from cytodist_worker.store.intake import Upload
from cytodist_worker.store.project import Project
from cytodist_worker.store.references import ReferenceRecord
from cytodist_worker.store.samples import SampleRecord, StagedSample


def _patch(project: Project, changes: Mapping[str, Metadata]) -> dict[str, SampleRecord]:
    old = [project.samples.get(id) for id in changes]
    new = [record.patched(changes[record.id]) for record in old]
    changed = [(before, after) for before, after in zip(old, new, strict=True) if before.metadata != after.metadata]
    with project.sample_index.adding([after for _, after in changed]):
        for before, after in changed:
            project.samples.put(after)
            project.sample_index.remove(after, before.filters() - after.filters())
    return {record.id: record for record in new}


def patch_samples(project: Project, changes: Mapping[str, Metadata]) -> list[SampleRecord]:
    """Merge metadata into samples, by id."""
    with project.lock():
        return list(_patch(project, changes).values())


def add_samples(project: Project, staged: list[StagedSample]) -> list[SampleRecord]:
    """Store all the samples or none. A sample that is stored already only takes the new metadata."""
    with project.lock():
        new = {each.record.id: each for each in reversed(staged) if not project.samples.exists(each.record.id)}
        known = _patch(project, {each.record.id: each.record.metadata for each in staged if each.record.id not in new})
        folders: set[Path] = set()
        try:
            with project.sample_index.adding([each.record for each in new.values()]):
                folders.update(map(project.samples.move_in, new.values()))
                for folder in folders:
                    sync(folder)
        except Exception:
            for each in (each for each in new.values() if project.samples.exists(each.record.id)):
                _discard(project, each.record)
            raise
    return [known.get(each.record.id) or new[each.record.id].record for each in staged]


def _references(project: Project) -> Iterable[ReferenceRecord]:
    return map(project.references.get, project.references.ids())


def _is_pending(project: Project, text: str) -> bool:
    """Tell whether an unfinished job lists a sample's hash or a gate file's id."""
    markers = (project.marker(project.directory.pending, job) for job in project.pending())
    return any(text in marker.read_text() for marker in markers)


def _empty_trash(project: Project, hash: str) -> None:
    is_needed = _is_pending(project, hash)
    is_still_named = project.samples.remove_unused(hash, is_needed)
    if is_still_named or (not is_needed and project.cache.forget(hash)):
        project.marker(project.directory.trash, hash).unlink(missing_ok=True)


def empty_trash(project: Project, hash: str) -> None:
    """Remove one deleted sample's data and cached summaries, unless an unfinished job still needs it."""
    with project.lock():
        _empty_trash(project, hash)


def _discard(project: Project, record: SampleRecord) -> None:
    project.marker(project.directory.trash, record.hash).touch()
    sync(project.directory.trash)
    project.samples.remove(record.id)
    _empty_trash(project, record.hash)


def delete_sample(project: Project, id: str) -> None:
    project.redis.ping()
    with project.lock():
        record = project.samples.get(id)
        if users := [f"'{each.name}' ({each.id})" for each in _references(project) if id in each.samples]:
            raise ConflictError(f"'{record.name}' is a member of the reference {listed(users)}. Delete that first.")
        _discard(project, record)
        project.sample_index.remove(record)


def add_gates(project: Project, record: GateRecord, upload: Upload) -> GateRecord:
    with project.lock():
        if project.gates.folder(record.id).exists():
            return project.gates.get(record.id)
        with project.gate_index.adding([record]):
            project.gates.put(record, upload)
    return record


def delete_gates(project: Project, id: str) -> None:
    with project.lock():
        record = project.gates.get(id)
        users = [reference.name for reference in _references(project) if id in reference.frozen.prepare.gate_files]
        if users or _is_pending(project, id):
            raise ConflictError(f"The gate file is used by {'the reference ' + quoted(users) if users else 'a job'}.")
        project.redis.ping()
        project.scratch.remove(project.gates.folder(id))
        project.gate_index.remove(record)


def delete_reference(project: Project, id: str) -> None:
    project.redis.ping()
    with project.lock():
        record = project.references.get(id)
        project.scratch.remove(project.references.folder(id))
        project.reference_index.remove(record)
