"""Stored jobs.

jobs/ID/  job.json                 the record, rewritten once when the job ends
          result.json, matrix.npy  the result
          library.safetensors      a distances job's recipe and bins
          work/                    until it ends: the brief, finished tasks, and links to what it reads
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from pydantic import BaseModel

from cytodist.bundle import Bundle, to_json
from cytodist.numeric.arrays import Floats
from cytodist.results import json_fields
from cytodist_worker.store.files import Scratch, checked_id, names_in, put, put_array, read_record
from cytodist_worker.store.index import Filter

Ending = Literal["succeeded", "failed", "cancelled"]
VALUES_IN_A_CHUNK = 2**16


class JobRecord(BaseModel):
    id: str
    kind: str
    created: int
    request: str
    """A hash of the request, which a retry under the same idempotency key must match."""
    fingerprint: str | None
    """A hash of all that decides the result, if an equal job may reuse it."""
    samples: int
    tasks: int
    width: int
    """The most tasks that can run at once."""
    seconds: float
    """A rough estimate."""
    callback_url: str | None = None
    ending: Ending | None = None
    ended: int | None = None
    error: dict[str, Any] | None = None

    def filters(self) -> set[Filter]:
        return {("kind", self.kind)}


def put_result(folder: Path, result: Bundle) -> None:
    """Write a result into a job's folder that is being made. A matrix or a library that is a path is linked."""
    matrix, library = result.get("matrix"), result.get("library")
    if isinstance(matrix, Path):
        (folder / "matrix.npy").hardlink_to(matrix)
    elif matrix is not None:
        put_array(folder / "matrix.npy", matrix)
    if isinstance(library, Path):
        (folder / "library.safetensors").hardlink_to(library)
    elif library is not None:
        put(folder / "library.safetensors", library.dumps())
    put(folder / "result.json", to_json(json_fields(result)))


class Jobs:
    def __init__(self, root: Path, scratch: Scratch) -> None:
        self.root, self.scratch = root, scratch

    def folder(self, id: str) -> Path:
        return self.root / checked_id("job", id)

    def ids(self) -> list[str]:
        return names_in(self.root)

    def get(self, id: str) -> JobRecord:
        return read_record(JobRecord, self.folder(id) / "job.json", "job", id)

    def put(self, record: JobRecord) -> None:
        self.scratch.write(self.folder(record.id) / "job.json", record.model_dump_json().encode())

    def matrix_path(self, id: str) -> Path:
        return self.folder(id) / "matrix.npy"

    def library_path(self, id: str) -> Path:
        return self.folder(id) / "library.safetensors"

    def matrix(self, id: str) -> Floats | None:
        path = self.matrix_path(id)
        return np.asarray(np.load(path, mmap_mode="r")) if path.exists() else None

    def result(self, id: str) -> Bundle:
        """Return a finished job's result, with its matrix mapped from disk."""
        result: Bundle = orjson.loads((self.folder(id) / "result.json").read_bytes())
        matrix = self.matrix(id)
        return result if matrix is None else result | {"matrix": matrix}

    def result_json(self, id: str) -> Iterator[bytes]:
        """Return a finished job's result as JSON, in chunks of bounded size."""
        rest, matrix = (self.folder(id) / "result.json").read_bytes(), self.matrix(id)

        def chunks(matrix: Floats) -> Iterator[bytes]:
            step = max(1, VALUES_IN_A_CHUNK // matrix.shape[1])
            yield b'{"matrix":['
            for start in range(0, len(matrix), step):
                yield b"," * bool(start) + to_json(matrix[start : start + step])[1:-1]
            yield b"]," + rest[1:]

        return iter([rest]) if matrix is None else chunks(matrix)
