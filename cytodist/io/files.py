"""Read samples from a file or an array: recognise the file's format from its content, and name the samples."""

from __future__ import annotations  # Makes help() show the name `ArrayLike` instead of its long expansion.

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from numpy.typing import ArrayLike

from cytodist.errors import InputError, needs_extra
from cytodist.io.array import read_array
from cytodist.io.fcs import SIGNATURE, read_fcs
from cytodist.io.json_sample import read_json
from cytodist.io.parsed_sample import ParsedSample, complete
from cytodist.io.unpack import first_bytes, unpacked
from cytodist.limits import DEFAULT_LIMITS, MAX_SIDE_FILE_BYTES, Limits
from cytodist.sample import Events, Sample, SourceFile

if TYPE_CHECKING:
    import anndata

EXTENSION = re.compile(r"\.(fcs|lmd|mqd|csv|tsv|txt|xlsx|parquet|json|h5ad)(\.gz)?$|\.gz$", re.IGNORECASE)
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_START_BYTES = 64


def stem(file_name: str) -> str:
    """Return a file's name without its folder or a known extension."""
    return EXTENSION.sub("", re.split(r"[/\\]", file_name)[-1])


def match_key(text: str) -> str:
    """Reduce a name, file name or external id to the key that matches the rows of a sample sheet to samples."""
    return stem(text.strip()).casefold()


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Put "Cannot read '<what>'." in front of the message of any `InputError` that is raised inside the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"Cannot read '{what}'. {error}") from None


def is_fcs(path: Path) -> bool:
    """Tell whether a file, gzipped or not, is one that the FCS reader takes."""
    return SIGNATURE.match(first_bytes(path, _START_BYTES)) is not None


def parse_file(
    file: BinaryIO,
    limits: Limits,
    sample_column: str | None = None,
    weight_column: str | None = None,
    name: str | None = None,
) -> Iterator[ParsedSample]:
    """Yield the file's samples in order. If `name` is given, it replaces the name that a JSON sample gives itself."""
    start = file.read(_START_BYTES)
    file.seek(0)
    if SIGNATURE.match(start):
        yield from read_fcs(file, limits)
    elif start.startswith(HDF5_SIGNATURE):
        with needs_extra("anndata", "AnnData"):
            from cytodist.io.ann_data import read_h5ad, samples_of

        yield from samples_of(read_h5ad(file, limits), sample_column, weight_column, limits)
    elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        parsed = read_json(file.read(MAX_SIDE_FILE_BYTES + 1), limits)
        yield replace(parsed, name=name or parsed.name)
    else:  # Polars is slow to import and starts threads, so it is loaded only for a table.
        from cytodist.io.event_table import read_event_table
        from cytodist.io.table import read_large_table

        yield from read_event_table(read_large_table(file, limits), sample_column, weight_column, limits)


def sample_name(parsed: ParsedSample, index: int, name: str) -> str:
    """Return the name of the sample at `index` in its file.

    A name that the file gives the sample is preferred. Otherwise the first sample is called `name`, and the later ones
    `name#2`, `name#3` and so on.
    """
    return (parsed.name or (f"{name}#{index + 1}" if index else name))[:512]


def _in_memory(
    parsed: ParsedSample,
    name: str,
    metadata: Mapping[str, object] | None,
    file: str | None = None,
    source: SourceFile | None = None,
) -> Sample:
    events = Events(complete(parsed), parsed.weights, parsed.labels)
    return Sample(name, parsed.header, events, parsed.metadata | dict(metadata or {}), file, source)


def read(
    path: str | PathLike[str],
    *,
    metadata: Mapping[str, object] | None = None,
    sample_column: str | None = None,
    weight_column: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> list[Sample]:
    """Read the samples of an FCS or LMD file, a table (CSV, TSV, xlsx or Parquet), an h5ad file or a JSON sample.

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped. Its format is recognised from its content.
    metadata : dict, optional
        Keys and values for each of its samples, such as a group or a batch.
    sample_column : str, optional
        The column that splits a table into samples. A column such as `sample_id` is found by default.
    weight_column : str, optional
        The column that holds each row's weight. A column named `wt` or `weight` is found by default.
    limits : Limits, optional
        The largest file, and the most events and channels, that are accepted.

    Returns
    -------
    list of Sample
        One file can hold several samples.

    Raises
    ------
    CytodistError
        If the file is damaged or ambiguous. The message names the cause.

    Examples
    --------
    >>> import cytodist
    >>> [tube] = cytodist.read("healthy_1.fcs", metadata={"group": "healthy"})
    >>> tube.name, tube.header.events
    ('healthy_1', 2000)
    """
    path = Path(path)
    source = SourceFile(path)
    with reading(path.name), unpacked(path, limits) as file:
        return [
            _in_memory(parsed, sample_name(parsed, index, stem(path.name)), metadata, path.name, source)
            for index, parsed in enumerate(parse_file(file, limits, sample_column, weight_column))
        ]


def column_names(table: object) -> list[str] | None:
    """Return the names of a data frame's columns, or None for anything else."""
    return [str(column) for column in table.columns] if hasattr(table, "columns") else None


def from_array(
    events: ArrayLike,
    channels: Sequence[str] | None = None,
    *,
    name: str = "sample",
    weights: ArrayLike | None = None,
    metadata: Mapping[str, object] | None = None,
) -> Sample:
    """Make a sample from events that are already in memory.

    Parameters
    ----------
    events : array or data frame
        A table with one row for each event. The values are copied.
    channels : list of str, optional
        The columns' names. By default they are a data frame's own, or else 1, 2 and so on.
    name : str
        The sample's name in results.
    weights : array, optional
        A count or a share for each row.
    metadata : dict, optional
        Keys and values, such as a group or a batch.

    Returns
    -------
    Sample

    Examples
    --------
    >>> import cytodist
    >>> tube = cytodist.from_array([[52_000, 3.1], [48_000, 0.2]], ["FSC-A", "CD4"], name="donor 1")
    >>> [channel.kind for channel in tube.header.channels]
    ['scatter', 'marker']
    """
    channels = column_names(events) if channels is None else channels
    with reading(name):
        return _in_memory(read_array(events, channels, weights, DEFAULT_LIMITS), name, metadata)


def from_anndata(
    data: anndata.AnnData, *, name: str = "sample", sample_column: str | None = None, weight_column: str | None = None
) -> list[Sample]:
    """Make samples from the events in an AnnData object's `X`.

    Parameters
    ----------
    data : anndata.AnnData
        Its `var` may have the columns `channel` and `marker`. Columns of `obs` that are constant within each sample
        become metadata, and the others can be gated on.
    name : str
        The sample's name, if no column names the samples.
    sample_column, weight_column : str, optional
        As in `read`, for the columns of `obs`.

    Returns
    -------
    list of Sample

    Examples
    --------
    >>> import cytodist
    >>> data = cytodist.preprocess(cytodist.read("healthy_1.fcs", metadata={"day": 3})).to_anndata()
    >>> [(tube.name, tube.metadata) for tube in cytodist.from_anndata(data)]
    [('healthy_1', {'day': 3})]
    """
    from cytodist.io.ann_data import samples_of

    with reading("the AnnData"):
        samples = samples_of(data, sample_column, weight_column, DEFAULT_LIMITS)
        return [_in_memory(parsed, sample_name(parsed, index, name), None) for index, parsed in enumerate(samples)]
