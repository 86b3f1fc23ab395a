"""Sum-of-squares bins: the widest bin is always split next, at its mean."""

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Ints
from cytodist.specs.summaries import SumOfSquares
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.splits import assign, grow

__all__ = ["assign", "partition"]


def partition(spec: SumOfSquares, pool: PooledEvents) -> tuple[Bundle, Ints]:
    return grow(pool.cloud.points, pool.cloud.weights, spec.bins, by_level=False)
