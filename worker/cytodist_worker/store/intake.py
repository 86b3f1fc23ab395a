"""Read an uploaded file into staged samples, a block of events at a time."""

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
from cytodist.sample import Metadata, sample_hash
from cytodist_worker.store.files import new_id, put, put_array, start_array, sync, synced
from cytodist_worker.store.samples import SampleRecord, StagedSample, sample_id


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


def upload_name(upload: Upload, options: UploadOptions) -> str:
    """Return what a refusal calls an upload."""
    return upload.file_name or options.name or "the upload"


def _write_events(parsed: ParsedSample, folder: Path) -> str:
    """Write a sample's arrays, complete its header, and return its hash."""
    digest = hashlib.sha256()

    def write(blocks: Iterable[Array]) -> Array:
        with synced(folder / "values.npy") as file:
            for block in blocks:
                if not file.tell():
                    start_array(file, block.dtype, (parsed.header.events, block.shape[1]))
                file.write(block.data)
                digest.update(block.data)
        return (
            block if len(block) == parsed.header.events else np.asarray(np.load(folder / "values.npy", mmap_mode="r"))
        )

    complete(parsed, write)
    for name, array in (("weights", parsed.weights), ("labels", parsed.labels)):
        if array is not None:
            put_array(folder / f"{name}.npy", array)
    return sample_hash(parsed.header, digest.digest(), parsed.weights, parsed.labels)


def stage(upload: Upload, options: UploadOptions, limits: Limits) -> list[StagedSample]:
    """Make a folder beside the upload for each of its samples."""
    staged, scratch, given = [], upload.path.parent, options.name
    with reading(upload_name(upload, options)), unpacked(upload.path, limits, scratch) as file:
        for index, parsed in enumerate(parse_file(file, limits, options.sample_column, options.weight_column, given)):
            folder = scratch / new_id()
            folder.mkdir()
            hash = _write_events(parsed, folder)
            name = sample_name(
                parsed, index, given or stem(upload.file_name or parsed.header.original_file or "") or "sample"
            )
            record = SampleRecord(
                id=sample_id(hash, name, options.external_id),
                name=name,
                external_id=options.external_id,
                file=upload.file_name,
                sha256=upload.sha256,
                hash=hash,
                created=upload.received + index,
                metadata={},
                header=parsed.header,
            ).patched(options.metadata or {})
            (folder / f"{upload.sha256}.upload").hardlink_to(upload.path)
            put(folder / f"{record.id}.json", record.model_dump_json().encode())
            sync(folder)
            staged.append(StagedSample(record, folder))
    sync(upload.path)
    return staged
