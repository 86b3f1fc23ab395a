"""Read an uploaded file into arrays in its scratch folder, a block of events at a time."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cytodist.io.files import parse_file, reading, sample_name, stem
from cytodist.io.parsed_sample import ParsedSample, complete
from cytodist.io.unpack import unpacked
from cytodist.limits import Limits
from cytodist.numeric.arrays import Array
from cytodist.prepare.gate_files import open_gate_file
from cytodist.sample import Header, Metadata, sample_hash
from cytodist_worker.records.gates import GateRecord
from cytodist_worker.records.samples import SampleRecord, identity_of
from cytodist_worker.storage.blobs import npy_header
from cytodist_worker.storage.files import new_id, sync


class Upload(NamedTuple):
    """A received file, in a scratch folder."""

    path: Path
    file_name: str | None
    sha256: str
    received: int


class UploadOptions(NamedTuple):
    """What the sender says about an upload."""

    name: str | None = None
    external_id: str | None = None
    metadata: Metadata | None = None
    sample_column: str | None = None
    weight_column: str | None = None


class ArrayFiles(NamedTuple):
    """One sample's arrays, as .npy files."""

    values: Path
    weights: Path | None = None
    labels: Path | None = None


class StagedSample(NamedTuple):
    """A sample that has been read, but is not stored yet."""

    record: SampleRecord
    header: Header
    files: ArrayFiles
    values_sha256: str
    upload: Path


def upload_name(upload: Upload, options: UploadOptions) -> str:
    """Return what a refusal calls an upload."""
    return upload.file_name or options.name or "the upload"


def _write_values(parsed: ParsedSample, path: Path) -> bytes:
    """Write a sample's values, complete its header, and return the values' SHA-256."""
    digest = hashlib.sha256()

    def write(blocks: Iterable[Array]) -> Array:
        with path.open("wb") as file:
            for block in blocks:
                if not file.tell():
                    file.write(npy_header(block.dtype, (parsed.header.events, block.shape[1])))
                file.write(block.data)
                digest.update(block.data)
        return block if len(block) == parsed.header.events else np.asarray(np.load(path, mmap_mode="r"))

    complete(parsed, write)
    return digest.digest()


def _saved(array: Array | None, folder: Path) -> Path | None:
    if array is None:
        return None
    np.save(path := folder / f"{new_id()}.npy", np.ascontiguousarray(array))
    return path


def stage(upload: Upload, options: UploadOptions, limits: Limits) -> list[StagedSample]:
    """Read each of an upload's samples into files beside it."""
    staged, folder, given = [], upload.path.parent, options.name
    with reading(upload_name(upload, options)), unpacked(upload.path, limits, folder) as file:
        for index, parsed in enumerate(parse_file(file, limits, options.sample_column, options.weight_column, given)):
            values_digest = _write_values(parsed, values := folder / f"{new_id()}.npy")
            hash = sample_hash(parsed.header, values_digest, parsed.weights, parsed.labels)
            file_stem = stem(upload.file_name or parsed.header.original_file or "")
            name = sample_name(parsed, index, given or file_stem or "sample")
            record = SampleRecord(
                id=identity_of(hash, name, options.external_id),
                name=name,
                external_id=options.external_id,
                file=upload.file_name,
                sha256=upload.sha256,
                hash=hash,
                created=upload.received + index,
                metadata={},
            ).patched(parsed.metadata | (options.metadata or {}))
            files = ArrayFiles(values, _saved(parsed.weights, folder), _saved(parsed.labels, folder))
            staged.append(StagedSample(record, parsed.header, files, values_digest.hex(), upload.path))
    for sample in staged:
        sample.record.shares_file = len(staged) > 1
        sync(sample.files.values)  # Files are read side by side, so waiting for the disk here costs least.
    sync(upload.path)
    return staged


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
