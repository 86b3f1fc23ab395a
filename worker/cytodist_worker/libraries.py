"""References as blobs: one for the bins, one for each group of added members, and one for each revision's spacings."""

from collections import OrderedDict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from cytodist.analysis import library_file
from cytodist.analysis.library import Library
from cytodist.errors import ConflictError
from cytodist.sample import SampleInfo
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist_worker.backend import Project
from cytodist_worker.records import audit, references, samples
from cytodist_worker.records.blobs import NewBlobs, new_key
from cytodist_worker.records.references import Member, ReferenceRecord, Revision
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.blobs import Blobs, MissingBlobError, array_bytes
from cytodist_worker.storage.files import now

MAX_LOADED = 3
SummarisedMembers = dict[str, tuple[SampleInfo, SummarisedSample]]
"""Members with their summaries, by id."""
_loaded: OrderedDict[tuple[str, int], Library] = OrderedDict()


class OutdatedError(Exception):
    """The reference has got another revision since a change to it was worked out."""


class _Members(BaseModel):
    members: list[SampleInfo] = []


def read_members(blobs: Blobs, key: str, channels: int) -> SummarisedMembers:
    description, _, arrays = library_file.read(blobs.path(key), _Members)
    pairs = zip(description.members, library_file.members_from(arrays, channels), strict=True)
    return {member.id: (member, summarised) for member, summarised in pairs}


def write_members(written: NewBlobs, key: str, members: Sequence[tuple[SampleInfo, SummarisedSample]]) -> str:
    arrays = library_file.member_arrays([summarised for _, summarised in members])
    return written.put(key, library_file.write(_Members(members=[member for member, _ in members]), None, arrays))


def _read(project: Project, reference: str, number: int) -> Library:
    with project.reading() as tx:
        if not (found := references.existing(tx, [reference])):
            raise ConflictError("The reference was deleted in the meantime.")
        record, rows = found[0], references.members_of(tx, reference, number)
        revision = references.revision(tx, record, number)
    channels = len(record.frozen.channels)
    groups = {key: read_members(project.blobs, key, channels) for key in {row.summaries_blob for row in rows}}
    members = [groups[row.summaries_blob][row.sample] for row in rows]
    nearest, nearest_distinct = np.load(project.blobs.path(revision.spacings_blob))
    return Library(
        name=record.name,
        frozen=record.frozen,
        model=library_file.read(project.blobs.path(record.model_blob), _Members)[1],
        members=[member for member, _ in members],
        summarised=[summarised for _, summarised in members],
        subject=record.subject,
        nearest=nearest,
        nearest_distinct=nearest_distinct,
        revision=number,
    )


def load(project: Project, reference: str, number: int) -> Library:
    """Return one revision of a reference. A revision never changes, so the process keeps the last few."""
    if (library := _loaded.pop((reference, number), None)) is None:
        try:
            library = _read(project, reference, number)
        except MissingBlobError:  # An erasure may just have replaced one of its blobs.
            library = _read(project, reference, number)
    _loaded[reference, number] = library
    if len(_loaded) > MAX_LOADED:
        _loaded.popitem(last=False)
    return library


class WrittenRevision:
    """A library whose new blobs have been written. `commit` makes it a reference, or the next revision of one."""

    def __init__(self, project: Project, written: NewBlobs, reference: str, library: Library) -> None:
        self._written, self._reference, self._library = written, reference, library
        folder, ids = references.folder_of(reference), {member.id for member in library.members}
        with project.reading() as tx:
            before = {member.sample for member in references.members_of(tx, reference, library.revision - 1)}
        self._removed = list(before - ids)
        added = [pair for pair in zip(library.members, library.summarised, strict=True) if pair[0].id not in before]
        self._summaries = write_members(written, new_key(folder, ".safetensors"), added) if added else None
        self._added = [Member(member.id, self._summaries or "") for member, _ in added]
        spacings = np.array([library.nearest, library.nearest_distinct])
        self._spacings, self._model = written.put(new_key(folder, ".npy"), array_bytes(spacings)), None
        if library.revision == 1:
            self._model = written.put(
                new_key(folder, ".safetensors"), library_file.write(_Members(), library.model, {})
            )

    def add_rows(self, tx: Transaction, created: int, *, deleted: int | None = None) -> None:
        library, id = self._library, self._reference
        if self._model:
            record = ReferenceRecord(
                id=id,
                name=library.name,
                created=created,
                frozen=library.frozen,
                subject=library.subject,
                revision=1,
                model_blob=self._model,
                deleted=deleted,
            )
            references.add(tx, record)
        revision = Revision(library.revision, created, len(library.members), self._spacings)
        references.add_revision(tx, id, revision, self._added, self._removed)
        self._written.keep(tx, [self._summaries, self._spacings, self._model])

    def commit(self, tx: Transaction) -> None:
        """Like `add_rows`, after checking that the library's members and its earlier revision are still there."""
        number, added = self._library.revision, [member.sample for member in self._added]
        found = references.existing(tx, [self._reference])
        if number == 1 and found:  # Release 0.1 saved a reference before it ended the job, and may have stopped there.
            return
        if number > 1 and (not found or found[0].deleted):
            raise ConflictError("The reference was deleted in the meantime.")
        if number > 1 and found[0].revision != number - 1:
            raise OutdatedError
        if gone := set(added) - samples.existing(tx, added):
            raise ConflictError(f"The sample {min(gone)} was deleted in the meantime.")
        if found:
            references.save(tx, found[0].model_copy(update={"revision": number}))
        self.add_rows(tx, now())
        audit.log(
            tx, "reference.revise" if found else "reference.create", self._reference, audit.Details(revision=number)
        )
