"""Prepare a job's samples. A step that the headers cannot settle is first fitted by a survey of all the events."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from types import GenericAlias
from typing import Generic, TypeVar, cast

from cytodist.numeric.weighted_events import Rarefaction, rarefied
from cytodist.pipeline import estimates
from cytodist.pipeline.cache import VERSION, CachedValues, CacheKey
from cytodist.pipeline.interfaces import TaskInputs
from cytodist.pipeline.provenance import provenance_of
from cytodist.pipeline.resolved import ResolvedCohort
from cytodist.pipeline.schedule import Phases, Stage, batches
from cytodist.prepare.preparation import PreparedSample, apply_steps
from cytodist.prepare.quality import event_warnings
from cytodist.prepare.step import PreparationReport, RawSample, Step, SurveyingStep
from cytodist.results.base import ChannelLeftOut, CommonFields
from cytodist.specs.jobs import Depth
from cytodist.specs.prepare import Prepare
from cytodist.specs.recipe import Recipe
from cytodist.text.json import digest
from cytodist.text.messages import Notice, warn_about

T = TypeVar("T")
MAX_KEPT_VALUES = 2_000_000
"""Prepared events stay in memory between stages if the cohort has only one sample, or at most this many values."""


class Survey(Generic[T]):
    """A stage that calls `look` on every sample, and collects one finding of type `T` from each.

    A sample's finding is cached if `key_of` returns a key for it. `cost` is the time as a multiple of the usual.
    """

    def __init__(
        self,
        preparing: "Preparing",
        name: str,
        kind: type[T],
        look: Callable[[int], T],
        key_of: Callable[[int], str | None] = lambda _: None,
        cost: float = 1,
    ) -> None:
        self._inputs, self._samples = preparing.inputs, preparing.samples
        self._kind, self._look, self._key_of = kind, look, key_of
        seconds = [cost * estimates.survey_seconds(sample.events, preparing.channels) for sample in preparing.samples]
        self._batches = batches(seconds, preparing.inputs.min_task_seconds)
        output_type = cast(type[list[T]], GenericAlias(list, kind))
        self.stage = Stage(name, output_type, len(self._batches), self._run, sum(seconds))
        self._output = lru_cache(2)(partial(self._inputs.outputs.get, self.stage))

    def _run(self, task: int) -> list[T]:
        batch = self._batches[task]
        keys = {
            index: CacheKey(self._samples[index].hash, digest(VERSION, key))
            for index in (batch if self._inputs.cache.is_on else ())
            if (key := self._key_of(index))
        }
        cached = CachedValues(self._inputs.cache, self._kind, list(keys), keys.__getitem__)
        findings = [cached.get(index, partial(self._look, index)) for index in batch]
        cached.store_new()
        return findings

    def each_finding(self) -> Iterator[T]:
        """Yield the samples' findings in order, with only one task's output in memory."""
        return (finding for output in self._inputs.outputs.all(self.stage) for finding in output)

    def findings(self) -> list[T]:
        return list(self.each_finding())

    def finding(self, index: int) -> T:
        task = bisect_right(self._batches, index, key=lambda batch: batch.start) - 1
        return self._output(task)[index - self._batches[task].start]


class Preparing:
    """The source of each sample's prepared events. A sample is identified by its index in the cohort.

    With `depth`, that many events are drawn from each sample after the last step. `label` goes into the stages' names,
    so that they stay unique in a job that prepares its samples in two ways.
    """

    def __init__(
        self,
        cohort: ResolvedCohort,
        inputs: TaskInputs,
        *,
        depth: Depth = None,
        seed: int = 0,
        is_for_distances: bool = True,
        label: str = "prepared",
    ) -> None:
        self.cohort, self.inputs, self.samples, self.preparation = cohort, inputs, cohort.samples, cohort.preparation
        self.channels = len(self.preparation.channels)
        self._asked_depth, self._seed, self._is_for_distances = depth, seed, is_for_distances
        self._surveys: list[Stage[object]] = []
        self._refits: dict[int, Stage[Step]] = {}
        self._refitted: dict[int, Step] = {}
        steps: Sequence[Step] = self.preparation.steps
        for position, step in enumerate(steps):
            if isinstance(step, SurveyingStep) and step.needs_survey:
                self._add_survey(position, step, f"{step.name}-{label}")
        if depth == "smallest":
            self._counting = Survey(self, f"count-{label}", int, self._count_events)
            self._surveys.append(self._counting.stage)
        values = sum(sample.events for sample in self.samples) * self.channels
        self._keeps_events = values <= MAX_KEPT_VALUES or len(self.samples) == 1
        self._kept: dict[int, PreparedSample] = {}

    def _add_survey(self, position: int, step: SurveyingStep[T], name: str) -> None:
        def look(index: int) -> T:
            return step.survey(self._raw(index), lambda: self._apply(self._first_steps(position), index).events)

        def refit(_: int) -> Step:
            return step.refit(survey.findings(), self.samples)

        survey = Survey(self, f"survey-{name}", step.findings_type, look, step.survey_key)
        self._refits[position] = Stage(f"refit-{name}", type(step), 1, refit, step.refit_seconds)
        self._surveys += [survey.stage, self._refits[position]]

    def phases(self) -> Phases:
        """Return the phases that survey the samples and refit the steps."""
        return [[stage] for stage in self._surveys]

    def _first_steps(self, count: int) -> list[Step]:
        """Return the first `count` steps, each refitted to its survey if it has one. Those surveys must have run."""
        for position, refit in self._refits.items():
            if position < count and position not in self._refitted:
                self._refitted[position] = self.inputs.outputs.get(refit)
        return [self._refitted.get(position, step) for position, step in enumerate(self.preparation.steps[:count])]

    @cached_property
    def _steps(self) -> list[Step]:
        return self._first_steps(len(self.preparation.steps))

    def _raw(self, index: int) -> RawSample:
        info = self.samples[index]
        return RawSample(index, info.name, self.inputs.events(info), self.inputs.gate_file, PreparationReport())

    def _apply(self, steps: Sequence[Step], index: int) -> PreparedSample:
        return apply_steps(steps, self._raw(index), self.preparation.columns[index])

    def _count_events(self, index: int) -> int:
        return self._apply(self._steps, index).report.events

    @cached_property
    def depth(self) -> int | None:
        """The number of events that is drawn from each sample, or None if the samples are used whole."""
        return min(self._counting.findings()) if self._asked_depth == "smallest" else self._asked_depth

    @cached_property
    def _rarefaction(self) -> Rarefaction | None:
        return Rarefaction(self.depth, self._seed, self._is_for_distances) if self.depth else None

    def prepared(self, index: int) -> PreparedSample:
        """Run the steps on one sample, and return its prepared events with the report of what was done."""
        if index in self._kept:
            return self._kept[index]
        prepared = self._apply(self._steps, index)
        if self._rarefaction:
            prepared = prepared._replace(events=rarefied(prepared.events, self._rarefaction))
        if self._keeps_events:
            self._kept[index] = prepared
        return prepared

    def key(self, index: int) -> str:
        """Return a hash of one sample's data and of everything that is done to prepare it."""
        steps = [(step.name, key) for step in self._steps if (key := step.key(index)) is not None]
        return digest(self.samples[index].hash, self.preparation.columns[index], steps, self._rarefaction)

    @cached_property
    def resolved(self) -> Prepare:
        """The `prepare` spec with every automatic choice filled in, including those that the surveys made."""
        spec = self.preparation.spec
        for position in self._refits:
            spec = self._steps[position].resolve(spec)
        return spec

    def frozen(self, asked: Prepare) -> Prepare:
        """Return the `prepare` spec that a reference stores for later samples. `asked` is the spec in the request."""
        spec = self.resolved
        for step in self._steps:
            spec = step.freeze(asked, spec)
        return spec

    def _warnings(self, reports: Sequence[PreparationReport]) -> list[Notice]:
        named = [(sample.name, report) for sample, report in zip(self.samples, reports, strict=True)]
        too_small = (name for name, report in named if self.depth and report.events < self.depth)
        return [
            *self.preparation.warnings,
            *(warning for step in self._steps for warning in step.warnings(named)),
            *event_warnings(named),
            *warn_about(
                too_small, "below_depth", f"These samples have fewer than {self.depth} events, and are used whole"
            ),
        ]

    def common_fields(self, reports: Sequence[PreparationReport], rows: Sequence[int] | None = None) -> CommonFields:
        """Return the fields that every `EventsResult` has. `rows` are the samples to list, by default all of them."""
        rows, frozen = range(len(self.samples)) if rows is None else rows, self.cohort.frozen
        recipe = frozen and Recipe.model_construct(prepare=self.resolved, summary=frozen.summary, metric=frozen.metric)
        fields = CommonFields(
            samples=[self.samples[index].id for index in rows],
            names=[self.samples[index].name for index in rows],
            events=[reports[index].events for index in rows],
            channels=self.preparation.channels,
            channels_left_out=[
                ChannelLeftOut(name=name, kind=kind) for name, kind in self.preparation.left_out.items()
            ],
            warnings=self._warnings(reports),
            provenance=provenance_of(self.samples, self.cohort.reference, self.cohort.revision),
            frozen=recipe.as_json() if recipe else None,
            removed=[reports[index].removed for index in rows],
            cleaning=None,
            normalization=None,
            uncut_channels=None,
        )
        for step in self._steps:
            step.describe(fields, self.samples)
        return fields
