"""Lists of records, in order of age and filtered by any of their fields.

Each field and value by which a record can be found is a *term*, and the table `terms` pairs it with the record's
position. A page is then a short run of one index, however many records there are.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from sqlalchemy import ColumnElement, Table, delete, exists, func, insert, select, tuple_
from sqlalchemy.sql import bindparam

from cytodist.errors import InputError, LimitError
from cytodist.metadata import as_text
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.database import batches
from cytodist_worker.storage.schema import terms

Filter = tuple[str, str]
"""A field and its value."""
MAX_FILTERS = 200
COMMON = 2000
"""The records of a term are counted only up to this many, to choose the rarest of several filters."""


class Listed(Protocol):
    id: str
    created: int


class Page(NamedTuple):
    limit: int
    cursor: str | None = None
    """The page starts just after the record with this cursor."""
    newest_first: bool = False


class TermChange(NamedTuple):
    position: bytes
    before: Collection[Filter]
    after: Collection[Filter]


def position_of(record: Listed) -> bytes:
    return bytes.fromhex(cursor_of(record))


def cursor_of(record: Listed) -> str:
    return f"{record.created:016x}{record.id}"


def cursor_before(time: int) -> str:
    """Return a cursor that comes before every record that was created at this time or later."""
    return f"{time:016x}{0:032x}"


def metadata_filters(metadata: Mapping[str, object]) -> set[Filter]:
    return {(f"metadata.{key}", as_text(value)) for key, value in metadata.items()}


def _term(tx: Transaction, table: Table, filter: Filter) -> int:
    field, value = filter
    text = f"{tx.project} {table.name} {len(field)} {field} {value}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


def change_terms(tx: Transaction, table: Table, changes: Iterable[TermChange]) -> None:
    """Make some records findable by their new filters, and no longer by their old ones."""
    added, removed = [], []
    for position, before, after in changes:
        added += [{"term": _term(tx, table, new), "position": position} for new in after if new not in before]
        removed += [{"old": _term(tx, table, old), "at": position} for old in before if old not in after]
    if removed:
        one_row = tuple_(terms.c.term, terms.c.position) == tuple_(bindparam("old"), bindparam("at"))
        tx.connection.execute(delete(terms).where(one_row), removed)
    if added:
        tx.connection.execute(insert(terms), added)


def _count_up_to_common(tx: Transaction, term: int) -> int:
    some = select(terms.c.term).where(terms.c.term == term).limit(COMMON).subquery()
    return tx.connection.execute(select(func.count()).select_from(some)).scalar_one()


def positions(
    tx: Transaction, table: Table, filters: Collection[Filter], page: Page, *conditions: ColumnElement[bool]
) -> list[bytes]:
    """Return the positions of one page of the records that match every filter and every condition on their table."""
    if page.cursor is not None and not re.fullmatch(r"[0-9a-f]{48}", page.cursor):
        raise InputError("The cursor is not one that this server gave.")
    if len(filters) > MAX_FILTERS:
        raise LimitError(f"A list takes at most {MAX_FILTERS} filters.")
    wanted = [_term(tx, table, filter) for filter in filters]
    if len(wanted) > 1:
        wanted.sort(key=lambda term: _count_up_to_common(tx, term))
    position = terms.c.position if wanted else table.c.position
    query = select(position).where(terms.c.term == wanted[0]) if wanted else select(position).where(tx.where(table))
    for term in wanted[1:]:
        other = terms.alias()
        query = query.where(exists().where(other.c.term == term, other.c.position == position))
    if wanted and conditions:
        conditions = (exists().where(tx.where(table, position=position), *conditions),)
    query = query.where(*conditions).order_by(position.desc() if page.newest_first else position).limit(page.limit)
    if page.cursor:
        start = bytes.fromhex(page.cursor)
        query = query.where(position < start if page.newest_first else position > start)
    return list(tx.connection.scalars(query))


def positions_with_any(tx: Transaction, table: Table, filters: Iterable[Filter]) -> list[bytes]:
    """Return the positions of all the records that match at least one of the filters, oldest first."""
    wanted = list({_term(tx, table, filter) for filter in filters})
    queries = (select(terms.c.position).where(terms.c.term.in_(some)) for some in batches(wanted))
    return sorted({position for query in queries for position in tx.connection.scalars(query)})


def ids_at(found: Iterable[bytes]) -> list[str]:
    return [position[8:].hex() for position in found]


def documents(tx: Transaction, table: Table, ids: Sequence[str], *columns: str) -> Iterator[Sequence[bytes]]:
    """Yield the record and any further columns for each of the ids that exists, in the order of the ids."""
    chosen = select(table.c.id, table.c.record, *(table.c[name] for name in columns)).where(tx.where(table))
    for some in batches(ids):
        rows = {id: rest for id, *rest in tx.connection.execute(chosen.where(table.c.id.in_(some)))}
        yield from (rows[id] for id in some if id in rows)
