"""Read samples from AnnData: `X` holds the events, `var` describes the channels, and `obs` says whose each event is."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import anndata
import h5py
import numpy as np
import pandas
from scipy import sparse

from cytodist.errors import InputError, ReadError
from cytodist.io.array import NOT_ROWS
from cytodist.io.event_table import MAX_LABELS, SAMPLE_COLUMNS, SOURCE_COLUMN, WEIGHT_COLUMNS
from cytodist.io.kinds import Column, kinds_of
from cytodist.io.parsed_sample import ParsedSample, check_shape, checked_weights, named_channel
from cytodist.limits import Limits
from cytodist.metadata import as_text
from cytodist.numeric.arrays import Array, Ints
from cytodist.sample import Channel, Header, Metadata
from cytodist.text.messages import quoted
from cytodist.text.names import name_key

CHANNEL_COLUMNS = ("channel", "pnn", "fcs colname", "channel name")
MARKER_COLUMNS = ("marker", "pns", "antigen", "marker name")
COPIES = 3
"""Reading takes about this many times the memory of the arrays."""
DAMAGED = "It is an HDF5 file, but not AnnData with events in X, or it is damaged."


def _named(frame: pandas.DataFrame, names: Sequence[str]) -> list[str]:
    return [column for name in names for column in frame if name_key(str(column)) == name_key(name)]


def _wanted_or_usual(obs: pandas.DataFrame, wanted: str | None, usual: Sequence[str]) -> list[str]:
    found = _named(obs, usual if wanted is None else [wanted])
    if wanted is not None and not found:
        raise ReadError(f"Its obs has no column '{wanted}'. It has {quoted(obs, 30)}.")
    return found


def _rows_by_sample(obs: pandas.DataFrame, wanted: str | None, limits: Limits) -> tuple[str | None, dict[str, Ints]]:
    """Return the column that names each event's sample, and the rows of each sample."""
    sources = [column for column in obs if SOURCE_COLUMN.fullmatch(name_key(str(column)).replace(" ", ""))]
    candidates = _wanted_or_usual(obs, wanted, SAMPLE_COLUMNS) + sources
    column = next((own for own in candidates if wanted or obs[own].nunique() < len(obs)), None)
    if column is None:
        return None, {"": np.arange(len(obs))}
    limits.check("max_samples", obs[column].nunique(), "It has {} samples")
    if obs[column].isna().any():
        raise ReadError(f"Some events have nothing in the sample column '{column}'.")
    codes, names = pandas.factorize(obs[column])
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return column, dict(zip(map(as_text, names.tolist()), groups, strict=True))


def _channels(var: pandas.DataFrame) -> list[Channel]:
    def texts(headings: Sequence[str]) -> list[str]:
        found = _named(var, headings)
        return var[found[0]].astype("string").fillna("").str.strip().tolist() if found else [""] * len(var)

    channels = []
    for index, name, marker in zip(map(str, var.index), texts(CHANNEL_COLUMNS), texts(MARKER_COLUMNS), strict=True):
        channel = Channel(name, index if index != name else None) if name else named_channel(index)
        channels.append(Channel(channel.name, marker or channel.marker))
    return channels


def _is_measured(name: str, column: pandas.Series) -> bool:
    """Tell whether a column of obs is scatter or time, which some programs move there from X."""
    [kind] = kinds_of((Column(name, None, False),))
    return kind in ("scatter", "time", "width") and column.dtype.kind in "iuf"


def _is_plain(column: pandas.Series) -> bool:
    """Tell whether a column holds real numbers, Booleans or text."""
    values = column.cat.categories if column.dtype == "category" else column
    return pandas.api.types.infer_dtype(values) in ("integer", "floating", "boolean", "string", "mixed-integer-float")


def _is_label(column: pandas.Series) -> bool:
    return bool(column.dtype.kind != "f" and column.nunique() <= MAX_LABELS)


def _metadata(obs: pandas.DataFrame, groups: Sequence[Ints]) -> list[Metadata]:
    """Return the values of the columns that are constant within every sample."""
    constant = []
    for name in obs:
        codes = pandas.factorize(obs[name])[0]
        if all((codes[rows] == codes[rows[0]]).all() for rows in groups):
            constant.append(name)
    firsts = obs[constant].iloc[[rows[0] for rows in groups]]
    records = firsts.to_dict("records") if constant else [{}] * len(groups)
    return [{str(key): value for key, value in row.items() if not pandas.isna(value)} for row in records]


def _dense(values: Array | sparse.sparray) -> Array:
    try:
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return np.asarray(dense, np.float32 if dense.dtype == np.float32 else np.float64, order="C")
    except (TypeError, ValueError):
        raise ReadError(NOT_ROWS) from None


def samples_of(
    data: anndata.AnnData, sample_column: str | None, weight_column: str | None, limits: Limits
) -> Iterator[ParsedSample]:
    """Yield each sample. Columns of obs that are constant within each sample become metadata, and others labels."""
    if not isinstance(data, anndata.AnnData):
        raise ReadError(f"It is a {type(data).__name__}. To read a file, use cytodist.read.")
    if data.X is None:
        raise ReadError("It has no events in X.")
    obs, channels = data.obs[[name for name in data.obs if _is_plain(data.obs[name])]], _channels(data.var)
    check_shape(min(len(obs), 1), len(channels), limits)
    limits.check("max_memory_bytes", COPIES * 8 * len(obs) * len(channels), "Reading it would need about {} bytes")
    id_column, groups = _rows_by_sample(obs, sample_column, limits)
    weights = _wanted_or_usual(obs, weight_column, WEIGHT_COLUMNS)[:1]
    if weight_column is None and _metadata(obs[weights], list(groups.values()))[0]:
        weights = []  # A weight that is constant in each sample is metadata, such as the donor's body weight.
    rest = [name for name in obs if name not in (id_column, *weights)]
    measured = [name for name in rest if _is_measured(str(name), obs[name]) and obs[name].nunique() > len(groups)]
    metadata = _metadata(obs[[name for name in rest if name not in measured]], list(groups.values()))
    labels = [name for name in rest if name not in measured and name != "event" and _is_label(obs[name])]
    for (name, rows), own_metadata in zip(groups.items(), metadata, strict=True):
        check_shape(len(rows), len(channels) + len(measured), limits)
        own, values = obs.iloc[rows], _dense(data.X[rows])
        values = np.hstack([values, own[measured].to_numpy(float, na_value=np.nan)]) if measured else values
        coded = {str(key): pandas.factorize(own[key].astype("string").fillna(""), sort=True) for key in labels}
        header = Header(
            events=len(rows),
            channels=[*(Channel(c.name, c.marker) for c in channels), *(Channel(str(key)) for key in measured)],
            labels={key: texts.tolist() for key, (_, texts) in coded.items()},
        )
        parsed = ParsedSample(header, [np.ascontiguousarray(values)], name or None, metadata=own_metadata)
        if coded:
            parsed.labels = np.column_stack([codes for codes, _ in coded.values()]).astype(np.int32)
        if weights:
            numbers = pandas.to_numeric(own[weights[0]], errors="coerce").to_numpy(float, na_value=np.nan)
            parsed.weights = checked_weights(numbers, "event", rows + 1)
        yield parsed


def _stored_bytes(group: h5py.Group, name: str) -> int:
    """Return the size of what a link leads to. Refuse one that leads out of the file, since that could read others."""
    if not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ReadError("It links to data elsewhere. Write it again as one self-contained file.")
    if isinstance(item := group[name], h5py.Group):
        return sum(_stored_bytes(item, inner) for inner in item)
    if item.external or item.is_virtual:
        raise ReadError("It keeps data in other files. Write it again as one self-contained file.")
    return int(item.nbytes)


def read_h5ad(file: BinaryIO, limits: Limits) -> anndata.AnnData:
    """Read only X, obs and var."""
    try:
        with h5py.File(file, "r") as root:
            size = sum(_stored_bytes(root, name) for name in ("X", "obs", "var") if name in list(root))
            limits.check("max_memory_bytes", COPIES * size, "Reading it would need about {} bytes")
            values, obs, var = (anndata.io.read_elem(root[name]) for name in ("X", "obs", "var"))
            return anndata.AnnData(values, obs, var)
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError):
        raise ReadError(DAMAGED) from None
