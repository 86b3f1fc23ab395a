"""Results that were computed in this process, and that hold what a service would store beside them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from cytodist.export import write_events
from cytodist.export.events import PreparedEvents
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.resolved import FittedRecipe
from cytodist.results import AnyResult, DistancesResult, PreparationResult, Result
from cytodist.results.events import EventFormat
from cytodist.sample import Metadata, SampleInfo

if TYPE_CHECKING:
    import pandas


def keep_samples(result: Result, infos: list[SampleInfo]) -> None:
    """Let a result keep its samples' hashes, by which the same samples are recognised when they are passed again."""
    vars(result)["sample_infos"] = infos  # Plain assignment would add them to the JSON.


def kept_samples(result: Result) -> list[SampleInfo]:
    """Return what `keep_samples` kept. A result from a server or from JSON has nothing."""
    return list(vars(result).get("sample_infos", ()))


class LocalDistances(DistancesResult):
    """A result of `distances`. It keeps the fitted recipe for `explain`."""

    fitted: FittedRecipe

    def __init__(self, result: AnyResult, fitted: FittedRecipe) -> None:
        self.update(result)
        vars(self).update(fitted=fitted)


class LocalPreparation(PreparationResult):
    """A result of `preprocess`, with its events."""

    _table: Floats
    _metadata: Sequence[Metadata]

    def __init__(self, result: AnyResult, tables: Iterable[Floats], metadata: Sequence[Metadata]) -> None:
        self.update(result)
        table, end = np.empty((sum(self.rows), len(self.column_names) - 1)), 0
        for own in tables:
            table[end : (end := end + len(own))] = own
        vars(self).update(_table=table, _metadata=metadata)

    def _rows(self, rows: range) -> Floats:
        return self._table[rows.start : rows.stop]

    def _write_events(self, format: EventFormat, file: BinaryIO) -> None:
        write_events(PreparedEvents(self, self._rows, self._metadata), format, file)

    def to_pandas(self, part: None = None) -> "pandas.DataFrame":  # type: ignore[override]
        events, *columns = self._table.T.copy()
        return self._frame([events.astype(np.int64), *columns])
