"""Fit the model that a cohort's summaries share, such as their bins, on the cohort's pooled events."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from cytodist import summaries
from cytodist.metadata import as_outcome, values_of
from cytodist.numeric.arrays import Floats
from cytodist.pipeline import estimates
from cytodist.pipeline.cache import VERSION
from cytodist.pipeline.encoding import decode, encode
from cytodist.pipeline.estimates import SummaryCosts
from cytodist.pipeline.schedule import Phases, Stage, batches
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.sample import SampleInfo, distinct_by_hash
from cytodist.specs.summaries import Binning, Drawn, SummarySpec, Supervised
from cytodist.summaries.pool import Contribution, contribution, events_per_sample, pooled
from cytodist.summaries.types import Bandwidths, Model
from cytodist.text.json import digest


class FitOutput(Struct):
    model: Model


def _outcomes(spec: SummarySpec, samples: Sequence[SampleInfo]) -> Floats:
    """Return what supervised bins predict: a row for each sample, with every outcome scaled to the same variance."""
    columns = [np.empty((len(samples), 0))]
    for key in spec.outcomes if isinstance(spec, Supervised) else ():
        values = as_outcome(values_of(samples, key))
        values = values / (np.abs(values).max() or 1)
        deviations = values - values.mean(axis=0) if np.ptp(values) else np.zeros_like(values)
        columns.append(deviations / (np.sqrt(values.var(axis=0).sum()) or 1))
    return np.hstack(columns)


class Fitting:
    """The two stages that fit the model.

    The first draws events from each sample, if the cohort is too large to pool whole. The second fits the model.
    Neither runs if the summary needs no model, or if the model comes with a frozen recipe.
    """

    def __init__(self, preparing: Preparing, costs: SummaryCosts, label: str) -> None:
        self._preparing, self._spec, self._inputs = preparing, costs.spec, preparing.inputs
        self.indexes = distinct_by_hash(preparing.samples)
        """The indexes of the samples to pool, sorted by hash so that the request's order cannot change the model."""
        self.is_needed = self._spec.is_fitted and not preparing.cohort.frozen
        counts = [preparing.samples[index].events for index in self.indexes]
        self._drawn_events = events_per_sample(self._spec, counts, costs.channels)
        fitting_seconds = costs.fitting_seconds(self._max_pooled_events(self.indexes))
        if self._drawn_events:
            drawing_seconds = [estimates.drawing_seconds(count, costs.channels) for count in counts]
        else:
            drawing_seconds = []
            fitting_seconds += sum(estimates.preparing_seconds(count, costs.channels) for count in counts)
        self._batches = batches(drawing_seconds, self._inputs.min_task_seconds)
        self._drawing = Stage(f"draw-{label}", list[Contribution], len(self._batches), self._draw, sum(drawing_seconds))
        self._fitting = Stage(f"fit-{label}", FitOutput, 1, self._fit, fitting_seconds)

    def phases(self) -> Phases:
        return [[self._drawing], [self._fitting]] if self.is_needed else [[], []]

    def _max_pooled_events(self, indexes: Sequence[int]) -> int:
        counts = (self._preparing.samples[index].events for index in indexes)
        return sum(min(count, self._drawn_events or count) for count in counts)

    def _outcomes_of(self, indexes: Sequence[int]) -> Floats:
        return _outcomes(self._spec, [self._preparing.samples[index] for index in indexes])

    @cached_property
    def _cache_name(self) -> str:
        samples = [self._preparing.key(index) for index in self.indexes]
        return digest(VERSION, self._spec, samples, self._outcomes_of(self.indexes).tolist())

    @cached_property
    def _cached(self) -> bytes | None:
        return self._inputs.cache.get_shared(self._cache_name) if self._inputs.cache.is_on else None

    def _contribution(self, index: int) -> Contribution:
        seed = self._spec.seed if isinstance(self._spec, Binning | Drawn) else 0
        return contribution(self._preparing.prepared(index).events, self._drawn_events, seed)

    def _batch_contributions(self, task: int) -> list[Contribution]:
        return [self._contribution(self.indexes[position]) for position in self._batches[task]]

    def _draw(self, task: int) -> list[Contribution]:
        return [] if self._cached else self._batch_contributions(task)

    def _drawn(self) -> Iterator[Contribution]:
        """Yield the events that were drawn from each sample.

        A drawing task that found the model in the cache drew nothing. If the cache has since lost the model, that
        task's events are drawn here.
        """
        for task, drawn in enumerate(self._inputs.outputs.all(self._drawing)):
            yield from drawn or self._batch_contributions(task)

    def fit_on(self, indexes: Sequence[int], parts: Iterable[Contribution] | None = None) -> Model:
        """Fit a model on some of the samples. `parts` are their contributions, if those have been drawn already."""
        pool = pooled(
            parts or map(self._contribution, indexes),
            self._max_pooled_events(indexes),
            self._preparing.channels,
            weigh_equally=not isinstance(self._spec, Binning) or self._spec.weighting == "equal",
        )
        return summaries.fit(self._spec, pool._replace(outcomes=self._outcomes_of(indexes)))

    def _fit(self, _: int) -> FitOutput:
        if self._cached:
            return decode(self._cached, FitOutput)
        output = FitOutput(self.fit_on(self.indexes, self._drawn() if self._batches else None))
        if self._inputs.cache.is_on:
            owners = [sample.hash for sample in self._preparing.samples]
            self._inputs.cache.put_shared(self._cache_name, encode(output), owners)
        return output

    @cached_property
    def model(self) -> Model:
        """The fitted or frozen model, or None if the summary needs none. The fitting stage must have ended."""
        if self._preparing.cohort.frozen:
            return self._inputs.frozen_model()
        return self._inputs.outputs.get(self._fitting).model if self.is_needed else None

    @cached_property
    def key(self) -> str:
        """A hash of the summary's spec and of the model."""
        return digest(VERSION, self._spec, hashlib.sha256(encode(self.model)).hexdigest())

    @property
    def resolved(self) -> SummarySpec:
        """The summary's spec, with an automatic bandwidth replaced by the one that was fitted."""
        if isinstance(self.model, Bandwidths):
            return self._spec.model_copy(update={"bandwidth": self.model.values.tolist()})
        return self._spec
