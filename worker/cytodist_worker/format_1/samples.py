"""Move the samples of format 1, which are described anew from their kept uploads.

Format 2 describes each channel by other quantiles, and takes its kind from keywords that format 1 did not keep. A
sample keeps its id, hash, name and metadata. In format 1, all the records over the same data share one folder:

    samples/ab/abcdef.../  values.npy  weights.npy  labels.npy  ID.json ...  SHA256.upload ...
"""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from cytodist.errors import InputError
from cytodist.io.files import is_fcs
from cytodist.io.parsed_sample import ParsedSample, complete, named_channel
from cytodist.numeric.arrays import Floats
from cytodist.sample import Channel, Header
from cytodist.text.json import digest
from cytodist.text.messages import READ_DIFFERENTLY
from cytodist_worker.backend import Project
from cytodist_worker.changes.uploading import write_events
from cytodist_worker.intake import ArrayFiles, StagedSample, Upload
from cytodist_worker.records import sample_data, samples
from cytodist_worker.records.blobs import new_blobs, new_key
from cytodist_worker.records.samples import HASH_DIGITS, SampleRecord, StoredSample

Reader = Callable[[Upload], list[StagedSample]]
BLOCK_EVENTS = 65_536


class _Sample(NamedTuple):
    record: SampleRecord
    header: Header
    files: ArrayFiles


def _files_in(folder: Path) -> ArrayFiles:
    weights, labels = (path if path.exists() else None for path in (folder / "weights.npy", folder / "labels.npy"))
    return ArrayFiles(folder / "values.npy", weights, labels)


def _read(path: Path) -> _Sample:
    fields = orjson.loads(path.read_bytes())
    return _Sample(SampleRecord.model_validate(fields), Header.model_validate(fields["header"]), _files_in(path.parent))


def _same_array(first: Path | None, second: Path | None) -> bool:
    return filecmp.cmp(first, second, shallow=False) if first and second else first is second


def _without_gains(files: ArrayFiles) -> Floats:
    """Return a sample's first events, with each channel divided by its largest value."""
    values = np.load(files.values, mmap_mode="r")[:BLOCK_EVENTS]
    finite: Floats = np.nan_to_num(values, posinf=0, neginf=0).astype(np.float64)
    largest = np.abs(finite).max(axis=0)
    return finite / np.where(largest > 0, largest, 1)


def _as_read_now(old: _Sample, staged: list[StagedSample]) -> _Sample | None:
    """Find a stored sample among those that its upload now gives. Correct a gain that 0.1.0 applied twice."""
    alike = [
        one
        for one in staged
        if (one.header.events, len(one.header.channels)) == (old.header.events, len(old.header.channels))
        and _same_array(one.files.weights, old.files.weights)
        and _same_array(one.files.labels, old.files.labels)
    ]
    for one in alike:
        if _same_array(one.files.values, old.files.values):
            return old._replace(header=one.header)
    if len(staged) == len(alike) == 1 and np.allclose(_without_gains(alike[0].files), _without_gains(old.files)):
        return old._replace(header=alike[0].header, files=alike[0].files)
    return None


def _unjudged(old: Channel) -> Channel:
    """Return the channel without its kind, unless it holds row numbers, which only a table's reader can tell."""
    named = old if old.marker else named_channel(old.name)
    kind = old.kind if old.kind == "index" else "marker"
    return Channel(named.name, named.marker, kind, voltage=old.voltage, log_floor=old.log_floor)


def _described_from_events(old: _Sample, staged: list[StagedSample], upload: Path) -> _Sample:
    """Describe a sample that its upload does not give by default, such as one split off by a `sample_column`."""
    values = np.asarray(np.load(old.files.values, mmap_mode="r"))
    weights, labels = (np.load(path) if path else None for path in old.files[1:])
    header = old.header.model_copy(update={"channels": list(map(_unjudged, old.header.channels)), "warnings": []})
    complete(ParsedSample(header, [values], weights=weights, labels=labels))
    header.warnings = list(old.header.warnings)
    is_pooled = len(staged) > 1 and header.events == sum(one.header.events for one in staged)
    if is_pooled or (staged and is_fcs(upload)):  # The latter is the second half of an LMD file.
        header.warnings.append(READ_DIFFERENTLY)
    return old._replace(header=header)


def _move_upload(project: Project, paths: list[Path], read: Reader) -> None:
    """Move the samples of one upload. A blob's key follows from its content, so a second try leaves no orphan."""
    olds = list(map(_read, paths))
    first = olds[0].record
    upload = paths[0].with_name(f"{first.sha256}.upload")
    with project.store.scratch.folder() as scratch, new_blobs(project.blobs) as written:
        (scratch / "upload").hardlink_to(upload)
        try:
            staged = read(Upload(scratch / "upload", first.file, first.sha256, first.created))
        except InputError:
            staged = []
        moved = [_as_read_now(old, staged) or _described_from_events(old, staged, upload) for old in olds]
        files = {sample.record.hash: sample.files for sample in moved}
        for sample in moved:
            sample.record.shares_file = len(staged) > 1 or len(files) > 1
        with project.reading() as tx:
            new = files.keys() - sample_data.event_blobs(tx, list(files)).keys()
        events = {hash: write_events(written, files[hash], None, digest(project.name, hash)) for hash in new}
        upload_key = written.put(new_key("uploads", id=digest(project.name, first.sha256)), upload, first.sha256)
        with project.writing() as tx:
            samples.add(tx, [StoredSample(sample.record, sample.header) for sample in moved])
            sample_data.add_events(tx, written, events)
            sample_data.add_uploads(tx, written, {first.sha256: upload_key})


def _move_events_of_deleted(project: Project, folder: Path) -> None:
    """Move the events of the deleted samples that unfinished jobs still read."""
    markers = project.store.directory.root.glob(f"pending/{project.name}.*")
    for hash in {word for marker in markers for word in marker.read_text().split()}:
        files = _files_in(folder / "samples" / hash[:2] / hash[:HASH_DIGITS])
        with project.reading() as tx:
            if not files.values.exists() or sample_data.event_blobs(tx, [hash]):
                continue
        with new_blobs(project.blobs) as written:
            blobs = write_events(written, files, None, digest(project.name, hash))
            with project.writing() as tx:
                sample_data.add_events(tx, written, {hash: blobs})
                sample_data.release_events(tx, hash)


def move_samples(project: Project, folder: Path, read: Reader) -> Iterator[str]:
    paths = {path.stem: path for path in folder.glob("samples/??/*/[!.]*.json")}
    with project.reading() as tx:
        left = paths.keys() - samples.existing(tx, list(paths))
    by_upload = defaultdict(list)
    for id in sorted(left):
        by_upload[orjson.loads(paths[id].read_bytes())["sha256"]].append(paths[id])
    for of_one_upload in by_upload.values():
        _move_upload(project, of_one_upload, read)
        yield "upload"
    _move_events_of_deleted(project, folder)
