"""The summary whose diversity is measured, and the views of it that measures share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytodist.bundle import Bundle
from cytodist.errors import LimitError
from cytodist.limits import MAX_PAIRWISE_EVENTS
from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import ground_distances
from cytodist.specs.summaries import Density, Summary
from cytodist.summaries.binning import points_of
from cytodist.summaries.density import log_density, log_overlap, sampled

BLOCK = 256


def check_pairwise(points: int) -> None:
    if points > MAX_PAIRWISE_EVENTS:
        raise LimitError(
            f"A diversity over all pairs of {points:,} events is past the limit of {MAX_PAIRWISE_EVENTS:,} events. "
            "Use bins, a smaller summary.count, or mean_squared_distance."
        )


@dataclass
class Subject:
    spec: Summary
    model: Bundle
    summary: Bundle

    @cached_property
    def points(self) -> Floats:
        return points_of(self.model, self.summary)

    @property
    def weights(self) -> Floats:
        return np.asarray(self.summary["weights"])

    def log_hill(self, q: float) -> float:
        """Return Renyi's entropy of order q: of the bins' shares, or of the density."""
        shares, logs = self.weights, np.log(self.weights)
        if isinstance(self.spec, Density):
            bandwidth = self.model["bandwidth"]
            if q in (0, 2):
                return np.inf if q == 0 else -log_overlap(self.summary, self.summary, bandwidth)
            logs = log_density(self.summary, bandwidth, sampled(self.spec, self.summary, bandwidth))
            shares = np.full(len(logs), 1 / len(logs))
        if abs(q - 1) < 1e-8:
            return 0.0 - float(shares @ logs)
        powers = (q - 1) * logs
        return float(powers.max() + np.log(shares @ np.exp(powers - powers.max()))) / (1 - q) + 0.0

    def distance_blocks(self, p: float) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield blocks of distances with the weights of their rows and columns, covering all ordered pairs.

        A block above the diagonal stands for its mirror image too, at twice the weight.
        """
        points, weights = self.points, self.weights
        check_pairwise(len(points))
        for start in range(0, len(points), 2 * BLOCK):
            rows = slice(start, start + 2 * BLOCK)
            for first in range(start, len(points), BLOCK):
                columns = slice(first, first + BLOCK)
                times = 1 if first < rows.stop else 2
                yield ground_distances(points[columns], points[rows], p), times * weights[columns], weights[rows]
