"""Move a data directory of format 1, which is a tree of files, into the database and the blobs.

The old files are only read until everything has been moved, and are then removed. Each record is moved in one
transaction, and is skipped if it is there already, so an upgrade that is cut short goes on where it stopped.
"""

import shutil
from collections.abc import Iterator

from cytodist_worker.backend import Backend, Project
from cytodist_worker.format_1 import jobs, others, samples
from cytodist_worker.storage import installation
from cytodist_worker.storage.files import locked

OLD_FOLDERS = ("projects", "keys", "pending", "webhooks", "trash")


def _move(backend: Backend, read: samples.Reader) -> Iterator[str]:
    root = backend.store.directory.root
    others.move_keys(backend.store.database, root / "keys")
    for folder in sorted(path for path in (root / "projects").glob("[!.]*") if path.is_dir()):
        project = Project(backend, folder.name)
        yield from samples.move_samples(project, folder, read)
        others.move_small_records(project, folder)
        yield from others.move_references(project, folder)
        yield from jobs.move_jobs(project, folder, root / "webhooks")


def upgrade(backend: Backend, read: samples.Reader) -> Iterator[str]:
    """Do whatever is left of the upgrade, and yield the kind of each record that is moved. Other processes wait."""
    store, directory = backend.store, backend.store.directory
    with locked(directory.root / "upgrade.lock"):
        if not ((marker := directory.marker()) and marker.needs_upgrade):
            return
        if installation.set_up(store).state == "upgrading":
            yield from _move(backend, read)
            installation.set_state(store, "ready")
        for name in OLD_FOLDERS:
            if (directory.root / name).exists():
                shutil.rmtree(directory.root / name)
        for path in store.scratch.root.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        directory.mark(backend.instance)
