"""Stored references: references/ID/ holds `record.json` and `library.safetensors`."""

from functools import lru_cache
from pathlib import Path

from cytodist.analysis.library import Library, LibraryOutline
from cytodist_worker.store.files import Scratch, checked_id, make_folder, missing, names_in, now, read_record
from cytodist_worker.store.index import Filter


class ReferenceRecord(LibraryOutline):
    id: str
    created: int

    def filters(self) -> set[Filter]:
        return {("name", self.name)}


@lru_cache(maxsize=4)
def _loaded(path: Path, _version: tuple[int, int]) -> Library:
    return Library.load(path)


def load_library(path: Path) -> Library:
    """Read a library, or take it from those read lately. A change replaces the file, and so changes its inode."""
    status = path.stat()
    return _loaded(path, (status.st_ino, status.st_mtime_ns))


class References:
    def __init__(self, root: Path, scratch: Scratch) -> None:
        self.root, self.scratch = root, scratch

    def folder(self, id: str) -> Path:
        return self.root / checked_id("reference", id)

    def library_path(self, id: str) -> Path:
        return self.folder(id) / "library.safetensors"

    def exists(self, id: str) -> bool:
        return (self.folder(id) / "record.json").exists()

    def ids(self) -> list[str]:
        return [id for id in names_in(self.root) if id[0] != "." and self.exists(id)]

    def get(self, id: str) -> ReferenceRecord:
        return read_record(ReferenceRecord, self.folder(id) / "record.json", "reference", id)

    def library(self, id: str) -> Library:
        try:
            return load_library(self.library_path(id))
        except FileNotFoundError:
            raise missing("reference", id) from None

    def record_for(self, id: str, library: Library) -> ReferenceRecord:
        created = self.get(id).created if self.exists(id) else now()
        return ReferenceRecord(id=id, created=created, **dict(library.outline))

    def put(self, record: ReferenceRecord, library: bytes) -> None:
        """Write the library and then its record. After a crash in between, the job that was writing runs again."""
        make_folder(self.folder(record.id))
        self.scratch.write(self.library_path(record.id), library)
        self.scratch.write(self.folder(record.id) / "record.json", record.model_dump_json().encode())
