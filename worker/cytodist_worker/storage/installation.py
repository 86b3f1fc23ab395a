"""Set a store up, and check that its data directory, its database and its blobs belong together.

Each of the three holds the installation's name, its `instance`. A wrong URL or volume is thus refused, and is never
taken for an empty store.
"""

from typing import Literal, NamedTuple

from sqlalchemy import insert, select, update

from cytodist.errors import StoreError
from cytodist_worker.storage import migrations, schema
from cytodist_worker.storage.blobs import MissingBlobError
from cytodist_worker.storage.directory import Marker
from cytodist_worker.storage.files import new_id
from cytodist_worker.storage.store import Store

INSTANCE_BLOB = "instance"
State = Literal["new", "upgrading", "copying", "ready"]


class NotSetUpError(StoreError):
    """The store is empty."""


class UpgradeNeededError(StoreError):
    """The store is of an earlier release, and `cytodist serve` has not finished upgrading it."""


class Installation(NamedTuple):
    instance: str
    state: State
    is_migrated: bool


def _read(store: Store) -> Installation | None:
    if store.database.is_sqlite:
        if not store.directory.database.exists():
            return None
        store.directory.check_no_other_host()
    with store.database.reading() as connection:
        if (revision := migrations.revision_of(connection)) is None:
            return None
        if revision not in migrations.REVISIONS:
            raise StoreError(f"The database has the schema {revision}, which is of a later release. Upgrade cytodist.")
        instance, state = connection.execute(select(schema.installation.c.instance, schema.installation.c.state)).one()
    return Installation(instance, state, revision == migrations.REVISIONS[-1])


def _check_directory(store: Store, marker: Marker | None, found: Installation | None) -> None:
    root = store.directory.root
    if marker is None and not (found and store.database.is_sqlite):
        store.directory.check_is_unused()
    if marker and found and marker.instance != found.instance:
        raise StoreError(
            f"{root} and the database belong to different installations. Check --data-dir and --database-url."
        )
    if marker and not found and not marker.needs_upgrade:
        raise StoreError(
            f"{root} has been used with a database, but this one is missing or empty. Check --database-url, or that "
            "the SQLite file is there. To move to another database, use `cytodist backup` and `cytodist restore`."
        )
    if found and found.state == "copying":
        raise StoreError("This is a backup or a restore that did not finish. Make it again, into an empty place.")


def _instance_of_blobs(store: Store) -> str | None:
    try:
        return store.blobs.read(INSTANCE_BLOB).decode(errors="replace")
    except MissingBlobError:
        return None


def check_blobs(store: Store, instance: str) -> None:
    if (found := _instance_of_blobs(store)) != instance:
        place = store.settings.storage_url or store.directory.blobs
        whose = "those of another installation" if found else "not there"
        raise StoreError(f"The blobs in {place} are {whose}. Check --storage-url, or the volume under --data-dir.")


def set_state(store: Store, state: State) -> None:
    with store.database.writing() as connection:
        connection.execute(update(schema.installation).values(state=state))


def _migrate(store: Store, instance: str) -> None:
    """Make or update the tables. Of several hosts that start on an empty database, the first names the installation."""
    with store.database.writing() as connection:
        is_empty = migrations.revision_of(connection) is None
        migrations.migrate(connection)
        if is_empty:
            connection.execute(insert(schema.installation).values(instance=instance, state="new", erasure_round=0))


def is_empty(store: Store) -> bool:
    return store.directory.marker() is None and _read(store) is None


def set_up(store: Store, first_state: State = "ready") -> Installation:
    """Make whatever is missing of a store, and check the rest. A directory of format 1 is left as "upgrading"."""
    directory = store.directory
    _check_directory(store, directory.marker(), _read(store))  # First without the lock, so a refusal leaves no trace.
    directory.make_private()
    with directory.lock():
        _check_directory(store, marker := directory.marker(), found := _read(store))
        if not (found and found.is_migrated):
            _migrate(store, marker.instance if marker else new_id()[:12])
            _check_directory(store, marker, found := _read(store))
        assert found
        if found.state == "new" and _instance_of_blobs(store) is None:
            store.blobs.put(INSTANCE_BLOB, found.instance.encode())
        check_blobs(store, found.instance)
        needs_upgrade = marker is not None and marker.needs_upgrade
        if found.state == "new":
            found = found._replace(state="upgrading" if needs_upgrade else first_state)
            set_state(store, found.state)
        if marker is None or marker.format == 1:  # From here on, release 0.1 refuses the directory.
            directory.mark(found.instance, is_upgrading=needs_upgrade)
    return found


def instance_of(store: Store) -> str:
    """Return the name of a store that is ready for use. This changes nothing, and does not look at the blobs."""
    marker, found = store.directory.marker(), _read(store)
    _check_directory(store, marker, found)
    if (marker and marker.needs_upgrade) or (found and (found.state == "upgrading" or not found.is_migrated)):
        raise UpgradeNeededError("The data is of an earlier release. Start `cytodist serve`, which upgrades it.")
    if found is None or found.state == "new":
        place = store.directory.root if store.database.is_sqlite else "the database"
        raise NotSetUpError(
            f"There is no cytodist data in {place}. Give the same --data-dir and --database-url as to `cytodist serve`."
        )
    return found.instance


def join(store: Store) -> str:
    """Like `instance_of`, but also set up this host's data directory. With PostgreSQL, each host has its own."""
    instance = instance_of(store)
    store.directory.make_private()
    if store.directory.marker() is None:
        store.directory.mark(instance)
    return instance
