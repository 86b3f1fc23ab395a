"""Measure the diversity of summarised samples."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from cytodist import measures
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.schedule import Stage, batches
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.distances import Diversity
from cytodist.specs.measures import MeasureSpec, Nominal
from cytodist.text.messages import Notice, warn_about

MAX_BATCH_BYTES = 64 * 2**20
UNEVEN_COUNTS = 5
"""Entropies are not comparable once the largest sample has this many times the events of the smallest."""


class DiversityBatch(Struct):
    values: Floats
    """A row for each sample, and a column for each measure."""


class Measuring:
    """The stage that applies diversity measures to the first `count` samples of a job."""

    def __init__(
        self, summarising: Summarising, specs: Sequence[MeasureSpec], count: int, label: str = "samples"
    ) -> None:
        self._summarising, self.specs, costs = summarising, specs, summarising.costs
        samples = summarising.samples[:count] if specs else []
        seconds = [sum(costs.diversity_seconds(spec, sample.events) for spec in specs) for sample in samples]
        max_samples = max(1, min(256, MAX_BATCH_BYTES // costs.summary_bytes))
        self._batches = batches(seconds, summarising.inputs.min_task_seconds, max_samples)
        self.stage = Stage(f"measure-{label}", DiversityBatch, len(self._batches), self._run, sum(seconds))

    def _run(self, task: int) -> DiversityBatch:
        summary_spec, model = self._summarising.spec, self._summarising.model
        with np.errstate(over="ignore"):
            rows = [
                [measures.measure(spec, summary_spec, model, sample.summary) for spec in self.specs]
                for sample in self._summarising.summarised(self._batches[task])
            ]
        return DiversityBatch(np.array(rows))

    def values(self) -> Floats:
        """Return a row for each measure, and a column for each sample."""
        return np.concatenate([batch.values for batch in self._summarising.inputs.outputs.all(self.stage)]).T.copy()

    def diversity(self) -> list[Diversity]:
        rows = zip(self.specs, self.values().tolist(), strict=True)
        return [Diversity(measure=spec.as_json(), values=values) for spec, values in rows]

    def infinity_warnings(self) -> list[Notice]:
        rows = zip(self.specs, self.values(), strict=True)
        infinite = (spec.type for spec, values in rows if not np.isfinite(values).all())
        return warn_about(infinite, "undefined_values", "Some values are null because they are infinite")

    def count_warnings(self, events: Sequence[int]) -> list[Notice]:
        """Warn if a measure counts bins, and the samples' numbers of events differ widely."""
        counts_bins = any(isinstance(spec, Nominal) for spec in self.specs)
        if self._summarising.preparing.depth or max(events) < UNEVEN_COUNTS * min(events) or not counts_bins:
            return []
        message = (
            f"Event counts run from {min(events):,} to {max(events):,}, and entropy grows with the count. "
            'For Shannon, Simpson and Hill values that can be compared, give a common "depth".'
        )
        return [Notice(code="uneven_event_counts", message=message)]
