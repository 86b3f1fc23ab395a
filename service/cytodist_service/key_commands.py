"""`cytodist keys`: API keys, and the secrets that sign webhooks."""

import os
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from cytodist.errors import InputError
from cytodist_service.options import DatabaseUrl, DataDir, StorageUrl, settings_of

if TYPE_CHECKING:
    from cytodist_worker.storage.store import Store

commands = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
ProjectName = Annotated[str, Option(help="The project that the key or secret belongs to.")]
MAX_LABEL_LENGTH = 200


def _existing_store(data_dir: Path | None, database_url: str | None) -> "Store":
    from cytodist_worker.storage import installation
    from cytodist_worker.storage.store import Store

    installation.instance_of(store := Store(settings_of(data_dir=data_dir, database_url=database_url)))
    return store


def _give_to_owner(root: Path) -> None:
    """Give what root has made in a data directory to the directory's owner, as whom the server will run."""
    if os.geteuid() == 0 and (owner := root.stat()).st_uid != 0:
        for path in root.rglob("*"):
            os.lchown(path, owner.st_uid, owner.st_gid)


def _day(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).date().isoformat()


@commands.command()
def create(
    project: ProjectName = "default",
    label: Annotated[str | None, Option(help="Who or what the key is for. The audit log shows it.")] = None,
    expires: Annotated[datetime | None, Option(help="The time, in UTC, from which the key is refused.")] = None,
    read_only: Annotated[
        bool, Option("--read-only", help="The key can fetch, but not upload, compute or delete.")
    ] = False,
    no_delete: Annotated[bool, Option("--no-delete", help="The key can do everything but delete.")] = False,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
) -> None:
    """Make a new API key and print it. Keep it, because it cannot be shown again."""
    from cytodist_worker.records import keys
    from cytodist_worker.records.transaction import Transaction, checked_project
    from cytodist_worker.storage import installation
    from cytodist_worker.storage.store import Store

    checked_project(project)
    if label and not (label.isprintable() and len(label) <= MAX_LABEL_LENGTH):
        raise InputError(f"A label is one line of up to {MAX_LABEL_LENGTH} characters.")
    if expires and (expires := expires.replace(tzinfo=UTC)) <= datetime.now(UTC):
        raise InputError("--expires is in the past.")
    store = Store(settings_of(data_dir=data_dir, database_url=database_url, storage_url=storage_url))
    if store.database.is_sqlite and installation.is_empty(store):
        installation.set_up(store)
        store.database.close()
        _give_to_owner(store.directory.root)
        print(
            f"There was no cytodist data in {store.directory.root}, so a new, empty data directory was made there. "
            "The key works only for a server that is started on it.",
            file=sys.stderr,
        )
    installation.instance_of(store)
    role: keys.Role = "read-only" if read_only else "no-delete" if no_delete else "read-write"
    with store.database.writing(project) as connection:
        token = keys.create(
            Transaction(connection, project), role, label, int(expires.timestamp() * 1e6) if expires else None
        )
    print(token)


@commands.command("list")
def list_keys(data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """Print each key's id, project, access, date, expiry and label."""
    from cytodist_worker.records import keys

    with _existing_store(data_dir, database_url).database.reading() as connection:
        for key in keys.all_keys(connection):
            access = "revoked" if key.revoked else "expired" if key.has_expired else key.role
            expiry = _day(key.expires) if key.expires else "never"
            print(key.id, key.project, access, _day(key.created), expiry, key.label or "", sep="\t")


@commands.command()
def revoke(id: str, data_dir: DataDir = None, database_url: DatabaseUrl = None) -> None:
    """Revoke an API key. This takes effect at once, and cannot be undone."""
    from cytodist_worker.records import keys

    store = _existing_store(data_dir, database_url)
    store.directory.release_reserve_if_full()
    keys.revoke(store.database, id)


@commands.command()
def webhook_secret(
    project: ProjectName = "default",
    rotate: Annotated[bool, Option("--rotate", help="Make a new secret, and print that.")] = False,
    overlap_hours: Annotated[
        float, Option(min=0, max=8760, help="With --rotate, how long the old secret signs beside the new one.")
    ] = 24,
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Print the secret that signs a project's webhooks."""
    from cytodist_worker.records import webhook_secrets
    from cytodist_worker.records.transaction import Transaction, checked_project

    store = _existing_store(data_dir, database_url)
    if shared := store.settings.webhook_secrets:
        if rotate:
            raise InputError("CYTODIST_WEBHOOK_SECRET is set. To rotate it, put a new secret and a comma before it.")
        print(shared[0])
        return
    with store.database.writing(checked_project(project)) as connection:
        tx = Transaction(connection, project)
        secret = webhook_secrets.rotate(tx, overlap_hours) if rotate else webhook_secrets.valid_or_new(tx)[0]
    print(secret)
