"""Compute a matrix of distances between samples."""

from collections.abc import Sequence

import numpy as np

from cytodist.errors import MeasureError
from cytodist.limits import MAX_BINS
from cytodist.metrics.pairs import SparseParts
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.jobs.specimens import check_complete, joined, specimens_of
from cytodist.pipeline.resolved import DistancesJob, FittedRecipe, JobOutput
from cytodist.pipeline.resolving import check_pairwise, comparison_cohort, summary_and_metric
from cytodist.pipeline.schedule import Phases, Schedule
from cytodist.pipeline.stages.comparing import Comparing
from cytodist.pipeline.stages.measuring import Measuring
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.distances import DistancesResult, RobustParts
from cytodist.specs.jobs import DistancesSpec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.pairing import default_measures, is_pairwise
from cytodist.summaries.summarised_sample import SummarisedSample
from cytodist.text.messages import Notice, warn_about

MIN_ROBUST_SAMPLES = 10
"""Robust correlation needs this many samples. With fewer, it too easily mistakes a real difference for corrupt data."""
MAX_UNIQUE_SHARE = 0.08
"""Robust correlation warns if it sets aside more than this share of a sample in parts that the other samples lack."""


def check_enough_samples(metric: MetricSpec, count: int) -> None:
    """Refuse robust correlation on too few samples."""
    if metric.NEEDS_COHORT and count < MIN_ROBUST_SAMPLES:
        raise MeasureError(
            f"The metric {metric.type} needs at least {MIN_ROBUST_SAMPLES} samples to tell a corruption from a real "
            f"difference, and there are {count}. Use correlation."
        )


def resolve(spec: DistancesSpec, catalog: Catalog) -> DistancesJob:
    """Check the request against the samples' headers, and decide whether to measure noise floors if it does not say."""
    cohort = comparison_cohort(spec, spec.samples + (spec.against or []), catalog)
    summary, metric = summary_and_metric(spec, cohort)
    cells = len(spec.samples) * len(spec.against or spec.samples)
    catalog.limits.check("max_memory_bytes", 16 * cells, "The matrix would need about {} bytes")
    if spec.noise_floor or spec.against:
        check_pairwise(summary, metric, "a noise floor" if spec.noise_floor else "a rectangle (against)")
    if spec.noise_floor is None:
        spec = spec.model_copy(update={"noise_floor": summary.is_binned and is_pairwise(summary, metric)})
    specimens = specimens_of(summary, cohort.samples)
    check_enough_samples(metric, len(specimens or set(spec.samples)))
    if not metric.NEEDS_COHORT:
        check_complete(specimens, cohort.preparation)
    return DistancesJob(spec=spec, cohort=cohort)


class DistancesRun:
    """The stages of a distances job, and the assembly of its result.

    The cohort holds the request's `samples`, which are the rows, followed by those of `against`, which are the columns.
    """

    def __init__(self, job: DistancesJob, inputs: TaskInputs) -> None:
        self.spec, self.cohort = spec, cohort = job.spec, job.cohort
        summary, self.metric = summary_and_metric(spec, cohort)
        self.preparing = Preparing(cohort, inputs, depth=spec.depth, seed=spec.seed)
        floor_seed = spec.seed if spec.noise_floor else None
        self.summarising = Summarising(self.preparing, summary, self.metric, floor_seed=floor_seed)
        self.specimens = specimens_of(summary, cohort.samples)
        self.rows = range(len(self.specimens or spec.samples))
        self.columns = range(len(self.rows), len(cohort.samples)) if spec.against else None
        fetch = self._joined_tubes if self.specimens else None
        self.comparing = Comparing(self.summarising, self.metric, self.rows, self.columns, fetch)
        is_on_few_bins = summary.is_binned and self.summarising.costs.size <= MAX_BINS
        self.measuring = Measuring(
            self.summarising, default_measures(summary) if is_on_few_bins else [], len(self.rows)
        )

    def schedule(self) -> Schedule:
        phases: Phases = [
            *self.preparing.phases(),
            *self.summarising.phases(),
            [self.comparing.stage, self.measuring.stage],
        ]
        return Schedule(phases, self._assemble, estimates.matrix_assembly_seconds(self.comparing.pair_count))

    def _joined_tubes(self, rows: Sequence[int]) -> list[SummarisedSample]:
        """Return the summaries of rows that are specimens, each joined from the summaries of its tubes."""
        tubes = list(self.specimens.values())
        return [joined(self.summarising.summarised(tubes[row])) for row in rows]

    def _assemble(self) -> JobOutput:
        samples, matrix = self.cohort.samples, self.comparing.matrix()
        listed_samples = [tubes[0] for tubes in self.specimens.values()] or self.rows
        result = DistancesResult(
            kind="distances",
            spec=self.summarising.resolved_spec(self.spec),
            **self.summarising.common_fields(listed_samples),
            markers=self.cohort.preparation.markers,
            matrix=matrix.values,
            stats=matrix.stats,
            noise_floor=self.summarising.noise_floors(listed_samples),
            standard_error=matrix.standard_errors,
        )
        if self.specimens:
            result.names = list(self.specimens)
            result.tubes = [[samples[index].id for index in tubes] for tubes in self.specimens.values()]
        if self.columns:
            result.against = [samples[index].id for index in self.columns]
            result.against_names = [samples[index].name for index in self.columns]
            result.against_noise_floor = self.summarising.noise_floors(self.columns)
        if matrix.by_channel is not None:
            result.by_channel = dict(zip(result.channels, np.moveaxis(matrix.by_channel, 2, 0).copy(), strict=True))
        result.warnings += self._null_warnings(result)
        if matrix.sparse_parts:
            _add_robust_parts(result, matrix.sparse_parts)
        if self.cohort.frozen:
            result.warnings += self.summarising.outside_warnings()
        if self.measuring.specs:
            result.diversity = self.measuring.diversity()
            result.warnings += self.measuring.count_warnings(result.events)
        return JobOutput(result, FittedRecipe(self.summarising.frozen_recipe(self.metric), self.summarising.model))

    def _null_warnings(self, result: DistancesResult) -> list[Notice]:
        nulls = np.argwhere(~np.isfinite(result.matrix))
        nulls = nulls if self.columns else nulls[nulls[:, 0] < nulls[:, 1]]
        pairs = (f"{result.names[i]} and {(result.against_names or result.names)[j]}" for i, j in nulls[:8])
        message = f"{len(nulls):,} pairs are null because {self.metric.WHY_UNDEFINED}"
        return warn_about(pairs, "undefined_values", message)


def _add_robust_parts(result: DistancesResult, parts: SparseParts) -> None:
    result.robust = RobustParts(
        rank=parts.rank,
        sparse_share=parts.sparse_shares.tolist(),
        unique_share=parts.unique_shares.tolist(),
        sparse=parts.sparse,
    )
    shares = zip(result.names, parts.unique_shares, strict=True)
    result.warnings += warn_about(
        (f"{name} ({share:.0%})" for name, share in shares if share > MAX_UNIQUE_SHARE),
        "mostly_sparse",
        "Each of these samples has a part that the others lack, which was set aside as aberrant. If that part is a "
        "real population, the sample's distances are too small",
    )
