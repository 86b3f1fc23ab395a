"""The step that cleans up. It reads the raw events itself, so the later steps see the same columns without it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Self, get_args

import numpy as np

from cytodist.numeric.arrays import Mask
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.prepare.cleaning import account
from cytodist.prepare.cleaning.account import REMOVALS, Plan
from cytodist.prepare.cleaning.margins import MAX_REMOVED_SHARE, Margin, fitted_margins, margins_of
from cytodist.prepare.cleaning.sharing import boundary_for, shared_boundaries
from cytodist.prepare.cleaning.sources import BOUNDARY_STEPS, LACKING, Sources, find_sources, why_off
from cytodist.prepare.cleaning.tube import Findings, Tube, TubeSurvey
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.step import Block, Operation, PerSample, PreparationReport, RawSample, SurveyingStep
from cytodist.results.base import CommonFields
from cytodist.sample import SampleInfo
from cytodist.specs.cleaning import Boundary, BoundaryStep, Clean, CleaningStep, Margins, Steadiness
from cytodist.specs.prepare import Prepare
from cytodist.text.json import digest
from cytodist.text.messages import Notice

STEPS: tuple[CleaningStep, ...] = get_args(CleaningStep)


def _margins(cohort: Cohort, clean: Clean) -> Margins:
    if isinstance(clean.margins, Margins):
        return clean.margins
    return Margins() if clean.is_off("margins") else fitted_margins(cohort)


def _dye_cofactor(cohort: Cohort, index: int, sources: Sources) -> float | None:
    """Return the cofactor that suits one sample's dye, or None if it has no dye or the dye is transformed already."""
    dye = sources.of_boundaries.get("viability")
    if not dye or cohort.scale.is_transformed(index) or dye.columns[0] in cohort.scale.transformed_columns(index):
        return None
    return cohort.scale.of_samples[index].cofactor


class CleanStep(SurveyingStep[Findings], frozen=True):
    name: Literal["clean"] = "clean"
    asked: Clean
    ruled_out: dict[CleaningStep, str]
    """The reason for each step that the request rules out."""
    steadiness: Steadiness
    margins: Margins
    sources: PerSample[Sources]
    own_margins: PerSample[list[Margin]]
    cofactors: list[float | None]
    """Each sample's cofactor for its viability dye."""
    shared: dict[BoundaryStep, list[Boundary]] = {}
    plans: PerSample[Plan] | None = None
    """What to do with each sample. `shared` and `plans` are set by the survey."""

    @classmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        if (clean := cohort.spec.cleaning) is None:
            return None
        sources, margins = find_sources(cohort, clean), _margins(cohort, clean)
        step = cls(
            asked=clean,
            ruled_out={step: reason for step in STEPS if (reason := why_off(cohort, clean, step))},
            steadiness=clean.time if isinstance(clean.time, Steadiness) else Steadiness(),
            margins=margins,
            sources=PerSample[Sources].of(sources, id),
            own_margins=PerSample[list[Margin]].of(margins_of(margins, cohort), tuple),
            cofactors=[_dye_cofactor(cohort, index, own) for index, own in enumerate(sources)],
        )
        if any(own.time is not None or own.of_boundaries for own in step.sources.distinct):
            return step
        return step.refit([Findings([], {})] * len(sources), cohort.infos)

    @property
    def needs_survey(self) -> bool:
        return self.plans is None

    @property
    def findings_type(self) -> type[Findings]:
        return Findings

    def survey_key(self, index: int) -> str:
        return digest(self.sources.key(index), self.cofactors[index], self.steadiness.tolerance)

    def survey(self, sample: RawSample, prepare: Callable[[], WeightedEvents]) -> Findings:
        tube = Tube(sample.events, self.sources[sample.index])
        return TubeSurvey(tube, self.cofactors[sample.index]).findings(self.steadiness.tolerance)

    def _shared(self, step: BoundaryStep, findings: Sequence[Findings]) -> list[Boundary]:
        if (given := self.asked.boundaries(step)) and given[0].has_limit:
            return given
        of_samples = [self.sources[index].of_boundaries.get(step) for index in range(len(findings))]
        kinds = {source.channels.channels: source.channels for source in of_samples if source}
        shared: list[Boundary] = []
        for names, channels in sorted(kinds.items()):
            rows = zip(findings, of_samples, strict=True)
            evidence = [own.evidence[step] for own, source in rows if source and source.channels.channels == names]
            shared += shared_boundaries(step, channels, evidence)
        return shared

    def _plan(self, index: int, found: Findings, shared: dict[BoundaryStep, list[Boundary]]) -> Plan:
        sources, plan = self.sources[index], Plan(margins=self.own_margins[index])
        if sources.time is None:
            plan.skipped["time"] = LACKING["time"]
        elif isinstance(found.stretches, str):
            plan.skipped["time"] = found.stretches
        else:
            plan.stretches = found.stretches
        if not plan.margins:
            plan.skipped["margins"] = LACKING["margins"]
        for step in BOUNDARY_STEPS:
            if not (source := sources.of_boundaries.get(step)):
                plan.skipped[step] = LACKING[step]
            elif boundary := boundary_for(step, source.channels, found.evidence[step], shared[step]):
                plan.boundaries[step] = boundary
            else:
                plan.skipped[step] = found.evidence[step].reason
        plan.skipped |= self.ruled_out
        return plan

    def refit(self, findings: Sequence[Findings], samples: Sequence[SampleInfo]) -> Self:
        shared = {step: self._shared(step, findings) for step in BOUNDARY_STEPS}
        plans = (self._plan(index, own, shared) for index, own in enumerate(findings))
        return self.model_copy(update={"shared": shared, "plans": PerSample[Plan].of(plans, Plan.model_dump_json)})

    def _plan_of(self, index: int) -> Plan:
        assert self.plans
        return self.plans[index]

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        if not isinstance(clean := spec.clean, Clean):
            return None
        limited = [step for step in BOUNDARY_STEPS if any(own.has_limit for own in clean.boundaries(step))]
        steps = [step for step in STEPS if step in limited or not (step in BOUNDARY_STEPS or clean.is_off(step))]
        if not (done := [REMOVALS[step].noun for step in steps]):
            return None
        return f"cleaned of {' and '.join(filter(None, [', '.join(done[:-1]), done[-1]]))}"

    def key(self, index: int) -> str | None:
        plan, sources = self._plan_of(index), self.sources[index]
        if plan.is_empty:
            return None
        limits = {step: (own.min, own.max, sources.of_boundaries[step]) for step, own in plan.boundaries.items()}
        spillover = sources.spillover if "viability" in limits else None
        return digest(
            plan.stretches and (sources.time, plan.stretches), sorted(map(list, plan.margins)), limits, spillover
        )

    def _removals(self, sample: RawSample) -> Iterator[tuple[CleaningStep, Mask]]:
        """Yield each step, and which of the sample's events it would remove."""
        plan = self._plan_of(sample.index)
        tube = Tube(sample.events, self.sources[sample.index], (margin.column for margin in plan.margins))
        if plan.stretches:
            yield "time", tube.is_within(plan.stretches)
        for column, value, is_top in plan.margins:
            is_off_scale = tube.columns[column] >= value if is_top else tube.columns[column] <= value
            if np.count_nonzero(is_off_scale) <= MAX_REMOVED_SHARE * len(is_off_scale):
                yield "margins", is_off_scale
        for step, boundary in plan.boundaries.items():
            yield step, tube.is_outside(step, boundary)

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation | None:
        if self._plan_of(sample.index).is_empty:
            return None
        causes = np.zeros(len(sample.events.values), np.uint8)
        for step, is_removed in self._removals(sample):
            causes += (is_removed & (causes == 0)) * np.uint8(STEPS.index(step) + 1)
        removals = [REMOVALS[step].removal for step in STEPS]

        def apply(block: Block) -> None:
            block.remove(causes[block.rows], removals)

        return Operation(wanted, apply) if causes.any() else None

    def _unfitted(self, step: BoundaryStep) -> bool | list[Boundary]:
        """Return the setting of a step that found nothing. It stays on, since a reference's queries may need it."""
        has_channels = any(step in own.of_boundaries for own in self.sources.distinct)
        return has_channels and (self.asked.boundaries(step) or True)

    def resolve(self, spec: Prepare) -> Prepare:
        """Write each step's boundaries into the spec, and switch off the steps that lack their channels."""
        if self.needs_survey:
            return spec
        has_time = any(own.time is not None for own in self.sources.distinct)
        settings: dict[str, object] = {
            "time": self.steadiness if has_time else False,
            "margins": self.margins if self.margins.min or self.margins.max else False,
        }
        for step, shared in self.shared.items():
            settings[step] = shared[0] if len(shared) == 1 else shared or self._unfitted(step)
        return spec.model_copy(update={"clean": Clean.model_validate(settings) if any(settings.values()) else "none"})

    def warnings(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
        return account.warnings(reports, [self._plan_of(index) for index in range(len(reports))], self.shared)

    def describe(self, fields: CommonFields, samples: Sequence[SampleInfo]) -> None:
        fields["cleaning"] = account.described(samples, [self._plan_of(index) for index in range(len(samples))])
