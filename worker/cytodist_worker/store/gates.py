"""Stored gate files: gates/ID/ holds `record.json` and `gates.xml`. The id comes from the content."""

from pathlib import Path

from pydantic import BaseModel

from cytodist.prepare.gate_files import Format, open_gate_file
from cytodist_worker.store.files import (
    Scratch,
    checked_id,
    make_folder,
    missing,
    move,
    names_in,
    put,
    read_record,
    sync,
)
from cytodist_worker.store.index import Filter
from cytodist_worker.store.intake import Upload


class GateRecord(BaseModel):
    id: str
    name: str | None
    created: int
    format: Format
    populations: list[str]
    samples: list[str]
    """Those that a workspace has gates for."""

    def filters(self) -> set[Filter]:
        return set()


def read_gates(upload: Upload) -> GateRecord:
    """Describe an uploaded gate file, or refuse it."""
    file = open_gate_file(upload.path)
    return GateRecord(
        id=upload.sha256[:32],
        name=upload.file_name,
        created=upload.received,
        format=file.format,
        populations=file.populations(),
        samples=file.samples(),
    )


class Gates:
    def __init__(self, root: Path, scratch: Scratch) -> None:
        self.root, self.scratch = root, scratch

    def folder(self, id: str) -> Path:
        return self.root / checked_id("gate file", id)

    def ids(self) -> list[str]:
        return names_in(self.root)

    def get(self, id: str) -> GateRecord:
        return read_record(GateRecord, self.folder(id) / "record.json", "gate file", id)

    def path(self, id: str) -> Path:
        if not self.folder(id).exists():
            raise missing("gate file", id)
        return self.folder(id) / "gates.xml"

    def put(self, record: GateRecord, upload: Upload) -> None:
        make_folder(self.root)
        with self.scratch.folder() as folder:
            sync(upload.path.replace(folder / "gates.xml"))
            put(folder / "record.json", record.model_dump_json().encode())
            sync(folder)
            move(folder, self.folder(record.id))
