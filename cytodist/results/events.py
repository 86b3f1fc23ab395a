"""The result of a preparation, whose events are not part of its JSON."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal, get_args

from cytodist.errors import InputError, needs_extra
from cytodist.numeric.arrays import Array
from cytodist.results.base import EventsResult
from cytodist.results.description import described_as
from cytodist.results.saving import replacing
from cytodist.results.tables import LabelledTable
from cytodist.specs.jobs import PreparationSpec
from cytodist.text.json_objects import JsonObject
from cytodist.text.names import distinct_names

if TYPE_CHECKING:
    import anndata
    import pandas

EventFormat = Literal["parquet", "h5ad", "fcs"]
SUFFIXES: dict[EventFormat, str] = {"parquet": ".parquet", "h5ad": ".h5ad", "fcs": ".zip"}
EventWriter = Callable[[EventFormat, BinaryIO], None]


@dataclass(kw_only=True, eq=False, repr=False)
class PreparationResult(EventsResult):
    """What preparation did to each sample. The events themselves come as Parquet, h5ad or FCS."""

    kind: Literal["preparation"]
    spec: Annotated[JsonObject, described_as(PreparationSpec)]
    """The request, with every default filled in."""
    markers: list[str | None]
    rows: list[int]
    """Each sample's number of rows, which differs from `events` only if the rows have weights."""
    weighted: bool
    """Whether the events have a last column, `weight`."""

    @property
    def request(self) -> PreparationSpec:
        """`spec` as a model."""
        return PreparationSpec.model_validate(self.spec)

    @property
    def column_names(self) -> list[str]:
        """The columns of the table of events."""
        sample, event, weight, *channels = distinct_names(["sample", "event", "weight", *self.channels])
        return [sample, event, *channels, *([weight] if self.weighted else [])]

    def set_writer(self, write: EventWriter) -> None:
        """Give the result the means to fetch its events."""
        vars(self)["_write"] = write  # Plain assignment would add it to the JSON.

    def __getstate__(self) -> dict[str, object]:
        """A pickle leaves out the client that fetches the events."""
        return {name: value for name, value in vars(self).items() if name != "_write"}

    def _write_events(self, format: EventFormat, file: BinaryIO) -> None:
        if "_write" not in vars(self):
            raise InputError("This result does not hold its events. Fetch them with the client: client.wait(job).")
        vars(self)["_write"](format, file)

    def _in_memory(self, format: EventFormat) -> BinaryIO:
        self._write_events(format, file := io.BytesIO())
        file.seek(0)
        return file

    def _frame(self, columns: Sequence[Array]) -> "pandas.DataFrame":
        """Make the table of events from all its columns but the first."""
        import pandas

        names = pandas.CategoricalIndex(distinct_names(self.names), distinct_names(self.names)).repeat(self.rows)
        return pandas.DataFrame(dict(zip(self.column_names, [names.array, *columns], strict=True)), copy=False)

    def table(self, part: str | None = None) -> LabelledTable:
        raise InputError(f"Prepared events come as {', '.join(get_args(EventFormat))}, and not as a plain table.")

    def to_pandas(self, part: None = None) -> "pandas.DataFrame":  # type: ignore[override]
        """Return the events as a data frame. This needs pandas.

        Returns
        -------
        pandas.DataFrame
            One row for each event: `sample` (its name), `event` (its row in the file, from 0), and then the channels.

        Examples
        --------
        >>> import cytodist
        >>> cytodist.preprocess([[[0.5, 2.0], [float("nan"), 1.0], [1.5, 3.0]]]).to_pandas()
          sample  event    1    2
        0      1      0  0.5  2.0
        1      1      2  1.5  3.0
        """
        import polars

        _, *columns = polars.read_parquet(self._in_memory("parquet"))
        return self._frame([column.to_numpy(writable=True) for column in columns])

    def to_anndata(self) -> "anndata.AnnData":
        """Return the events as AnnData. This needs the extra `cytodist[anndata]`.

        Returns
        -------
        anndata.AnnData
            `obs` has `sample`, `event` and the samples' metadata, and `var` has each channel's marker.

        Examples
        --------
        >>> import cytodist
        >>> cytodist.preprocess(cytodist.read("healthy_1.fcs", metadata={"day": 3})).to_anndata().obs.columns.tolist()
        ['sample', 'event', 'day']
        """
        with needs_extra("anndata", "AnnData"):
            import anndata
            import h5py

        with h5py.File(self._in_memory("h5ad")) as file:
            return anndata.io.read_elem(file)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the events to a file, a part at a time.

        Parameters
        ----------
        path : str or path
            Its ending gives the format: `.parquet`, `.h5ad`, or `.zip` for an archive with an FCS file for each sample.

        Examples
        --------
        >>> import cytodist
        >>> cytodist.preprocess(cytodist.read("healthy_1.fcs")).save("prepared.zip")
        """
        path = Path(path)
        formats = [format for format, suffix in SUFFIXES.items() if suffix == path.suffix.lower()]
        if not formats:
            raise InputError(f"'{path.name}' must end in .parquet, .h5ad, or .zip for an archive of FCS files.")
        with replacing(path) as file:
            self._write_events(formats[0], file)
