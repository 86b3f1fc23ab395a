"""Holds on the deletion of blobs. A backup or a check takes one, so that the blobs that it has listed stay."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, delete, insert, select

from cytodist.errors import UnavailableError
from cytodist_worker.storage.database import Database
from cytodist_worker.storage.files import new_id, now
from cytodist_worker.storage.schema import holds

HOLD_SECONDS = 120
"""A hold that is not renewed ends after this long, so a killed backup does not keep deleted data for good."""


def any_held(connection: Connection) -> bool:
    return connection.scalar(select(holds.c.id).where(holds.c.until > now()).limit(1)) is not None


@contextmanager
def holding(database: Database) -> Iterator[None]:
    id, has_ended = new_id(), threading.Event()

    def set_hold(is_held: bool) -> None:
        with database.writing() as connection:
            connection.execute(delete(holds).where((holds.c.id == id) | (holds.c.until < now())))
            if is_held:
                connection.execute(insert(holds).values(id=id, until=now() + HOLD_SECONDS * 10**6))

    def renew() -> None:
        while not has_ended.wait(HOLD_SECONDS / 6):
            with suppress(UnavailableError):
                set_hold(True)

    set_hold(True)
    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        renewer.join()
        set_hold(False)
