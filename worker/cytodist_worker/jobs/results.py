"""Store a job's output, and read its result back. A matrix is a blob of its own, so that it can be mapped."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from cytodist.numeric.arrays import Floats
from cytodist.pipeline.resolved import JobOutput
from cytodist.results import AnyResult, DistancesResult, NeighborsResult, PreparationResult, read_result
from cytodist.text.json import to_json
from cytodist_worker import libraries
from cytodist_worker.backend import Project
from cytodist_worker.records import jobs
from cytodist_worker.records.blobs import Blob, NewBlobs, new_key
from cytodist_worker.records.jobs import JobRecord, ResultBlobs, Source
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.blobs import MissingBlobError, array_bytes, npy_header

VALUES_PER_CHUNK = 2**16
CHUNK_BYTES = 2**20


class ReusedOutput(NamedTuple):
    """The result of an equal earlier job. Its large blobs are copied, which on a local disk makes only a link."""

    result: AnyResult
    matrix: Blob | None
    recipe: Blob | None


def neighbors_in(result: AnyResult) -> set[str]:
    """Return the ids of the reference's members that a result names."""
    queries = result.queries if isinstance(result, NeighborsResult) else []
    return {near["sample"] for query in queries for near in query["neighbors"]}


def _write_tables(path: Path, result: PreparationResult, tables: Iterator[Floats]) -> str:
    """Write the samples' events as one array, and return its checksum."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        file.write(npy_header(np.float64, (sum(result.rows), len(result.column_names) - 1)))
        for table in tables:
            file.write(table.data)
            digest.update(table.data)
    return digest.hexdigest()


class WrittenOutput:
    """A job's output whose blobs have been written. `commit` makes them part of the store."""

    def __init__(
        self, project: Project, written: NewBlobs, record: JobRecord, source: Source, output: JobOutput | ReusedOutput
    ) -> None:
        self._written, self._neighbors, result = written, neighbors_in(output.result), output.result
        key = partial(new_key, record.folder)
        self._blobs = ResultBlobs(result=written.put(key(".json"), result.json_without("kind", "matrix")))
        self._revision = None
        if isinstance(output, ReusedOutput):
            self._blobs.matrix = output.matrix and written.copy(output.matrix, record.folder)
            self._blobs.recipe = output.recipe and written.copy(output.recipe, record.folder)
        elif isinstance(result, DistancesResult) and output.fitted:
            self._blobs.matrix = written.put(key(".npy"), array_bytes(result.matrix))
            self._blobs.recipe = written.put(key(".safetensors"), output.fitted.to_bytes())
        elif isinstance(result, PreparationResult) and output.tables:
            with project.store.scratch.folder() as folder:
                sha256 = _write_tables(path := folder / "events.npy", result, output.tables())
                self._blobs.events = written.put(key(".npy"), path, sha256)
        elif output.library:
            self._revision = libraries.WrittenRevision(project, written, source.reference or record.id, output.library)

    def commit(self, tx: Transaction, record: JobRecord) -> None:
        """Raises `libraries.OutdatedError` if the job's reference has got another revision since the job read it."""
        if self._revision:
            self._revision.commit(tx._replace(key=record.key))
        self._written.keep(tx, self._blobs.all())
        if self._neighbors:
            jobs.link_samples(tx, record.id, self._neighbors - jobs.linked_samples(tx, record.id), reads_events=False)
        record.blobs = self._blobs


@contextmanager
def _unless_deleted(project: Project, record: JobRecord) -> Iterator[None]:
    """Where a blob is missing because its job has just been deleted, say that there is no such job."""
    try:
        yield
    except (MissingBlobError, FileNotFoundError):
        with project.reading() as tx:
            jobs.get(tx, record.id)
        raise


def matrix_of(project: Project, record: JobRecord) -> Floats | None:
    with _unless_deleted(project, record):
        key = record.result_blobs().matrix
        return np.asarray(np.load(project.blobs.path(key), mmap_mode="r")) if key else None


@contextmanager
def prepared_rows(project: Project, record: JobRecord) -> Iterator[Callable[[range], Floats]]:
    """Yield a function that reads rows of a preparation's events. They are not mapped, so that they leave memory."""
    key = record.result_blobs().events
    assert key
    with _unless_deleted(project, record), project.blobs.path(key).open("rb") as file:
        np.lib.format.read_magic(file)
        (_, columns), _, dtype = np.lib.format.read_array_header_1_0(file)
        start = file.tell()

        def read(rows: range) -> Floats:
            file.seek(start + rows.start * columns * dtype.itemsize)
            return np.fromfile(file, dtype, len(rows) * columns).reshape(-1, columns)

        yield read


def load(project: Project, record: JobRecord) -> AnyResult:
    """Return the result of a job that has succeeded, with its matrix mapped from disk."""
    with _unless_deleted(project, record):
        fields = orjson.loads(project.blobs.path(record.result_blobs().result).read_bytes())
    matrix = matrix_of(project, record)
    return read_result(record.kind, fields if matrix is None else fields | {"matrix": matrix})


def _matrix_json(matrix: Floats) -> Iterator[bytes]:
    rows = max(1, VALUES_PER_CHUNK // matrix.shape[1])
    yield b'"matrix":['
    for start in range(0, len(matrix), rows):
        yield (b"," if start else b"") + to_json(matrix[start : start + rows])[1:-1]
    yield b"],"


def as_json(project: Project, record: JobRecord) -> Iterator[bytes]:
    """Return the same result as JSON, in chunks of bounded size. The stored text is passed on and never parsed."""
    matrix = matrix_of(project, record)
    with _unless_deleted(project, record):
        after_brace = np.memmap(project.blobs.path(record.result_blobs().result), np.uint8, "r", offset=1).data
    rest = (bytes(after_brace[start : start + CHUNK_BYTES]) for start in range(0, len(after_brace), CHUNK_BYTES))
    opening = to_json({"kind": record.kind}).removesuffix(b"}") + b","
    return chain([opening], () if matrix is None else _matrix_json(matrix), rest)


def offer_for_reuse(project: Project, record: JobRecord) -> None:
    """Let an equal job find this one. That job checks whether this one has a result."""
    if record.fingerprint:
        project.cache.put_shared(record.fingerprint, record.id.encode(), [])
