"""Compute each sample's distances on supervised bins that were fitted without that sample.

If a tree is fitted on a sample's own outcome, the sample's nearest neighbour predicts that outcome better than it would
for a new sample. So the tree is fitted again without each sample in turn.
"""

import numpy as np

from cytodist.errors import MeasureError
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.schedule import Stage
from cytodist.pipeline.stages.comparing import Comparing
from cytodist.pipeline.stages.summarising import Summarising


class HoldingOut:
    """The stage that refits the tree, with one task for each held-out sample.

    `comparings` has an item for each metric that is computed on the refitted trees.
    """

    def __init__(self, summarising: Summarising, label: str) -> None:
        self._summarising, count = summarising, len(summarising.samples)
        self.comparings: list[Comparing] = []
        seconds = count * sum(stage.seconds for phase in summarising.phases() for stage in phase)
        self.stage = Stage(f"hold-out-{label}", list[Floats], count, self._run, seconds)

    def _run(self, held_out: int) -> list[Floats]:
        """Return one sample's distances to all the samples, under each metric."""
        summarising, samples = self._summarising, self._summarising.samples
        others = [index for index in summarising.fitting.indexes if samples[index].hash != samples[held_out].hash]
        if not others:
            raise MeasureError("The samples all hold the same data.")
        model, indexes = summarising.fitting.fit_on(others), np.arange(len(samples))
        summarised = [summarising.summarise(summarising.preparing.prepared(index), model) for index in indexes.tolist()]
        firsts = np.full(len(samples), held_out)
        return [comparing.compare(summarised, firsts, indexes, model).values for comparing in self.comparings]

    def matrix(self, comparing: Comparing) -> Floats:
        """Return a matrix whose row for each sample comes from the tree that was fitted without it."""
        position = self.comparings.index(comparing)
        return np.array([rows[position] for rows in self._summarising.inputs.outputs.all(self.stage)])
