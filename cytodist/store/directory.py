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
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel

from cytodist.errors import InputError, StoreError
from cytodist.store.files import Scratch, locked, make_folder, names_in, new_id

FORMAT = 1


class Format(BaseModel):
    format: int
    instance: str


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
        marker = root / "format.json"
        if not marker.exists():
            self._create(marker)
        stored = Format.model_validate_json(marker.read_bytes())
        if stored.format != FORMAT:
            raise StoreError(f"{root} has format {stored.format}, and this release reads {FORMAT}. Upgrade cytodist.")
        self.instance = stored.instance
        for folder in (self.keys, self.pending, self.webhooks, self.trash, self.projects, self.scratch.root):
            make_folder(folder)

    def _create(self, marker: Path) -> None:
        with self.lock():
            if marker.exists():
                return
            if names_in(self.scratch.root) or names_in(self.projects):
                raise StoreError(f"{self.root} is in use for something else, or has lost its format.json.")
            make_folder(self.scratch.root)
            self.scratch.write(marker, Format(format=FORMAT, instance=new_id()[:12]).model_dump_json().encode())

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.root / "lock")

    def marks(self, folder: Path) -> list[tuple[str, str]]:
        """Return the project and the id of each entry in `pending`, `webhooks` or `trash`."""
        return [(name.partition(".")[0], name.partition(".")[2]) for name in names_in(folder) if name[0] != "."]
