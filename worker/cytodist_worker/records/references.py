"""The records of references, of their revisions and of their members.

A revision never changes. A member's row says which revisions have it, so a new revision costs only what it adds.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import ColumnElement, and_, delete, insert, or_, select, update

from cytodist.analysis.library import LibraryOutline
from cytodist.errors import ConflictError, NotFoundError
from cytodist.specs.recipe import FrozenRecipe
from cytodist_worker.records import blobs, listing
from cytodist_worker.records.listing import Filter, Page, TermChange, position_of
from cytodist_worker.records.transaction import Transaction, checked_id, missing
from cytodist_worker.storage.database import batches
from cytodist_worker.storage.schema import members, references, revisions


class ReferenceRecord(BaseModel):
    id: str
    name: str
    created: int
    frozen: FrozenRecipe
    subject: str | None
    revision: int
    """The latest revision."""
    model_blob: str
    deleted: int | None = None

    @property
    def folder(self) -> str:
        return folder_of(self.id)

    def filters(self) -> set[Filter]:
        return {("name", self.name), *(("gates", id) for id in self.frozen.prepare.gate_files)}


class Revision(NamedTuple):
    number: int
    created: int
    size: int
    spacings_blob: str


class Member(NamedTuple):
    sample: str
    summaries_blob: str
    """The blob with the summaries of all the members that were added together with this one."""


class Membership(NamedTuple):
    """The revisions of one reference that have some sample."""

    reference: str
    added: int
    removed: int | None
    summaries_blob: str


def folder_of(reference: str) -> str:
    return f"references/{reference}"


def existing(tx: Transaction, ids: Sequence[str]) -> list[ReferenceRecord]:
    """Return those of the references that have a row. That includes a deleted one which a job still reads."""
    return [ReferenceRecord.model_validate_json(document) for [document] in listing.documents(tx, references, ids)]


def get(tx: Transaction, id: str) -> ReferenceRecord:
    found = existing(tx, [checked_id("reference", id)])
    if not found or found[0].deleted:
        raise missing("reference", id)
    return found[0]


def find(tx: Transaction, filters: Collection[Filter], page: Page) -> list[ReferenceRecord]:
    found = listing.positions(tx, references, filters, page, references.c.deleted.is_(None))
    return existing(tx, listing.ids_at(found))


def all_of(tx: Transaction, *conditions: ColumnElement[bool]) -> list[ReferenceRecord]:
    documents = tx.connection.scalars(select(references.c.record).where(tx.where(references), *conditions))
    return list(map(ReferenceRecord.model_validate_json, documents))


def deleted(tx: Transaction) -> list[ReferenceRecord]:
    """Return the deleted references that still have their rows."""
    return all_of(tx, references.c.deleted.is_not(None))


def add(tx: Transaction, record: ReferenceRecord) -> None:
    row = {"id": record.id, "position": position_of(record), "record": record.model_dump_json().encode()}
    tx.connection.execute(insert(references).values(project=tx.project, deleted=record.deleted, **row))
    listing.change_terms(tx, references, [TermChange(position_of(record), (), record.filters())])


def save(tx: Transaction, record: ReferenceRecord) -> None:
    values = {"deleted": record.deleted, "record": record.model_dump_json().encode()}
    tx.connection.execute(update(references).where(tx.where(references, id=record.id)).values(values))


def remove(tx: Transaction, record: ReferenceRecord) -> None:
    """Remove a reference with all its revisions."""
    tx.connection.execute(delete(references).where(tx.where(references, id=record.id)))
    listing.change_terms(tx, references, [TermChange(position_of(record), record.filters(), ())])
    for table in (revisions, members):
        tx.connection.execute(delete(table).where(table.c.reference == record.id))
    blobs.discard_folder(tx, record.folder)


def revisions_of(tx: Transaction, reference: str, *conditions: ColumnElement[bool]) -> list[Revision]:
    query = select(revisions).where(revisions.c.reference == reference, *conditions).order_by(revisions.c.number)
    return [Revision(row.number, row.created, row.size, row.spacings_blob) for row in tx.connection.execute(query)]


def revision(tx: Transaction, record: ReferenceRecord, number: int) -> Revision:
    if found := revisions_of(tx, record.id, revisions.c.number == number):
        return found[0]
    if number > record.revision:
        raise NotFoundError(f"The reference has no revision {number}. Its latest is {record.revision}.")
    raise ConflictError(
        f"Revision {number} of the reference was erased, because one of its members was purged. Leave out 'revision' "
        "to use the latest."
    )


def outline(tx: Transaction, record: ReferenceRecord, number: int) -> LibraryOutline:
    size = revision(tx, record, number).size
    return LibraryOutline(
        id=record.id, name=record.name, frozen=record.frozen, subject=record.subject, revision=number, size=size
    )


def members_of(tx: Transaction, reference: str, number: int) -> list[Member]:
    """Return the members of one revision, in their order."""
    is_in_revision = and_(members.c.added <= number, or_(members.c.removed.is_(None), members.c.removed > number))
    query = select(members.c.sample, members.c.summaries_blob).where(members.c.reference == reference, is_in_revision)
    return [Member(*row) for row in tx.connection.execute(query.order_by(members.c.added, members.c.number))]


def memberships(tx: Transaction, sample: str) -> list[Membership]:
    rows = tx.connection.execute(select(members).where(tx.where(members, sample=sample)))
    return [Membership(row.reference, row.added, row.removed, row.summaries_blob) for row in rows]


def add_revision(
    tx: Transaction, reference: str, new: Revision, added: Sequence[Member], removed: Sequence[str]
) -> None:
    tx.connection.execute(insert(revisions).values(reference=reference, **new._asdict()))
    shared = {"project": tx.project, "reference": reference, "added": new.number}
    if added:
        tx.connection.execute(insert(members), [shared | own._asdict() | {"number": k} for k, own in enumerate(added)])
    for some in batches(removed):
        are_current = tx.where(members, reference=reference, removed=None), members.c.sample.in_(some)
        tx.connection.execute(update(members).where(*are_current).values(removed=new.number))


def erase_membership(tx: Transaction, sample: str, ended: Membership, summaries_blob: str | None) -> list[int]:
    """Erase the revisions that had a former member, and return their numbers.

    `summaries_blob` takes the place of the blob that held its summary. It is None if that held no other.
    """
    assert ended.removed
    had_member = revisions.c.number.between(ended.added, ended.removed - 1)
    erased = revisions_of(tx, ended.reference, had_member)
    tx.connection.execute(delete(revisions).where(revisions.c.reference == ended.reference, had_member))
    added_together = tx.where(members, reference=ended.reference, added=ended.added)
    tx.connection.execute(delete(members).where(added_together, members.c.sample == sample))
    if summaries_blob:
        tx.connection.execute(update(members).where(added_together).values(summaries_blob=summaries_blob))
    blobs.discard(tx, ended.summaries_blob, *(each.spacings_blob for each in erased))
    return [each.number for each in erased]
