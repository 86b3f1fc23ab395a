"""The audit log."""

from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from cytodist.specs.base import Spec
from cytodist_service.dependencies import OwnProject, router
from cytodist_service.views import microseconds_of, moment
from cytodist_worker.records import audit, keys
from cytodist_worker.records.audit import Action, AuditFilter, Details

routes = router("audit")
PlainId = Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,64}$")]


class AuditQuery(Spec):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,18}$", description="The previous page's next_cursor")
    limit: int = Field(100, ge=1, le=1000)
    id: PlainId | None = Field(None, description="The id of what was acted on")
    key: PlainId | None = Field(None, description="The id of the API key that acted")
    action: Action | None = None
    since: datetime | None = None


class AuditEntry(Details):
    number: int = Field(description="Counts the project's entries from 1, with no gaps")
    time: datetime
    key: str | None = Field(description="The id of the API key. Null without keys, for a command and for an expiry.")
    key_label: str | None
    action: Action
    id: str = Field(description="The id of what was acted on")


class AuditPage(BaseModel):
    entries: list[AuditEntry]
    next_cursor: str | None


@routes.get("/v1/audit")
def list_audit(query: Annotated[AuditQuery, Query()], project: OwnProject) -> AuditPage:
    """List who did what to which id, oldest first. Entries are never changed or removed."""
    since = microseconds_of(query.since) if query.since else None
    wanted = AuditFilter(query.id, query.key, query.action, since, int(query.cursor or 0))
    with project.reading() as tx:
        found = audit.entries(tx, wanted, query.limit + 1)
        used = filter(None, (keys.existing(tx.connection, id) for id in {entry.key for entry in found} if id))
        labels = {key.id: key.label for key in used}
    entries = [
        AuditEntry(
            number=entry.number,
            time=moment(entry.time),
            key=entry.key,
            key_label=labels.get(entry.key or ""),
            action=entry.action,
            id=entry.target,
            **dict(entry.details),
        )
        for entry in found[: query.limit]
    ]
    return AuditPage(entries=entries, next_cursor=str(entries[-1].number) if len(found) > query.limit else None)
