"""Add members to a reference. Its recipe and bins stay as they are."""

from cytodist.analysis.library import Library
from cytodist.metadata import values_of
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import AdditionJob, JobOutput
from cytodist.pipeline.resolving import check_library_size, reference_cohort
from cytodist.pipeline.schedule import Phases, Schedule
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.respacing import Respacing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.references import AdditionResult
from cytodist.specs.jobs import AdditionSpec


def resolve(spec: AdditionSpec, catalog: Catalog) -> AdditionJob:
    library = catalog.outline(spec.reference)
    cohort = reference_cohort(library, list(dict.fromkeys(spec.samples)), spec.prepare, catalog)
    check_library_size(library.frozen.summary, cohort, library.size + len(cohort.samples), catalog)
    if library.subject:
        values_of(cohort.samples, library.subject)
    return AdditionJob(spec=spec, cohort=cohort, library_size=library.size)


def schedule(job: AdditionJob, inputs: TaskInputs) -> Schedule:
    frozen, samples = job.cohort.frozen, job.cohort.samples
    assert frozen
    preparing = Preparing(job.cohort, inputs)
    summarising = Summarising.for_library(preparing, frozen.summary, frozen.metric)

    def with_samples(library: Library) -> Library:
        known = {member.id for member in library.members}
        new = [index for index, sample in enumerate(samples) if sample.id not in known]
        members = library.members + [samples[index] for index in new]
        return library.with_members(members, library.summarised + summarising.summarised(new))

    search_seconds = summarising.costs.search_seconds(frozen.metric, job.library_size + len(samples))
    respacing = Respacing(inputs, with_samples, len(samples), search_seconds)

    def assemble() -> JobOutput:
        fields, revised = summarising.common_fields(), respacing.next_revision()
        fields["warnings"] += summarising.outside_warnings()
        fields["provenance"]["revision"] = (revised or inputs.library()).revision
        result = AdditionResult(
            kind="addition",
            spec=job.spec.as_json(),
            **fields,
            markers=job.cohort.preparation.markers,
            noise_floor=summarising.noise_floors(),
            reference=job.spec.reference,
        )
        return JobOutput(result, library=revised)

    phases: Phases = [*preparing.phases(), *summarising.phases(), *respacing.phases()]
    return Schedule(phases, assemble, estimates.library_saving_seconds(job.library_size))
