"""How far apart samples would be by counting noise alone."""

from collections.abc import Sequence

import numpy as np

from cytodist import summaries
from cytodist.arrays import Floats
from cytodist.cloud import Cloud, thin
from cytodist.jobs.comparing import Comparing
from cytodist.jobs.model import Stage
from cytodist.jobs.schedule import batches
from cytodist.notices import Notice, notice_if


def random_split(comparing: Comparing, cloud: Cloud, count: int, seed: Sequence[int]) -> float:
    """Return the distance between `count` events picked at random and the rest. NaN if the weights are shares."""
    if not cloud.counts_events or not 0 < count < cloud.weights.sum():
        return np.nan
    source = comparing.summarising
    parts = thin(cloud, count, np.random.default_rng(seed))
    return comparing.between(*(summaries.summarise(source.spec, source.model, part) for part in parts))


class NoiseFloor:
    """The distance between two random halves of each of the first `count` samples."""

    def __init__(self, comparing: Comparing, count: int, seed: int) -> None:
        self.comparing, self.seed, self.preparing = comparing, seed, comparing.summarising.preparing
        self._seconds = [3 * seconds + comparing.pair_seconds for seconds in comparing.summarising.seconds[:count]]
        self._batches = batches(self._seconds)

    def _halves(self, k: int) -> float:
        cloud = self.preparing.prepared(k).cloud
        return random_split(self.comparing, cloud, int(cloud.weights.sum() // 2), [self.seed])

    def stage(self) -> Stage:
        def run(task: int) -> dict[str, Floats]:
            return {"values": np.array([self._halves(k) for k in self._batches[task]])}

        return Stage("noise", len(self._batches), run, sum(self._seconds))

    def assemble(self) -> tuple[Floats, list[Notice]]:
        values = np.concatenate(
            [self.preparing.context.output("noise", t)["values"] for t in range(len(self._batches))]
        )
        unknown = (self.preparing.members[k].name for k in np.flatnonzero(~np.isfinite(values)))
        why = "The noise floor is null where a sample has one event, weights that are not counts, or no finite distance"
        return values, notice_if(unknown, "no_noise_floor", why)
