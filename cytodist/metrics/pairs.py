"""What a metric is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.minkowski import pair_distances
from cytodist.specs.base import Form
from cytodist.specs.summaries import SummarySpec
from cytodist.summaries.types import BinModel, Histogram, Model, Moments, Summary, expect

T = TypeVar("T")
MAX_DENSE_BINS = 1024
"""If a model has no more bins than this, a vector has an entry for every bin, even one that no sample fills."""


class SparseParts(Struct):
    """The sparse part that robust correlation split off the samples' vectors. The arrays have a row for each sample."""

    rank: int
    """The rank of the low-rank part."""
    sparse: Floats
    sparse_shares: Floats
    unique_shares: Floats


class PairDistances(Struct):
    """What a metric returns. The arrays have a row for each pair."""

    values: Floats
    by_channel: Floats | None = None
    standard_errors: Floats | None = None
    sparse_parts: SparseParts | None = None


def dense_weights(histograms: Sequence[Histogram], bins: Ints) -> Floats:
    """Return each histogram's weight in each of the bins, which must be in ascending order."""
    weights = np.zeros((len(histograms), len(bins)))
    rows = np.repeat(np.arange(len(histograms)), [len(histogram.bins) for histogram in histograms])
    columns = np.concatenate([histogram.bins for histogram in histograms])
    columns = columns if bins[-1] == len(bins) - 1 else np.searchsorted(bins, columns)
    weights[rows, columns] = np.concatenate([histogram.weights for histogram in histograms])
    return weights


@dataclass
class Pairs:
    """The pairs of summaries to compare, all made with one spec and model.

    Pair k is `summaries[firsts[k]]` and `summaries[seconds[k]]`.
    """

    spec: SummarySpec
    model: Model
    channels: int
    summaries: Sequence[Summary]
    firsts: Ints
    seconds: Ints
    event_counts: Sequence[int] = ()
    """The number of events that each summary was made from. Only robust correlation needs these."""

    def summaries_as(self, kind: type[T]) -> list[T]:
        return [expect(summary, kind) for summary in self.summaries]

    @cached_property
    def bins(self) -> Ints:
        """The shared bins that some summary fills, or all the model's bins if there are at most `MAX_DENSE_BINS`."""
        if isinstance(self.model, BinModel) and len(self.model.centres) <= MAX_DENSE_BINS:
            return np.arange(len(self.model.centres))
        filled = np.sort(np.concatenate([histogram.bins for histogram in self.summaries_as(Histogram)]))
        return filled[np.diff(filled, prepend=-1) > 0]

    @cached_property
    def vectors(self) -> Floats:
        """A row for each summary: its moments, or its weight in each of `bins`."""
        if self.spec.form is Form.VECTOR:
            return np.array([moments.values for moments in self.summaries_as(Moments)])
        return dense_weights(self.summaries_as(Histogram), self.bins)

    @property
    def empty_bins(self) -> int:
        """The number of bins that `vectors` has no column for, because no summary fills them."""
        if self.spec.form is Form.VECTOR:
            return 0
        all_bins = len(self.model.centres) if isinstance(self.model, BinModel) else 2**self.channels
        return int(all_bins) - len(self.bins)

    def map(self, function: Callable[[T, T], object], items: Sequence[T]) -> Floats:
        """Call `function` on the two items of each pair. `items` has one item for each summary."""
        return np.array([function(items[i], items[j]) for i, j in zip(self.firsts, self.seconds, strict=True)], float)

    def minkowski(self, vectors: Floats, p: float) -> Floats:
        """Return each pair's Minkowski distance, given a row for each summary."""
        return pair_distances(vectors, self.firsts, self.seconds, p)
