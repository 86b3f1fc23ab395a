"""Find which cells differ between groups of samples."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from cytodist.analysis.contrasts import sentences
from cytodist.analysis.contrasts.design import ContrastDesign
from cytodist.analysis.contrasts.findings import Contrast, Outcome
from cytodist.analysis.contrasts.populations import LeafTotals, PopulationTree, fit_tree, medians_of, totals_of
from cytodist.metadata import repeated_subject_warnings
from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.nearest import nearest
from cytodist.numeric.weighted_events import resampled
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import ContrastJob, JobOutput
from cytodist.pipeline.resolving import describe, resolve_cohort
from cytodist.pipeline.schedule import Phases, Schedule, Stage
from cytodist.pipeline.stages.preparing import Preparing, Survey
from cytodist.prepare.step import PreparationReport
from cytodist.results.contrast import CellPopulation, ContrastResult
from cytodist.sample import distinct_by_hash
from cytodist.specs.jobs import ContrastSpec

POOLED_EVENTS = 120_000
BYTES_PER_SAMPLE_AND_CHANNEL = 12_000
"""What the tests need for the totals and the features of some 250 populations."""


def resolve(spec: ContrastSpec, catalog: Catalog) -> ContrastJob:
    samples = describe(list(dict.fromkeys(spec.samples)), catalog)
    design = ContrastDesign(spec, [sample.info for sample in samples])
    cohort = resolve_cohort(spec.prepare, samples, catalog)
    needed = BYTES_PER_SAMPLE_AND_CHANNEL * len(samples) * len(cohort.preparation.channels)
    catalog.limits.check("max_memory_bytes", needed, "The tests would need about {} bytes")
    return ContrastJob(
        spec=spec if design.is_trend else spec.model_copy(update={"baseline": design.baseline}), cohort=cohort
    )


class Counted(Struct):
    totals: LeafTotals
    report: PreparationReport
    leaves: Array
    """Each event's leaf, which saves finding it again for the medians. There are fewer than 256 leaves."""


class ContrastRun:
    """The stages of a contrast: draw events, find the populations, count each sample, test, and take the medians."""

    def __init__(self, job: ContrastJob, inputs: TaskInputs) -> None:
        self.spec, self.samples, self.outputs = job.spec, job.cohort.samples, inputs.outputs
        self.preparing = preparing = Preparing(job.cohort, inputs)
        pooled = min(POOLED_EVENTS, sum(sample.events for sample in self.samples))
        seconds = estimates.population_seconds(pooled, preparing.channels)
        self.drawing = Survey(preparing, "draw", Floats, self._draw)
        self.fitting = Stage("populations", PopulationTree, 1, self._fit, seconds)
        self.counting = Survey(preparing, "count", Counted, self._count, cost=3)
        self.testing = Stage("tests", Outcome, 1, self._test, seconds)
        self.measuring = Survey(preparing, "medians", Floats, self._medians, cost=3)

    def schedule(self) -> Schedule:
        stages = [self.drawing.stage, self.fitting, self.counting.stage, self.testing, self.measuring.stage]
        phases: Phases = [*self.preparing.phases(), *([stage] for stage in stages)]
        return Schedule(phases, self._assemble)

    @cached_property
    def _tree(self) -> PopulationTree:
        return self.outputs.get(self.fitting)

    @cached_property
    def _outcome(self) -> Outcome:
        return self.outputs.get(self.testing)

    @cached_property
    def _design(self) -> ContrastDesign:
        return ContrastDesign(self.spec, self.samples)

    @cached_property
    def _resolved(self) -> ContrastSpec:
        return self.spec.model_copy(update={"prepare": self.preparing.resolved})

    def _draw(self, index: int) -> Floats:
        events = self.preparing.prepared(index).events
        return resampled(events, [min(POOLED_EVENTS // len(self.samples) + 1, round(events.effective_events))])[0]

    def _fit(self, _: int) -> PopulationTree:
        drawn = self.drawing.findings()
        return fit_tree(np.concatenate([drawn[index] for index in distinct_by_hash(self.samples)]))

    def _count(self, index: int) -> Counted:
        events, report, _ = self.preparing.prepared(index)
        leaves = nearest(events.points, self._tree.centres)
        return Counted(totals_of(events, leaves, len(self._tree.centres)), report, leaves.astype(np.uint8))

    def _test(self, _: int) -> Outcome:
        totals = [own.totals for own in self.counting.each_finding()]
        contrast = Contrast(self._resolved, self.preparing.preparation, self._design, self._tree, totals)
        return contrast.outcome(self.drawing.findings())

    @cached_property
    def _with_medians(self) -> Ints:
        found = (finding["population"] or 0 for finding in self._outcome.findings)
        return np.unique([0, *np.flatnonzero(self._tree.is_main), *found])

    def _medians(self, index: int) -> Floats:
        events, leaves = self.preparing.prepared(index).events, self.counting.finding(index).leaves
        return medians_of(events, leaves, self._tree, self._with_medians)

    def _populations(self) -> list[CellPopulation]:
        tree, outcome, centres = self._tree, self._outcome, self._tree.moments()[1]
        medians = dict(zip(self._with_medians.tolist(), np.stack(self.measuring.findings(), axis=1), strict=True))
        return [
            CellPopulation(
                id=k,
                name=name,
                parent=int(tree.parents[k]) if k else None,
                is_main=bool(tree.is_main[k]),
                centre=centres[k].tolist(),
                shares=outcome.shares[k].clip(0, 1).tolist(),
                medians=medians[k].tolist() if k in medians else None,
            )
            for k, name in enumerate(outcome.names)
        ]

    def _assemble(self) -> JobOutput:
        spec, design, outcome = self.spec, self._design, self._outcome
        hardest = max((own["detectable"] for own in outcome.comparisons), key=lambda own: own["marker"] or 0)
        result = ContrastResult(
            kind="contrast",
            spec=self._resolved.as_json(),
            **self.preparing.common_fields([own.report for own in self.counting.each_finding()]),
            markers=self.preparing.preparation.markers,
            summary=sentences.summary(len(outcome.findings), design.phrase, spec.fdr, hardest),
            findings=outcome.findings,
            populations=self._populations(),
            comparisons=outcome.comparisons,
            groups=design.groups,
            baseline=design.baseline,
            is_trend=design.is_trend,
            units=len(design.predictors),
            tests=outcome.tests,
        )
        result.warnings += design.warnings
        if not spec.subject:
            result.warnings += repeated_subject_warnings(self.samples, (spec.group, spec.batch))
        return JobOutput(result)
