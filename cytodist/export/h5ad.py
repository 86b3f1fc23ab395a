"""Write prepared events as an h5ad file.

AnnData can only write what it holds in memory. So it writes a file with one row for each sample, whose arrays are then
replaced by ones with a row for each event.
"""

import re
from collections.abc import Sequence
from typing import BinaryIO

import anndata
import h5py
import numpy as np
import pandas

from cytodist.export.events import PreparedEvents
from cytodist.metadata import as_numbers, as_text
from cytodist.text.names import distinct_names

_UNSAFE_IN_KEY = re.compile(r"[/\x00]|^\.$|^_index$|^\s*$")


def _column(values: Sequence[object]) -> object:
    """Return the samples' values for a metadata key as numbers, as Booleans, or else as categories."""
    present = [value for value in values if value is not None]
    if as_numbers(present) is not None and not any(isinstance(own, int) and abs(own) > 2**53 for own in present):
        return np.array(values, np.int64 if all(isinstance(own, int) for own in values) else np.float64)
    if all(isinstance(value, bool) for value in values):
        return np.array(values)
    return pandas.Categorical([None if value is None else as_text(value).replace("\0", " ") for value in values])


def _one_row_for_each_sample(events: PreparedEvents) -> anndata.AnnData:
    result, keys = events.result, list(dict.fromkeys(key for own in events.metadata for key in own))
    sample, event, *others = result.column_names
    channels, weight = others[: len(result.channels)], others[len(result.channels) :]
    names = [name.replace("\0", " ") for name in events.names]
    columns = {sample: pandas.Categorical(names, names), event: 0, **dict.fromkeys(weight, 0.0)}
    headings = distinct_names([*columns, *(_UNSAFE_IN_KEY.sub("_", key) for key in keys)])[len(columns) :]
    for key, heading in zip(keys, headings, strict=True):
        columns[heading] = _column([own.get(key) for own in events.metadata])
    texts = [[(text or "").replace("\0", " ") for text in own] for own in (channels, result.markers)]
    return anndata.AnnData(
        np.zeros((len(names), len(channels))),
        obs=pandas.DataFrame(columns, index=names),
        var=pandas.DataFrame({"channel": texts[0], "marker": texts[1]}, index=texts[0]),
        uns={"cytodist": events.description},
    )


def _lengthened(old: h5py.Dataset, rows: int) -> h5py.Dataset:
    file, name, attributes, dtype, shape = old.file, old.name, dict(old.attrs), old.dtype, (rows, *old.shape[1:])
    del file[name]
    new = file.create_dataset(name, shape, dtype)
    new.attrs.update(attributes)
    return new


def write_h5ad(events: PreparedEvents, file: BinaryIO) -> None:
    result, small, rows = events.result, _one_row_for_each_sample(events), sum(events.result.rows)
    with h5py.File(file, "w") as root:
        anndata.io.write_elem(root, "/", small)
        obs, channels = root["obs"], len(result.channels)
        stored = {name: obs[name]["codes"] if isinstance(obs[name], h5py.Group) else obs[name] for name in small.obs}
        of_samples = {name: array[:] for name, array in stored.items()}
        columns = {name: _lengthened(array, rows) for name, array in stored.items()}
        values, index = _lengthened(root["X"], rows), _lengthened(obs["_index"], rows)
        for sample, own_rows, table in events.parts():
            place = slice(own_rows.start, own_rows.stop)
            values[place] = np.ascontiguousarray(table[:, 1 : 1 + channels])
            index[place] = np.arange(place.start, place.stop).astype(np.dtypes.StringDType())
            own = {"event": table[:, 0]} | ({"weight": table[:, -1]} if result.weighted else {})
            for name, column in columns.items():
                column[place] = np.full(len(table), own.get(name, of_samples[name][sample]), column.dtype)
