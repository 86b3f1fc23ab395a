"""`cytodist backup`, `restore` and `verify`. They work while the service runs."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from cytodist.errors import InputError, StoreError
from cytodist_service.options import DatabaseUrl, DataDir, StorageUrl, settings_of
from cytodist_worker.settings import Settings

if TYPE_CHECKING:
    from cytodist_worker.storage.store import Store

commands = typer.Typer()


def _opened(settings: Settings) -> "Store":
    from cytodist_worker.storage import installation
    from cytodist_worker.storage.store import Store

    installation.check_blobs(store := Store(settings), installation.join(store))
    return store


def _in_folder(folder: Path) -> Settings:
    """Return the settings of a data directory that holds its own database and blobs, as a backup does."""
    return settings_of().model_copy(update={"data_dir": folder, "database_url": None, "storage_url": None})


def _report(faults: Iterable[str], success: str, failure: str) -> None:
    count = 0
    for fault in faults:
        print(fault)
        count += 1
    if count:
        raise StoreError(f"{failure} The number of faults is {count:,}.")
    print(success)


@commands.command()
def backup(
    folder: Annotated[Path, Argument(file_okay=False, help="A new or empty folder.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
) -> None:
    """Copy everything into a folder, which is then a data directory that a server can be started on."""
    from cytodist_worker.backup import copy_store
    from cytodist_worker.storage.store import Store

    source = _opened(settings_of(data_dir=data_dir, database_url=database_url, storage_url=storage_url))
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Give a new folder for each backup.")
    if folder.resolve().is_relative_to(source.directory.root.resolve()):
        raise InputError("A backup must be outside the data directory.")
    faults = copy_store(source, Store(_in_folder(folder)))
    _report(faults, f"The backup in {folder} is complete.", "The backup was made, but it has the original's faults.")


@commands.command()
def restore(
    folder: Annotated[Path, Argument(exists=True, file_okay=False, help="A backup.")],
    data_dir: DataDir = None,
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
) -> None:
    """Copy a backup into a new data directory, or into an empty database and bucket."""
    from cytodist_worker.backup import copy_store
    from cytodist_worker.storage.store import Store

    target = Store(settings_of(data_dir=data_dir, database_url=database_url, storage_url=storage_url))
    faults = copy_store(_opened(_in_folder(folder)), target)
    _report(faults, "The backup has been restored.", "The backup has been restored, but it has faults.")


@commands.command()
def verify(data_dir: DataDir = None, database_url: DatabaseUrl = None, storage_url: StorageUrl = None) -> None:
    """Check the records and every blob's checksum, of a running service or of a backup."""
    from cytodist_worker.storage.scrubbing import journal_warnings
    from cytodist_worker.verifying import faults

    store = _opened(settings_of(data_dir=data_dir, database_url=database_url, storage_url=storage_url))
    for warning in journal_warnings(store.database):
        print(f"Warning: {warning}", file=sys.stderr)
    _report(faults(store), "No fault was found.", "Restore what is damaged from a backup.")
