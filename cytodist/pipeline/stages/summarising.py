"""Summarise a job's samples in batches, or take their summaries from the cache."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from msgspec import Struct

from cytodist import summaries
from cytodist.analysis.noise import noise_floor
from cytodist.analysis.verdict import outlier_limits
from cytodist.errors import MeasureError
from cytodist.pipeline import estimates
from cytodist.pipeline.cache import CachedValues, CacheKey
from cytodist.pipeline.estimates import SummaryCosts
from cytodist.pipeline.schedule import Phases, Stage, batches
from cytodist.pipeline.stages.fitting import Fitting
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.prepare.preparation import PreparedSample
from cytodist.prepare.step import PreparationReport
from cytodist.results.base import CommonFields, Number
from cytodist.specs.jobs import ComparedByAnyRecipe, JobSpec
from cytodist.specs.metrics import Emd, MetricSpec
from cytodist.specs.recipe import FrozenRecipe
from cytodist.specs.summaries import Drawn, SummarySpec
from cytodist.summaries.binning import uncut_channels
from cytodist.summaries.levels import ChannelLevels, channel_levels
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.summaries.types import BinModel, Model
from cytodist.text.json import digest, given
from cytodist.text.json_objects import JsonObject
from cytodist.text.messages import Notice, warn_about
from cytodist.text.names import short_name

MAX_BATCH_BYTES = 16 * 2**20
MAX_LOADED_BYTES = 128 * 2**20


class SummaryBatch(Struct):
    samples: list[SummarisedSample]
    cached: int
    """How many of the summaries came from the cache."""


class _Overview(NamedTuple):
    """What a result says about all the samples, without their summaries."""

    reports: list[PreparationReport]
    noise_floors: list[float]
    cached: int


class Summarising:
    """The stage that computes each sample's summary and, if asked, its noise floor and its channels' levels.

    `metric` is the metric that will compare the summaries. If `floor_seed` is given, each sample's noise floor is
    measured with that metric and seed. A level is a channel's trimmed mean, which a reference uses to detect drift.
    """

    def __init__(
        self,
        preparing: Preparing,
        spec: SummarySpec,
        metric: MetricSpec | None = None,
        *,
        floor_seed: int | None = None,
        with_levels: bool = False,
        label: str = "summary",
    ) -> None:
        self.preparing, self.inputs, self.samples = preparing, preparing.inputs, preparing.samples
        self.spec, self._metric, self._floor_seed, self._with_levels = spec, metric, floor_seed, with_levels
        self.costs = SummaryCosts(spec, preparing.channels, max(sample.events for sample in self.samples))
        self.fitting = Fitting(preparing, self.costs, label)
        seconds = [self._seconds(sample.events) for sample in self.samples]
        max_samples = min(256, max(1, MAX_BATCH_BYTES // self.costs.summary_bytes))
        self._batches = batches(seconds, self.inputs.min_task_seconds, max_samples)
        self._stage = Stage(f"summarise-{label}", SummaryBatch, len(self._batches), self._run, sum(seconds))
        self._task_of = [task for task, batch in enumerate(self._batches) for _ in batch]
        loaded_batches = MAX_LOADED_BYTES // (self.costs.summary_bytes * max(map(len, self._batches)))
        self._batch = lru_cache(max(2, loaded_batches))(partial(self.inputs.outputs.get, self._stage))

    @classmethod
    def for_library(cls, preparing: Preparing, spec: SummarySpec, metric: MetricSpec) -> "Summarising":
        """Summarise with noise floors and channel levels, which a reference needs."""
        return cls(preparing, spec, metric, floor_seed=0, with_levels=True)

    def _seconds(self, events: int) -> float:
        seconds = self.costs.summary_seconds(events)
        if self._metric and self._floor_seed is not None:
            seconds += self.costs.noise_floor_seconds(self._metric, events)
        if self._with_levels:
            seconds += estimates.levels_seconds(events, self.costs.channels)
        return seconds

    def phases(self) -> Phases:
        """Return the phases that follow those of `preparing`."""
        return [*self.fitting.phases(), [self._stage]]

    @property
    def model(self) -> Model:
        return self.fitting.model

    def key(self, index: int) -> str:
        """Return a hash of everything that decides one sample's summary."""
        return digest(self.preparing.key(index), self.fitting.key)

    def summarise(self, prepared: PreparedSample, model: Model) -> SummarisedSample:
        return SummarisedSample(summaries.summarise(self.spec, model, prepared.events), prepared.report)

    def _run(self, task: int) -> SummaryBatch:
        """Summarise one batch of samples.

        A sample's summary, noise floor and levels are cached separately, so that a job can reuse the summary whether or
        not it needs the other two.
        """
        batch, key, metric, seed = self._batches[task], cache(self.key), self._metric, self._floor_seed

        def key_of(part: str) -> Callable[[int], CacheKey]:
            return lambda index: CacheKey(self.samples[index].hash, key(index) + part)

        store = self.inputs.cache
        summarised = CachedValues(store, SummarisedSample, batch, key_of(""))
        floors = CachedValues(store, float, () if seed is None else batch, key_of(digest(metric, seed)[:12]))
        levels = CachedValues(store, ChannelLevels, batch if self._with_levels else (), key_of("levels"))

        def one_sample(index: int) -> SummarisedSample:
            prepared = cache(partial(self.preparing.prepared, index))  # Run at most once, and only on a cache miss.
            try:
                sample = summarised.get(index, lambda: self.summarise(prepared(), self.model))
                if metric and seed is not None:
                    measure = partial(noise_floor, self.spec, metric, self.model, seed=seed)
                    sample.noise_floor = floors.get(index, lambda: measure(prepared().events))
                if self._with_levels:
                    sample.levels = levels.get(index, lambda: channel_levels(prepared().events))
            except MeasureError as error:
                raise MeasureError(f"Cannot summarise '{self.samples[index].name}'. {error}") from None
            return sample

        samples = list(map(one_sample, batch))
        for values in (summarised, floors, levels):
            values.store_new()
        return SummaryBatch(samples, len(summarised.hits))

    def summarised(self, indexes: Iterable[int]) -> list[SummarisedSample]:
        """Return the summaries of the samples at these indexes. This stage must have ended."""
        tasks = ((self._task_of[index], index) for index in indexes)
        return [self._batch(task).samples[index - self._batches[task].start] for task, index in tasks]

    @cached_property
    def _overview(self) -> _Overview:
        reports, floors, cached = [], [], 0
        for batch in map(self._batch, range(len(self._batches))):
            reports += [sample.report for sample in batch.samples]
            floors += [sample.noise_floor for sample in batch.samples]
            cached += batch.cached
        return _Overview(reports, floors, cached)

    @property
    def cached_count(self) -> int:
        return self._overview.cached

    def noise_floors(self, indexes: Iterable[int] | None = None) -> list[Number] | None:
        """Return the noise floors of the given samples (by default all), or None if the job does not measure them."""
        floors = self._overview.noise_floors
        indexes = range(len(floors)) if indexes is None else indexes
        return None if self._floor_seed is None else [floors[index] for index in indexes]

    def _unseen_channels(self) -> list[int]:
        """Return the channels in which no change of a sample could change the result."""
        sees_centres = self.spec.has_own_centres and isinstance(self._metric, Emd | None)
        return uncut_channels(self.model) if isinstance(self.model, BinModel) and not sees_centres else []

    def _warnings(self, unseen: Sequence[int]) -> list[Notice]:
        names, preparation = [sample.name for sample in self.samples], self.preparing.preparation
        count, depth = self.spec.count if isinstance(self.spec, Drawn) else math.inf, self.preparing.depth or math.inf
        reports, floors, _ = self._overview
        drawn = (name for name, report in zip(names, reports, strict=True) if min(report.events, depth) > count)
        without_floor = (name for name, floor in zip(names, floors, strict=True) if not math.isfinite(floor))
        return [
            *warn_about(drawn, "events_drawn", f"A seeded draw of {count} events stands for each of these samples"),
            *warn_about(
                () if self._floor_seed is None else without_floor,
                "no_noise_floor",
                "The noise floor is null where a sample has one event, weights that are not counts, or halves whose "
                "distance is not finite",
            ),
            *warn_about(
                (short_name(preparation.channels[c], preparation.markers[c]) for c in unseen),
                "uncut_channels",
                'A change goes unseen in a channel that the bins never cut, unless you use emd with "center": '
                '"sample". These channels are never cut',
            ),
        ]

    def outside_warnings(self) -> list[Notice]:
        """Warn of the samples that have events far outside the bins of the job's reference."""
        limits, samples = outlier_limits(self.inputs.library()), enumerate(self.samples)
        far = (sample.name for index, sample in samples if limits.outside_reason(*self.summarised([index])))
        consequence = "" if self.spec.has_own_centres else ", so their distances are understated"
        return warn_about(far, "outside_bins", f"These samples have events far outside the frozen bins{consequence}")

    def common_fields(self, rows: Sequence[int] | None = None) -> CommonFields:
        """Return the fields that every `EventsResult` has. `rows` are the samples to list, by default all of them."""
        fields, unseen = self.preparing.common_fields(self._overview.reports, rows), self._unseen_channels()
        fields["uncut_channels"] = [fields["channels"][channel] for channel in unseen] or None
        fields["warnings"] += self._warnings(unseen)
        return fields

    def resolved_spec(self, spec: JobSpec) -> JsonObject:
        """Return the request as JSON, with every choice that this job has made filled in."""
        chosen = given(depth=self.preparing.depth)
        if isinstance(spec, ComparedByAnyRecipe) and spec.reference:
            chosen |= given(revision=self.preparing.cohort.revision)
        if not self.preparing.cohort.frozen:
            chosen |= given(prepare=self.preparing.resolved, summary=self.fitting.resolved, metric=self._metric)
        return spec.model_copy(update=chosen).as_json()

    def frozen_recipe(self, metric: MetricSpec) -> FrozenRecipe:
        """Return the recipe that was applied to the samples, with every automatic choice filled in."""
        preparation = self.preparing.preparation
        return FrozenRecipe(
            prepare=self.preparing.resolved,
            summary=self.fitting.resolved,
            metric=metric,
            channels=preparation.channels,
            markers=[None] * len(preparation.markers) if preparation.marker_clashes else preparation.markers,
            is_linear=preparation.is_linear,
            is_mass=preparation.is_mass,
        )
