"""The pairs that a metric is asked to compare, and the views of them that metrics share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.minkowski import pair_distances
from cytodist.specs.summaries import Summary

T = TypeVar("T")


def densely(summaries: Sequence[Bundle], bins: Ints) -> Floats:
    """Return each summary's weight in each of the sorted bins."""
    masses = np.zeros((len(summaries), len(bins)))
    rows = np.repeat(np.arange(len(summaries)), [len(summary["bins"]) for summary in summaries])
    columns = np.concatenate([summary["bins"] for summary in summaries])
    columns = columns if bins[-1] == len(bins) - 1 else np.searchsorted(bins, columns)
    masses[rows, columns] = np.concatenate([summary["weights"] for summary in summaries])
    return masses


@dataclass
class Pairs:
    """Pair k is `summaries[firsts[k]]` and `summaries[seconds[k]]`."""

    spec: Summary
    model: Bundle
    channels: int
    summaries: Sequence[Bundle]
    firsts: Ints
    seconds: Ints

    @cached_property
    def bins(self) -> Ints:
        """The shared bins that some summary fills, or all of them if they are few."""
        if 0 < len(self.model.get("centres", ())) <= 1024:
            return np.arange(len(self.model["centres"]))
        filled = np.sort(np.concatenate([summary["bins"] for summary in self.summaries]))
        return filled[np.diff(filled, prepend=-1) > 0]

    @cached_property
    def vectors(self) -> Floats:
        """A row for each summary: its moments, or its weight in each of `bins`."""
        if self.spec.form == "vector":
            return np.array([summary["values"] for summary in self.summaries])
        return densely(self.summaries, self.bins)

    @property
    def empty_bins(self) -> int:
        """How many more bins there are than `vectors` has columns."""
        if self.spec.form == "vector":
            return 0
        return (len(self.model["centres"]) if self.model else 1 << self.channels) - len(self.bins)

    def each(self, function: Callable[[T, T], object], items: Sequence[T]) -> Floats:
        """Call a function on each pair of items, which stand in the order of the summaries."""
        return np.array([function(items[i], items[j]) for i, j in zip(self.firsts, self.seconds, strict=True)], float)

    def apart(self, vectors: Floats, p: float) -> Floats:
        """Return each pair's Minkowski distance, given a row for each summary."""
        return pair_distances(vectors, self.firsts, self.seconds, p)
