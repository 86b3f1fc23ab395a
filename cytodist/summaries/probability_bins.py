"""Roederer's probability bins, which hold equal shares of the reference."""

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Ints
from cytodist.specs.summaries import ProbabilityBins
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.splits import assign, grow

__all__ = ["assign", "partition"]


def partition(spec: ProbabilityBins, pool: PooledEvents) -> tuple[Bundle, Ints]:
    return grow(pool.cloud.points, pool.cloud.weights, spec.bins, by_level=True)
