"""Add members to a reference. Its recipe and bins stay as they are."""

from cytodist.analysis.library import Library
from cytodist.analysis.spacing import extended
from cytodist.errors import NotFoundError
from cytodist.metadata import values_of
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import AdditionJob, JobOutput
from cytodist.pipeline.resolving import check_library_size, reference_cohort
from cytodist.pipeline.schedule import Schedule
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.references import AdditionResult
from cytodist.specs.jobs import AdditionSpec


def resolve(spec: AdditionSpec, catalog: Catalog) -> AdditionJob:
    library = catalog.outline(spec.reference)
    cohort = reference_cohort(library.frozen, list(dict.fromkeys(spec.samples)), catalog)
    check_library_size(library.frozen.summary, cohort, len(library.samples) + len(cohort.samples), catalog)
    if library.subject:
        values_of(cohort.samples, library.subject)
    return AdditionJob(spec=spec, cohort=cohort, library_size=len(library.samples))


def schedule(job: AdditionJob, inputs: TaskInputs) -> Schedule:
    frozen, samples = job.cohort.frozen, job.cohort.samples
    assert frozen
    preparing = Preparing(job.cohort, inputs)
    summarising = Summarising.for_library(preparing, frozen.summary, frozen.metric)

    def add(library: Library | None) -> Library:
        if library is None:
            raise NotFoundError("The reference was deleted before the samples could be added.")
        return extended(library, samples, summarising.summarised(range(len(samples))))

    def assemble() -> JobOutput:
        fields = summarising.common_fields()
        fields["warnings"] += summarising.outside_warnings()
        result = AdditionResult(
            kind="addition",
            spec=job.spec.as_json(),
            **fields,
            markers=job.cohort.preparation.markers,
            noise_floor=summarising.noise_floors(),
            reference=inputs.save_library(add),
        )
        return JobOutput(result)

    seconds = len(samples) * summarising.costs.addition_seconds(frozen.metric, job.library_size + len(samples))
    seconds += estimates.library_saving_seconds(job.library_size)
    return Schedule([*preparing.phases(), *summarising.phases()], assemble, seconds)
