"""The data directory's format and top level.

format.json                   the format version, and this directory's name in Redis
keys/ID.json                  API keys, hashed
pending/PROJECT.JOB           unfinished jobs, each listing the data that it needs
webhooks/PROJECT.JOB          webhooks that are still owed
trash/PROJECT.HASH            data to remove once nothing uses it
projects/PROJECT/             samples, gates, references, jobs, requests
tmp/                          unfinished writes
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from pydantic import BaseModel

from cytodist.errors import InputError, StoreError
from cytodist_worker.store.files import Scratch, locked, make_folder, names_in, new_id

FORMAT = 2


class Format(BaseModel):
    format: int
    instance: str
    is_upgrading: bool = False
    """Whether some samples may still be of an earlier format."""


def checked_project(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,62}", name):
        raise InputError("A project's name has up to 63 lower-case letters, digits, hyphens and underscores.")
    return name


class DataDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root = root.absolute()
        self.keys, self.pending, self.webhooks, self.trash = (
            root / n for n in ("keys", "pending", "webhooks", "trash")
        )
        self.projects, self.scratch = root / "projects", Scratch(root / "tmp")
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._marker = root / "format.json"
        if not self._marker.exists():
            self._create()
        stored = self._format()
        if stored.format > FORMAT:
            raise StoreError(f"{root} has format {stored.format}, and this release reads {FORMAT}. Upgrade cytodist.")
        self.instance = stored.instance
        for folder in (self.keys, self.pending, self.webhooks, self.trash, self.projects, self.scratch.root):
            make_folder(folder)

    def _format(self) -> Format:
        return Format.model_validate_json(self._marker.read_bytes())

    def _write_format(self, instance: str, is_upgrading: bool = False) -> None:
        stored = Format(format=FORMAT, instance=instance, is_upgrading=is_upgrading)
        self.scratch.write(self._marker, stored.model_dump_json().encode())

    def _create(self) -> None:
        with self.lock():
            if self._marker.exists():
                return
            if names_in(self.scratch.root) or names_in(self.projects):
                raise StoreError(f"{self.root} is in use for something else, or has lost its format.json.")
            make_folder(self.scratch.root)
            self._write_format(new_id()[:12])

    def needs_upgrade(self) -> bool:
        stored = self._format()
        return stored.format < FORMAT or stored.is_upgrading

    @contextmanager
    def upgrading(self) -> Iterator[bool]:
        """Keep other upgrades and earlier releases out, and yield whether there is still work to do."""
        with locked(self.root / "upgrade.lock"):
            if is_needed := self.needs_upgrade():
                self._write_format(self.instance, is_upgrading=True)
            yield is_needed
            self._write_format(self.instance)

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.root / "lock")

    def markers(self, folder: Path) -> list[tuple[str, str]]:
        """Return the project and the id of each marker file in `pending`, `webhooks` or `trash`."""
        return [(name.partition(".")[0], name.partition(".")[2]) for name in names_in(folder) if name[0] != "."]
