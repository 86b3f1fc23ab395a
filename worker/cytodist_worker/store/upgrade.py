"""Bring a data directory of format 1 up to format 2. Its samples are described anew from their kept uploads.

Format 2 describes each channel by other quantiles, and takes its kind from keywords that format 1 did not keep.
A sample keeps its id, hash, name and metadata. Each step replaces one file whole, so the work can be resumed.
"""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import orjson

from cytodist.errors import InputError
from cytodist.io.files import is_fcs
from cytodist.io.parsed_sample import ParsedSample, complete, named_channel
from cytodist.numeric.arrays import Floats
from cytodist.sample import Channel, Header
from cytodist.text.messages import READ_DIFFERENTLY
from cytodist_worker.store.directory import DataDirectory
from cytodist_worker.store.files import move
from cytodist_worker.store.intake import Upload
from cytodist_worker.store.samples import SampleRecord, Samples, StagedSample
from cytodist_worker.store.upgrade_jobs import upgrade_jobs

Reader = Callable[[Upload], list[StagedSample]]
BLOCK_EVENTS = 65_536


def _outdated(samples: Samples) -> list[list[str]]:
    """Return the ids of the records that are still of format 1, grouped by their upload."""
    by_upload = defaultdict(list)
    for id in samples.ids():
        record = orjson.loads(samples.path(id).read_bytes())
        if "p99" not in record["header"]["channels"][0]["profile"]:
            by_upload[record["sha256"]].append(id)
    return list(by_upload.values())


def _same_array(name: str, first: Path, second: Path) -> bool:
    one, other = (folder / f"{name}.npy" for folder in (first, second))
    return filecmp.cmp(one, other, shallow=False) if one.exists() and other.exists() else one.exists() == other.exists()


def _without_gains(folder: Path) -> Floats:
    """Return a sample's first events, with each channel divided by its largest value."""
    values = np.load(folder / "values.npy", mmap_mode="r")[:BLOCK_EVENTS]
    finite: Floats = np.nan_to_num(values, posinf=0, neginf=0).astype(np.float64)
    largest = np.abs(finite).max(axis=0)
    return finite / np.where(largest > 0, largest, 1)


def _header_from_upload(samples: Samples, record: SampleRecord, staged: list[StagedSample]) -> Header | None:
    """Find a stored sample among those that its upload now gives. Correct a gain that 0.1.0 applied twice."""
    folder, shape = samples.folder(record.id), (record.header.events, len(record.header.channels))
    alike = [
        one
        for one in staged
        if (one.record.header.events, len(one.record.header.channels)) == shape
        and all(_same_array(name, one.folder, folder) for name in ("weights", "labels"))
    ]
    for one in alike:
        if _same_array("values", one.folder, folder):
            return one.record.header
    if len(staged) == len(alike) == 1 and np.allclose(_without_gains(alike[0].folder), _without_gains(folder)):
        with samples.scratch.folder() as scratch:  # A link, since other records may be matched with the staged file.
            (scratch / "values.npy").hardlink_to(alike[0].folder / "values.npy")
            move(scratch / "values.npy", folder / "values.npy")
        return alike[0].record.header
    return None


def _unjudged(old: Channel) -> Channel:
    """Return the channel without its kind, unless it holds row numbers, which only a table's reader can tell."""
    named = old if old.marker else named_channel(old.name)
    kind = old.kind if old.kind == "index" else "marker"
    return Channel(named.name, named.marker, kind, voltage=old.voltage, log_floor=old.log_floor)


def _header_from_events(samples: Samples, record: SampleRecord) -> Header:
    """Describe the stored events afresh.

    This is for a sample that its upload does not give by default, such as one split off by a `sample_column`.
    """
    values, weights, labels = samples.events(record.hash)
    header = record.header.model_copy(update={"channels": list(map(_unjudged, record.header.channels)), "warnings": []})
    complete(ParsedSample(header, [values], weights=weights, labels=labels))
    return header.model_copy(update={"warnings": record.header.warnings})


def _upgrade_upload(samples: Samples, ids: list[str], read: Reader) -> None:
    records = [samples.get(id) for id in ids]
    first = records[0]
    with samples.scratch.folder() as scratch:
        (scratch / "upload").hardlink_to(samples.folder(first.id) / f"{first.sha256}.upload")
        try:
            staged = read(Upload(scratch / "upload", first.file, first.sha256, first.created))
        except InputError:
            staged = []
        for record in records:
            if not (header := _header_from_upload(samples, record, staged)):
                header = _header_from_events(samples, record)
                is_pooled = len(staged) > 1 and header.events == sum(one.record.header.events for one in staged)
                if is_pooled or (staged and is_fcs(scratch / "upload")):  # The latter is an LMD file's second half.
                    header.warnings.append(READ_DIFFERENTLY)
            samples.put(record.model_copy(update={"header": header}))


def upgrade(directory: DataDirectory, read: Reader) -> Iterator[tuple[int, int]]:
    """Upgrade every project, and yield the uploads done and the uploads in all. Any other process that tries waits."""
    with directory.upgrading() as is_needed:
        if not is_needed:
            return
        upgrade_jobs(directory)
        projects = [Samples(root / "samples", directory.scratch) for root in directory.projects.iterdir()]
        uploads = [(samples, ids) for samples in projects for ids in _outdated(samples)]
        for done, (samples, ids) in enumerate(uploads):
            yield done, len(uploads)
            _upgrade_upload(samples, ids, read)
