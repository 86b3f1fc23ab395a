"""Connections and transactions, on SQLite or on PostgreSQL.

The transactions that write to one project run one after another, on both kinds of database. So a transaction can check
something and then act on it, and no other can come in between.
"""

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from cytodist.errors import InputError, StoreError
from cytodist_worker.storage.directory import DataDirectory
from cytodist_worker.storage.outages import OutageError, disk_full

T = TypeVar("T")
WHAT = "The database"
BATCH_ROWS = 5000
MAX_CONNECTIONS = 16
POSTGRESQL_DISK_FULL = "53100"


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split a list into parts that are short enough for one `IN` clause."""
    return (items[start : start + BATCH_ROWS] for start in range(0, len(items), BATCH_ROWS))


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {pragma}")


def _sqlite_engine(directory: DataDirectory, wait_seconds: float) -> Engine:
    os.environ.setdefault("SQLITE_TMPDIR", str(directory.scratch.root))  # A VACUUM copies the whole database there.
    engine = create_engine(
        URL.create("sqlite", database=str(directory.database)),
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        connect_args={"timeout": wait_seconds},
        pool_size=MAX_CONNECTIONS,
        max_overflow=-1,
        pool_use_lifo=True,
    )
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _postgresql_engine(text: str, wait_seconds: float) -> Engine:
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(
            "The database URL must look like postgresql://user:password@host/database. Without one, SQLite in the data "
            "directory is used."
        )
    # A host that vanishes in the middle of a transaction must not keep its project locked for long.
    options = f"-c lock_timeout={wait_seconds * 1000:.0f} -c idle_in_transaction_session_timeout=20000"
    defaults = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5", "keepalives_interval": "2"}
    query = defaults | dict(url.query) | {"options": f"{options} {url.query.get('options', '')}"}
    return create_engine(
        url.set(drivername="postgresql+psycopg", query=query),
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=MAX_CONNECTIONS // 4,
        max_overflow=MAX_CONNECTIONS - MAX_CONNECTIONS // 4,
        pool_timeout=wait_seconds,
        pool_use_lifo=True,
    )


def _is_full(error: BaseException | None) -> bool:
    if isinstance(error, sqlite3.Error):
        return error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
    return getattr(error, "sqlstate", None) == POSTGRESQL_DISK_FULL


class Database:
    """`wait_seconds` is how long a statement waits for a lock before that counts as an outage."""

    def __init__(self, url: str | None, directory: DataDirectory, wait_seconds: float) -> None:
        self.is_sqlite, self._wait_seconds = url is None, wait_seconds
        self.engine = _sqlite_engine(directory, wait_seconds) if url is None else _postgresql_engine(url, wait_seconds)
        self._turn = threading.Lock()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Yield a connection on which each statement sees all that has been committed before it."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.DBAPIError as error:
            if _is_full(error.orig):
                raise disk_full() from error.orig
            if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise StoreError("The SQLite database is damaged. Restore it from a sound backup.") from error.orig
            if isinstance(error, exc.OperationalError | exc.InterfaceError) or error.connection_invalidated:
                raise OutageError.of(WHAT) from error.orig
            raise
        except exc.TimeoutError as error:
            raise OutageError.of(WHAT) from error

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[Connection]:
        with self.reading() as connection:  # The pool rolls back whatever has not been committed.
            for statement in opening:
                connection.exec_driver_sql(statement)
            yield connection
            connection.exec_driver_sql("COMMIT")

    @contextmanager
    def writing(self, project: str = "") -> Iterator[Connection]:
        """Yield a connection in a transaction, which is on lasting storage once the block has ended."""
        if not self.is_sqlite:
            with self._transaction("BEGIN", f"SELECT pg_advisory_xact_lock({zlib.crc32(project.encode())})") as own:
                yield own
            return
        if not self._turn.acquire(timeout=self._wait_seconds):  # Threads queue here, where SQLite would have them poll.
            raise OutageError.of(WHAT)
        try:
            with self._transaction("BEGIN IMMEDIATE") as own:
                yield own
        finally:
            self._turn.release()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Yield a connection that sees the database as it was at one moment, for however long."""
        opening = [
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            "SET LOCAL idle_in_transaction_session_timeout = 0",
        ]
        with self._transaction(*(["BEGIN"] if self.is_sqlite else opening)) as connection:
            yield connection

    def close(self) -> None:
        """Close every connection. They are opened again when needed. No connection may be carried across a fork."""
        self.engine.dispose()
