"""Each kind of job as stages of small, repeatable tasks. Threads in one process, or many workers, can run the tasks.

Setting up a job takes two calls. `resolve` checks a request against the samples' headers and fills in its defaults, and
`schedule` lays out the tasks that do the work.
"""

from typing import assert_never

from cytodist.pipeline import resolved
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.jobs import (
    addition,
    analysis,
    contrast,
    distances,
    diversity,
    evaluation,
    explanation,
    neighbors,
    preparation,
    reference,
    removal,
)
from cytodist.pipeline.memory import check_memory
from cytodist.pipeline.resolved import ResolvedJob
from cytodist.pipeline.schedule import Schedule
from cytodist.specs import jobs as specs


def _resolve_kind(spec: specs.AnyJobSpec, catalog: Catalog) -> ResolvedJob:
    match spec:
        case specs.DistancesSpec():
            return distances.resolve(spec, catalog)
        case specs.DiversitySpec():
            return diversity.resolve(spec, catalog)
        case specs.ReferenceSpec():
            return reference.resolve(spec, catalog)
        case specs.RebuildSpec():
            return reference.resolve_rebuild(spec, catalog)
        case specs.AdditionSpec():
            return addition.resolve(spec, catalog)
        case specs.RemovalSpec():
            return removal.resolve(spec, catalog)
        case specs.NeighborsSpec():
            return neighbors.resolve(spec, catalog)
        case specs.ExplanationSpec():
            return explanation.resolve(spec, catalog)
        case specs.EvaluationSpec():
            return evaluation.resolve(spec, catalog)
        case specs.AnalysisSpec():
            return analysis.resolve(spec, catalog)
        case specs.PreparationSpec():
            return preparation.resolve(spec, catalog)
        case specs.ContrastSpec():
            return contrast.resolve(spec, catalog)
        case _:
            assert_never(spec)


def resolve(spec: specs.AnyJobSpec, catalog: Catalog) -> ResolvedJob:
    """Check a request, and return it as a job that holds everything its tasks need to know. This reads no events."""
    job = _resolve_kind(spec, catalog)
    check_memory(job, catalog.limits)
    return job


def schedule(job: ResolvedJob, inputs: TaskInputs) -> Schedule:
    """Lay out a job's tasks. The same job always gives the same tasks, so every worker can work them out for itself."""
    match job:
        case resolved.DistancesJob():
            return distances.DistancesRun(job, inputs).schedule()
        case resolved.DiversityJob():
            return diversity.schedule(job, inputs)
        case resolved.ReferenceJob():
            return reference.ReferenceRun(job, inputs).schedule()
        case resolved.AdditionJob():
            return addition.schedule(job, inputs)
        case resolved.RemovalJob():
            return removal.schedule(job, inputs)
        case resolved.NeighborsJob():
            return neighbors.NeighborsRun(job, inputs).schedule()
        case resolved.ExplanationJob():
            return explanation.ExplanationRun(job, inputs).schedule()
        case resolved.EvaluationJob():
            return evaluation.EvaluationRun(job, inputs).schedule()
        case resolved.AnalysisJob():
            return analysis.AnalysisRun(job, inputs).schedule()
        case resolved.PreparationJob():
            return preparation.schedule(job, inputs)
        case resolved.ContrastJob():
            return contrast.ContrastRun(job, inputs).schedule()
        case _:
            assert_never(job)
