"""The prepared events of a job, with all that a file says about them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from cytodist.numeric.arrays import Floats
from cytodist.results import PreparationResult
from cytodist.sample import Metadata
from cytodist.text.json import to_json
from cytodist.text.names import distinct_names

PART_VALUES = 2**21


class Part(NamedTuple):
    sample: int
    rows: range
    """The part's place among all the job's rows."""
    table: Floats


class PreparedEvents(NamedTuple):
    result: PreparationResult
    read: Callable[[range], Floats]
    """Returns some rows of the table of all the samples' events. It has all of `result.column_names` but the first."""
    metadata: Sequence[Metadata]

    @property
    def names(self) -> list[str]:
        return distinct_names(self.result.names)

    @property
    def description(self) -> str:
        """The result as JSON, so that a file says how it was made."""
        return to_json(dict(self.result)).decode()

    def parts(self) -> Iterator[Part]:
        """Yield the events in parts of bounded size, each from one sample."""
        step, counts = max(1, PART_VALUES // len(self.result.column_names)), self.result.rows
        for sample, (count, end) in enumerate(zip(counts, accumulate(counts), strict=True)):
            for start in range(end - count, end, step):
                yield Part(sample, rows := range(start, min(start + step, end)), self.read(rows))
