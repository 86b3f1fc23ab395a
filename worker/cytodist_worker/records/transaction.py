"""A connection to the database on behalf of one project."""

import re
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_

from cytodist.errors import InputError, NotFoundError


class Transaction(NamedTuple):
    connection: Connection
    project: str
    key: str | None = None
    """The id of the API key that the audit log names. None stands for a caller without a key, or for the service."""

    def where(self, table: Table, **values: object) -> ColumnElement[bool]:
        """Return the condition for the project's rows of a table that have the given values."""
        return and_(table.c.project == self.project, *(table.c[name] == value for name, value in values.items()))


def is_id(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{32}", text) is not None


def missing(kind: str, id: str) -> NotFoundError:
    return NotFoundError(f"There is no {kind} '{id[:80]}'.")


def checked_id(kind: str, id: str) -> str:
    """Return an id that has the right form. No record has any other, and PostgreSQL would refuse some."""
    if not is_id(id):
        raise missing(kind, id)
    return id


def checked_project(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", name):
        raise InputError("A project's name has up to 63 lower-case letters, digits, hyphens and underscores.")
    return name
