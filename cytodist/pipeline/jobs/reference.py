"""Build a reference, and measure how far each member is from its nearest other member."""

from functools import cached_property

import numpy as np

from cytodist.analysis.library import Library
from cytodist.analysis.spacing import Spacing, SpacingMeter, with_spacings
from cytodist.analysis.verdict import library_warnings
from cytodist.errors import InputError
from cytodist.metadata import as_groups, values_of
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.provenance import provenance_of
from cytodist.pipeline.resolved import JobOutput, ReferenceJob
from cytodist.pipeline.resolving import check_library_size, check_pairwise, comparison_cohort, summary_and_metric
from cytodist.pipeline.schedule import Phases, Schedule, Stage, batches
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.references import ReferenceResult
from cytodist.specs.jobs import RebuildSpec, ReferenceSpec
from cytodist.specs.summaries import Binning


def resolve(spec: ReferenceSpec, catalog: Catalog) -> ReferenceJob:
    cohort = comparison_cohort(spec, list(dict.fromkeys(spec.samples)), catalog)
    check_pairwise(*summary_and_metric(spec, cohort), "a reference")
    if len(cohort.samples) < 2:
        raise InputError("A reference needs at least two samples.")
    if spec.subject and not as_groups(values_of(cohort.samples, spec.subject)).any():
        raise InputError(
            f"All the samples have the same '{spec.subject}'. For a library of one subject, leave out 'subject'."
        )
    check_library_size(spec.summary, cohort, len(cohort.samples), catalog)
    return ReferenceJob(spec=spec, cohort=cohort)


def resolve_rebuild(spec: RebuildSpec, catalog: Catalog) -> ReferenceJob:
    """Resolve a new reference with an old one's members and recipe, and with the default centres."""
    old = catalog.outline(spec.reference)
    summary = old.frozen.summary
    if isinstance(summary, Binning):
        summary = type(summary).model_validate(summary.model_dump(exclude={"center"}))
    request = ReferenceSpec(
        samples=catalog.member_ids(spec.reference),
        name=spec.name or old.name,
        subject=spec.subject if "subject" in spec.model_fields_set else old.subject,
        prepare=old.frozen.prepare,
        summary=summary,
        metric=old.frozen.metric,
    )
    job = resolve(request, catalog)
    # The old recipe names its transform, so resolving did not check whether the values are linear. Keep the old answer.
    job.cohort.preparation.is_linear = old.frozen.is_linear
    return job


class ReferenceRun:
    """The stages that build a reference: summarise the members, and then find each member's nearest other member."""

    def __init__(self, job: ReferenceJob, inputs: TaskInputs) -> None:
        self.spec, self.cohort, self.inputs = job.spec, job.cohort, inputs
        summary, self.metric = summary_and_metric(self.spec, self.cohort)
        self.preparing = Preparing(self.cohort, inputs)
        self.summarising = Summarising.for_library(self.preparing, summary, self.metric)
        count = len(self.cohort.samples)
        seconds = [self.summarising.costs.search_seconds(self.metric, count)] * count
        self.batches = batches(seconds, inputs.min_task_seconds)
        self.spacing = Stage("spacing", list[Spacing], len(self.batches), self._measure_spacings, sum(seconds))

    def schedule(self) -> Schedule:
        phases: Phases = [*self.preparing.phases(), *self.summarising.phases(), [self.spacing]]
        return Schedule(phases, self._assemble, estimates.library_saving_seconds(len(self.cohort.samples)))

    @cached_property
    def _meter(self) -> SpacingMeter:
        """The meter that searches the new library. That library's `nearest` distances are still empty at this point."""
        frozen, members = self.summarising.frozen_recipe(self.metric), self.cohort.samples
        library = Library(
            name=self.spec.name,
            frozen=frozen.model_copy(update={"prepare": self.preparing.frozen(self.spec.prepare)}),
            model=self.summarising.model,
            members=members,
            summarised=self.summarising.summarised(range(len(members))),
            subject=self.spec.subject,
            nearest=np.empty(0),
            nearest_distinct=np.empty(0),
        )
        return SpacingMeter(library)

    def _measure_spacings(self, task: int) -> list[Spacing]:
        return [self._meter.of(index) for index in self.batches[task]]

    def _assemble(self) -> JobOutput:
        library = with_spacings(self._meter.library, np.concatenate(list(self.inputs.outputs.all(self.spacing))))
        fields, id = self.summarising.common_fields(), self.inputs.new_reference_id(library.name)
        fields["provenance"] = provenance_of(library.members, id, library.revision)
        fields["warnings"] += library_warnings(library)
        result = ReferenceResult(
            kind="reference",
            spec=self.summarising.resolved_spec(self.spec),
            **fields,
            markers=self.cohort.preparation.markers,
            noise_floor=self.summarising.noise_floors(),
            nearest=library.nearest.tolist(),
            reference=id,
        )
        return JobOutput(result, library=library)
