"""Roederer's probability bins, which hold equal shares of the reference."""

from cytodist.arrays import Ints
from cytodist.bundle import Bundle
from cytodist.specs.summaries import ProbabilityBins
from cytodist.summaries.pool import Pool
from cytodist.summaries.splits import assign, grow

__all__ = ["assign", "partition"]


def partition(spec: ProbabilityBins, pool: Pool) -> tuple[Bundle, Ints]:
    return grow(pool.cloud.points, pool.cloud.weights, spec.bins, by_level=True)
