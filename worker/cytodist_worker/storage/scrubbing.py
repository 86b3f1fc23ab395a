"""Make the database's files forget deleted rows.

A deleted row stays readable in the free space of its page and in the journal. SQLite's `secure_delete` misses the
copies that are left behind when rows move between pages. So the tables are written anew, and the journal is emptied.
"""

import logging
import time

from sqlalchemy import Connection, exc, text

from cytodist_worker.logs import event
from cytodist_worker.storage.database import Database
from cytodist_worker.storage.schema import TABLES_WITH_TEXT

READERS_SECONDS = 5
"""How long to wait for transactions that can still see the deleted rows."""
_OLDER_TRANSACTIONS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND (age(backend_xid) >= age(CAST(:start AS "
    "xid)) OR (datname = current_database() AND age(backend_xmin) >= age(CAST(:start AS xid))))"
)


def empty_sqlite_journal(connection: Connection) -> bool:
    """Return False if a reader still needs the journal.

    After a VACUUM the journal is as large as the database, so the next writer starts a long checkpoint of its own.
    SQLite does not wait for that one, and answers with -1 pages.
    """
    while True:
        is_busy, pages, _ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        if not (is_busy and pages == -1):
            return not is_busy
        time.sleep(0.02)


def _scrub_sqlite(connection: Connection) -> bool:
    connection.exec_driver_sql("VACUUM")
    return any(empty_sqlite_journal(connection) for _ in range(3))


def _older_transactions_end(connection: Connection) -> bool:
    """Wait for the transactions that are under way. VACUUM would keep any deleted row that one of them can see."""
    start = connection.exec_driver_sql("SELECT CAST(CAST(pg_current_xact_id() AS xid) AS text)").scalar_one()
    deadline = time.monotonic() + READERS_SECONDS
    while connection.execute(_OLDER_TRANSACTIONS, {"start": start}).scalar_one():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _scrub_postgresql(connection: Connection) -> bool:
    if not _older_transactions_end(connection):
        return False
    for table in TABLES_WITH_TEXT:
        connection.exec_driver_sql(f"VACUUM FULL {table.name}")
    try:
        connection.exec_driver_sql("SELECT pg_switch_wal()")
        connection.exec_driver_sql("CHECKPOINT")
    except exc.ProgrammingError:
        event("the role may not clear the write-ahead log, so purged rows stay in it for now", logging.WARNING)
    return True


def scrub(database: Database) -> bool:
    """Rewrite the tables and empty the journal. Return False if a long transaction prevented that for now."""
    with database.reading() as connection:
        return _scrub_sqlite(connection) if database.is_sqlite else _scrub_postgresql(connection)


def journal_warnings(database: Database) -> list[str]:
    """Say which of PostgreSQL's settings would keep purged rows in its write-ahead log."""
    if database.is_sqlite:
        return []
    checks = {
        "wal_recycle is on": "current_setting('wal_recycle') = 'on'",
        "wal_keep_size is not 0": "current_setting('wal_keep_size') <> '0'",
        "archive_mode is on": "current_setting('archive_mode') <> 'off'",
        "the role may not call pg_switch_wal": "NOT has_function_privilege('pg_switch_wal()', 'EXECUTE')",
        "the role is not in pg_checkpoint": "NOT pg_has_role('pg_checkpoint', 'USAGE')",
    }
    with database.reading() as connection:
        found = [name for name, check in checks.items() if connection.exec_driver_sql(f"SELECT {check}").scalar_one()]
    return [f"Purged rows stay in PostgreSQL's write-ahead log for a while, because {name}." for name in found]
