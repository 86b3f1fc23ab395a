"""Measure each sample's diversity."""

from cytodist.measures.pairwise import check_point_count
from cytodist.pipeline.estimates import visits_all_pairs
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import DiversityJob, JobOutput
from cytodist.pipeline.resolving import check_summary, describe, has_known_event_counts, resolve_cohort
from cytodist.pipeline.schedule import Schedule
from cytodist.pipeline.stages.measuring import Measuring
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.distances import DiversityResult, SampleStats
from cytodist.specs.base import Form
from cytodist.specs.jobs import DiversitySpec
from cytodist.specs.pairing import chosen_measures


def resolve(spec: DiversitySpec, catalog: Catalog) -> DiversityJob:
    measures = chosen_measures(spec.summary, spec.measures)
    cohort = resolve_cohort(spec.prepare, describe(spec.samples, catalog), catalog)
    check_summary(spec.summary, cohort)
    is_on_all_pairs_of_events = spec.summary.form is Form.EVENTS and any(map(visits_all_pairs, measures))
    if is_on_all_pairs_of_events and has_known_event_counts(cohort.preparation) and not spec.depth:
        max_events = max(sample.events for sample in cohort.samples)
        check_point_count(spec.summary.size(max_events, len(cohort.preparation.channels)))
    return DiversityJob(spec=spec.model_copy(update={"measures": measures}), cohort=cohort)


def schedule(job: DiversityJob, inputs: TaskInputs) -> Schedule:
    spec, cohort = job.spec, job.cohort
    preparing = Preparing(cohort, inputs, depth=spec.depth, seed=spec.seed, is_for_distances=False)
    summarising = Summarising(preparing, spec.summary)
    measuring = Measuring(summarising, spec.measures or [], len(cohort.samples))

    def assemble() -> JobOutput:
        result = DiversityResult(
            kind="diversity",
            spec=summarising.resolved_spec(spec),
            **summarising.common_fields(),
            markers=cohort.preparation.markers,
            diversity=measuring.diversity(),
            stats=SampleStats(summaries_cached=summarising.cached_count),
        )
        result.warnings += measuring.infinity_warnings() + measuring.count_warnings(result.events)
        return JobOutput(result)

    return Schedule([*preparing.phases(), *summarising.phases(), [measuring.stage]], assemble)
