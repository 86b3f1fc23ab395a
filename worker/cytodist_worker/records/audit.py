"""The audit log: who did what to which id, and when.

It holds no names, no external ids and no values of metadata, so it outlives a purge. Triggers in the database refuse
to change or delete an entry.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import func, insert, select

from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.files import now
from cytodist_worker.storage.schema import audit

Action = Literal[
    "sample.create", "sample.update", "sample.download", "sample.delete", "sample.purge", "sample.erased",
    "gates.create", "gates.delete",
    "reference.create", "reference.revise", "reference.delete",
    "job.create", "job.cancel", "job.delete", "job.download", "job.expire",
    "key.create", "key.revoke", "webhook_secret.rotate",
]  # fmt: skip


class Details(BaseModel):
    metadata_keys: list[str] = Field([], description="The keys of the metadata that were set, changed or removed")
    fields: list[str] = Field([], description="The other fields that were changed")
    revision: int | None = Field(None, description="The revision of the reference that was made")


class Entry(NamedTuple):
    number: int
    time: int
    key: str | None
    action: Action
    target: str
    details: Details


class AuditFilter(NamedTuple):
    target: str | None = None
    key: str | None = None
    action: Action | None = None
    since: int | None = None
    after_number: int = 0


def log_all(tx: Transaction, action: Action, changes: Iterable[tuple[str, Details]]) -> None:
    """Add an entry for each id, in the transaction that makes the change."""
    if changes := list(changes):
        last = tx.connection.scalar(select(func.max(audit.c.number)).where(tx.where(audit))) or 0
        shared = {"project": tx.project, "time": now(), "key": tx.key, "action": action}
        rows = [
            shared | {"number": number, "target": id, "details": own.model_dump_json(exclude_defaults=True).encode()}
            for number, (id, own) in enumerate(changes, last + 1)
        ]
        tx.connection.execute(insert(audit), rows)


def log(tx: Transaction, action: Action, id: str, details: Details | None = None) -> None:
    log_all(tx, action, [(id, details or Details())])


def entries(tx: Transaction, wanted: AuditFilter, limit: int) -> list[Entry]:
    """Return the oldest entries that match."""
    equal = {name: value for name in ("target", "key", "action") if (value := getattr(wanted, name)) is not None}
    query = select(audit).where(tx.where(audit, **equal), audit.c.number > wanted.after_number)
    if wanted.since is not None:
        query = query.where(audit.c.time >= wanted.since)
    return [
        Entry(row.number, row.time, row.key, row.action, row.target, Details.model_validate_json(row.details))
        for row in tx.connection.execute(query.order_by(audit.c.number).limit(limit))
    ]
