"""Measure the diversity of summarised samples."""

from collections.abc import Sequence

import numpy as np

from cytodist import measures
from cytodist.bundle import Bundle
from cytodist.measures.subject import Subject
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.model import Stage
from cytodist.pipeline.schedule import batches
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.measures import MeanDistance, Measure, MedianDistance, Nominal
from cytodist.text.messages import Notice, notice_if

UNEVEN_COUNTS = 5
"""Entropies are not comparable once the largest sample has this many times the events of the smallest."""


def visits_pairs(measure: Measure) -> bool:
    return isinstance(measure, MeanDistance | MedianDistance)


class Measuring:
    """Measures the first `count` samples."""

    def __init__(self, summarising: Summarising, chosen: Sequence[Measure], count: int, name: str = "measure") -> None:
        self.summarising, self.chosen, self.name = summarising, chosen, name
        quadratic = sum(visits_pairs(measure) or summarising.spec.form == "density" for measure in chosen)
        sizes = (summarising.spec.size(member.events, summarising.channels) for member in summarising.members[:count])
        self._seconds = [
            3e-5 * len(chosen) + quadratic * size**2 * (5e-10 + 5e-11 * summarising.channels) for size in sizes
        ]
        self._batches = batches(self._seconds, max(1, min(256, 2**26 // summarising.bytes))) if chosen else []

    def _run(self, task: int) -> Bundle:
        source = self.summarising
        subjects = [Subject(source.spec, source.model, summary) for summary in source.summaries(self._batches[task])]
        with np.errstate(over="ignore"):
            return {"values": np.array([[measures.measure(spec, one) for spec in self.chosen] for one in subjects])}

    def stage(self) -> Stage:
        return Stage(self.name, len(self._batches), self._run, sum(self._seconds))

    def values(self) -> Floats:
        """Return a row for each measure."""
        outputs = (self.summarising.context.output(self.name, task) for task in range(len(self._batches)))
        return np.concatenate([output["values"] for output in outputs]).T.copy()

    def assemble(self) -> tuple[list[Bundle], list[Notice]]:
        rows = [{"measure": spec, "values": row} for spec, row in zip(self.chosen, self.values(), strict=True)]
        infinite = (row["measure"].type for row in rows if not np.isfinite(row["values"]).all())
        return rows, notice_if(infinite, "undefined_values", "Some values are null because they are infinite")

    def count_warnings(self, events: Sequence[int]) -> list[Notice]:
        """Warn if the measures count bins, and the samples' event counts differ widely."""
        counts_bins = any(isinstance(spec, Nominal) for spec in self.chosen)
        if self.summarising.preparing.depth or max(events) < UNEVEN_COUNTS * min(events) or not counts_bins:
            return []
        message = (
            f"Event counts run from {min(events):,} to {max(events):,}, and entropy grows with the count. "
            'For Shannon, Simpson and Hill values that can be compared, give a common "depth".'
        )
        return [Notice(code="uneven_event_counts", message=message)]
