"""API keys. Only a hash is kept, and a revoked key stays on record so that the server goes on requiring keys."""

import hashlib
import hmac
import secrets
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection, insert, select, update

from cytodist.errors import AuthenticationError
from cytodist_worker.records import audit
from cytodist_worker.records.transaction import Transaction, checked_id, checked_project, is_id, missing
from cytodist_worker.storage.database import Database
from cytodist_worker.storage.files import new_id, now
from cytodist_worker.storage.schema import keys

Role = Literal["read-only", "no-delete", "read-write"]


class Key(BaseModel):
    id: str
    project: str
    role: Role
    sha256: str
    """The hash of the whole token, whose 256 random bits need no slow hash."""
    created: int
    label: str | None = None
    expires: int | None = None
    revoked: bool = False

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= now()


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def existing(connection: Connection, id: str) -> Key | None:
    document = connection.scalar(select(keys.c.record).where(keys.c.id == id))
    return Key.model_validate_json(document) if document else None


def any_exist(connection: Connection) -> bool:
    return connection.scalar(select(keys.c.id).limit(1)) is not None


def all_keys(connection: Connection) -> list[Key]:
    return sorted(map(Key.model_validate_json, connection.scalars(select(keys.c.record))), key=lambda key: key.created)


def add(connection: Connection, key: Key) -> None:
    connection.execute(insert(keys).values(id=key.id, record=key.model_dump_json().encode()))


def create(tx: Transaction, role: Role = "read-write", label: str | None = None, expires: int | None = None) -> str:
    """Make a key for the transaction's project, and return its token, which cannot be had again."""
    id, project = new_id(), checked_project(tx.project)
    token = f"cyd_{id}_{secrets.token_hex(32)}"
    add(
        tx.connection,
        Key(id=id, project=project, role=role, sha256=_hash(token), created=now(), label=label, expires=expires),
    )
    audit.log(tx, "key.create", id)
    return token


def revoke(database: Database, id: str) -> None:
    with database.reading() as connection:
        key = existing(connection, checked_id("key", id))
    if key is None:
        raise missing("key", id)
    if not key.revoked:
        with database.writing(key.project) as connection:
            revoked = key.model_copy(update={"revoked": True})
            connection.execute(update(keys).where(keys.c.id == id).values(record=revoked.model_dump_json().encode()))
            audit.log(Transaction(connection, key.project), "key.revoke", id)


def verify(connection: Connection, token: str) -> Key:
    key = existing(connection, token[4:36]) if is_id(token[4:36]) else None
    if key is None or key.revoked or not hmac.compare_digest(key.sha256, _hash(token)):
        raise AuthenticationError("The key is unknown or revoked.")
    if key.has_expired:
        raise AuthenticationError("The key has expired. Ask the operator for a new one.")
    return key
