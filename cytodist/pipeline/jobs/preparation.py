"""Prepare samples, and stop there."""

from collections.abc import Iterator

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import JobOutput, PreparationJob
from cytodist.pipeline.resolving import describe, reference_cohort, resolve_cohort
from cytodist.pipeline.schedule import Schedule
from cytodist.pipeline.stages.preparing import Preparing, Survey
from cytodist.prepare.blocks import BLOCK_VALUES
from cytodist.prepare.step import PreparationReport
from cytodist.results import PreparationResult
from cytodist.specs.jobs import PreparationSpec


def resolve(spec: PreparationSpec, catalog: Catalog) -> PreparationJob:
    ids = list(dict.fromkeys(spec.samples))
    if spec.reference:
        cohort = reference_cohort(catalog.outline(spec.reference, spec.revision), ids, spec.renaming, catalog)
        spec = spec.model_copy(update={"revision": cohort.revision})
    else:
        cohort = resolve_cohort(spec.prepare, describe(ids, catalog), catalog)
    is_weighted = any(sample.header.weighted for sample in catalog.describe(ids))
    return PreparationJob(spec=spec, cohort=cohort, is_weighted=is_weighted)


def schedule(job: PreparationJob, inputs: TaskInputs) -> Schedule:
    """The tasks only count the events. They are prepared again as they are written, which saves storing them twice."""
    preparing, samples = Preparing(job.cohort, inputs), job.cohort.samples

    def count(index: int) -> tuple[PreparationReport, int]:
        prepared = preparing.prepared(index)
        return prepared.report, len(prepared.rows)

    def tables() -> Iterator[Floats]:
        for events, _, rows in map(preparing.prepared, range(len(samples))):
            columns = [rows, events.points, *([events.weights] if job.is_weighted else [])]
            for start in range(0, len(rows), step := BLOCK_VALUES // preparing.channels):
                yield np.column_stack([own[start : start + step] for own in columns])

    def assemble() -> JobOutput:
        reports, rows = zip(*counting.findings(), strict=True)
        spec = job.spec if job.spec.reference else job.spec.model_copy(update={"prepare": preparing.resolved})
        result = PreparationResult(
            kind="preparation",
            spec=spec.as_json(),
            **preparing.common_fields(reports),
            markers=job.cohort.preparation.markers,
            rows=list(rows),
            weighted=job.is_weighted,
        )
        return JobOutput(result, tables=tables)

    counting = Survey(preparing, "count-rows", tuple[PreparationReport, int], count)
    seconds = sum(estimates.saving_seconds(sample.events, preparing.channels) for sample in samples)
    return Schedule([*preparing.phases(), [counting.stage]], assemble, seconds)
