"""Stored jobs.

jobs/ID/  job.json              the record, which is rewritten once, when the job ends
          result.json           the result, without its kind and its matrix
          matrix.npy            a distances job's matrix
          recipe.safetensors    a distances job's recipe and bins
          work/                 until the job ends: the resolved job, finished tasks, and a link to what it reads
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import orjson
from pydantic import BaseModel

from cytodist.errors import Problem
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.resolved import JobOutput
from cytodist.results import AnyResult, DistancesResult, read_result
from cytodist.specs.jobs import JobKind
from cytodist.text.json import to_json
from cytodist_worker.store.files import Scratch, checked_id, names_in, put, put_array, read_record
from cytodist_worker.store.index import Filter

Ending = Literal["succeeded", "failed", "cancelled"]
RESULT, MATRIX, RECIPE = "result.json", "matrix.npy", "recipe.safetensors"
VALUES_PER_CHUNK = 2**16


class JobRecord(BaseModel):
    id: str
    kind: JobKind
    created: int
    request: str
    """A hash of the request, which a retry under the same idempotency key must match."""
    fingerprint: str | None
    """A hash of all that decides the result, if an equal job may reuse it."""
    samples: int
    tasks: int
    width: int
    """How many of its tasks can run at once."""
    seconds: float
    """A rough estimate of its time on one core."""
    callback_url: str | None = None
    ending: Ending | None = None
    ended: int | None = None
    error: Problem | None = None

    def filters(self) -> set[Filter]:
        return {("kind", self.kind)}


class ReusedOutput(NamedTuple):
    """The result of an equal earlier job, and that job's folder, whose large files are linked and not copied."""

    result: AnyResult
    folder: Path


def put_output(folder: Path, output: JobOutput | ReusedOutput) -> None:
    """Write a job's output into a folder that is not yet in its place."""
    if isinstance(output.result, DistancesResult):
        if isinstance(output, ReusedOutput):
            for name in (MATRIX, RECIPE):
                (folder / name).hardlink_to(output.folder / name)
        else:
            assert output.fitted
            put_array(folder / MATRIX, output.result.matrix)
            put(folder / RECIPE, output.fitted.to_bytes())
    put(folder / RESULT, output.result.json_without("kind", "matrix"))


class Jobs:
    def __init__(self, root: Path, scratch: Scratch) -> None:
        self.root, self.scratch = root, scratch

    def folder(self, id: str) -> Path:
        return self.root / checked_id("job", id)

    def work_folder(self, id: str) -> Path:
        return self.folder(id) / "work"

    def matrix_path(self, id: str) -> Path:
        return self.folder(id) / MATRIX

    def recipe_path(self, id: str) -> Path:
        return self.folder(id) / RECIPE

    def ids(self) -> list[str]:
        return names_in(self.root)

    def get(self, id: str) -> JobRecord:
        return read_record(JobRecord, self.folder(id) / "job.json", "job", id)

    def put(self, record: JobRecord) -> None:
        self.scratch.write(self.folder(record.id) / "job.json", record.model_dump_json().encode())

    def matrix(self, id: str) -> Floats | None:
        path = self.matrix_path(id)
        return np.asarray(np.load(path, mmap_mode="r")) if path.exists() else None

    def result(self, job: JobRecord) -> AnyResult:
        """Return the result of a job that has succeeded, with its matrix mapped from disk."""
        fields, matrix = orjson.loads((self.folder(job.id) / RESULT).read_bytes()), self.matrix(job.id)
        return read_result(job.kind, fields if matrix is None else fields | {"matrix": matrix})

    def result_json(self, job: JobRecord) -> Iterator[bytes]:
        """Return the same result as JSON, in chunks of bounded size. The stored text is passed on and never parsed."""
        opening = to_json({"kind": job.kind}).removesuffix(b"}") + b","
        rest, matrix = (self.folder(job.id) / RESULT).read_bytes().removeprefix(b"{"), self.matrix(job.id)

        def with_matrix(matrix: Floats) -> Iterator[bytes]:
            rows = max(1, VALUES_PER_CHUNK // matrix.shape[1])
            yield opening + b'"matrix":['
            for start in range(0, len(matrix), rows):
                yield (b"," if start else b"") + to_json(matrix[start : start + rows])[1:-1]
            yield b"]," + rest

        return iter([opening + rest]) if matrix is None else with_matrix(matrix)
