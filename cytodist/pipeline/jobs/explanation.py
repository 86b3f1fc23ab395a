"""Explain why two samples differ, and test whether the difference is more than counting noise."""

import numpy as np
from msgspec import Struct

from cytodist import summaries
from cytodist.analysis.explanation import largest_moves, marker_shares
from cytodist.analysis.noise import distance_between, split_distance
from cytodist.errors import InputError, MeasureError
from cytodist.metrics import emd
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.pipeline.estimates import SummaryCosts
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import ExplanationJob, JobOutput
from cytodist.pipeline.resolving import comparison_cohort, describe, frozen_cohort, summary_and_metric
from cytodist.pipeline.schedule import Phases, Schedule, Stage, batches, side_by_side
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.explanation import ExplanationResult
from cytodist.specs.base import Form
from cytodist.specs.jobs import ExplanationSpec
from cytodist.specs.metrics import Emd
from cytodist.specs.summaries import SumOfSquares, Supervised
from cytodist.summaries.pool import pool_of_one
from cytodist.summaries.types import Model, expect
from cytodist.text.messages import quoted
from cytodist.text.names import short_names

P_VALUE_MEANS = (
    "Counting noise only: cells were permuted between the two samples, so technical replicates get the smallest "
    "value too. Claims about groups need PERMANOVA over samples."
)


def _resolve_within(spec: ExplanationSpec, job: str, catalog: Catalog) -> ExplanationJob:
    """Resolve the explanation of one pair of a distances job. That job's depth and seed are the defaults."""
    result, samples = catalog.distances(job), describe(spec.samples, catalog)
    compared = {*result.samples, *(result.against or ())}
    if others := [sample.info.name for sample in samples if sample.info.id not in compared]:
        raise InputError(f"The distances job did not compare {quoted(others)}. Explain two of its samples.")
    request = result.request
    defaults = {"depth": request.depth, "seed": request.seed}
    inherited = {name: value for name, value in defaults.items() if name not in spec.model_fields_set}
    source = result.provenance
    cohort = frozen_cohort(catalog.recipe_of(job), samples, source["reference"], source["revision"], catalog)
    return ExplanationJob(spec=spec.model_copy(update=inherited), cohort=cohort)


def resolve(spec: ExplanationSpec, catalog: Catalog) -> ExplanationJob:
    if spec.job:
        job = _resolve_within(spec, spec.job, catalog)
    else:
        job = ExplanationJob(spec=spec, cohort=comparison_cohort(spec, spec.samples, catalog))
    summary, metric = summary_and_metric(spec, job.cohort)
    if not isinstance(metric, Emd) or summary.form is Form.MARGINALS:
        raise MeasureError("An explanation reads a transport plan, so it needs emd on a binning, events or a density.")
    return job


class MergedFit(Struct):
    """The model that the permutation test fits on the merged cells of both samples."""

    model: Model
    observed: float
    """The distance between the two samples under this model."""


class _PermutationTest:
    """The test that merges two samples' cells, splits them again at random, and compares the two parts.

    Bins that were fitted on the two samples adapt to their chance differences, and so would favour the observed split
    over a random one. The test therefore has its own bins, fitted on the merged cells with no regard to which sample
    each cell came from.
    """

    def __init__(self, summarising: Summarising, metric: Emd, spec: ExplanationSpec) -> None:
        self.preparing, self.metric, self.spec = summarising.preparing, metric, spec
        summary, costs = summarising.spec, summarising.costs
        self.summary = SumOfSquares(center=summary.center) if isinstance(summary, Supervised) else summary
        summarising_both = sum(costs.summary_seconds(sample.events) for sample in summarising.samples)
        comparing = SummaryCosts(self.summary, costs.channels, costs.max_events).pair_seconds(metric)
        seconds = [2 * summarising_both + comparing] * spec.permutations
        self.batches = batches(seconds, summarising.inputs.min_task_seconds)
        self.fitting = Stage("fit-merged", MergedFit, 1, self._fit, 3 * summarising_both)
        self.permuting = Stage("permute", list[float], len(self.batches), self._permute, sum(seconds))

    def phases(self) -> Phases:
        return [[self.fitting], [self.permuting]] if self.spec.permutations else []

    def _events(self) -> tuple[WeightedEvents, WeightedEvents, WeightedEvents]:
        """Return the events of the first sample, of the second, and of both."""
        first, second = (self.preparing.prepared(index).events for index in (0, 1))
        return first, second, WeightedEvents(*(np.concatenate(parts) for parts in zip(first, second, strict=True)))

    def _fit(self, _: int) -> MergedFit:
        first, second, both = self._events()
        model = summaries.fit(self.summary, pool_of_one(both, self.summary, 0)) if self.summary.is_fitted else None
        return MergedFit(model, distance_between(self.summary, self.metric, model, first, second))

    def _permute(self, task: int) -> list[float]:
        """Return the distance between the two parts of each permutation, or NaN if the weights are not counts."""
        (first, _, both), model = self._events(), self.preparing.inputs.outputs.get(self.fitting).model
        count, seeds = int(first.weights.sum()), ([self.spec.seed, number] for number in self.batches[task])
        return [split_distance(self.summary, self.metric, model, both, count, seed) for seed in seeds]

    def p_value(self) -> float:
        outputs = self.preparing.inputs.outputs
        permuted = np.array([distance for batch in outputs.all(self.permuting) for distance in batch])
        if not len(permuted) or np.isnan(permuted).any():
            return np.nan
        as_far = np.count_nonzero(permuted >= outputs.get(self.fitting).observed * (1 - 1e-9))
        return float(1 + as_far) / (1 + len(permuted))


class ExplanationRun:
    """The stages of an explanation, which summarise the two samples and run the permutation test side by side."""

    def __init__(self, job: ExplanationJob, inputs: TaskInputs) -> None:
        self.spec, self.preparation = job.spec, job.cohort.preparation
        summary, metric = summary_and_metric(job.spec, job.cohort)
        self.metric = expect(metric, Emd)
        self.preparing = Preparing(job.cohort, inputs, depth=job.spec.depth, seed=job.spec.seed)
        self.summarising = Summarising(self.preparing, summary, metric, floor_seed=job.spec.seed)
        self.test = _PermutationTest(self.summarising, self.metric, job.spec)

    def schedule(self) -> Schedule:
        phases = [*self.preparing.phases(), *side_by_side([self.summarising.phases(), self.test.phases()])]
        return Schedule(phases, self._assemble, self.summarising.costs.pair_seconds(self.metric))

    def _assemble(self) -> JobOutput:
        samples, model, p = self.summarising.summarised([0, 1]), self.summarising.model, float(self.metric.ground_p)
        first, second = (emd.movable(self.summarising.spec, model, sample.summary) for sample in samples)
        moves = emd.moves(self.metric, model, first, second)
        names, markers = self.preparation.channels, self.preparation.markers
        noise_floor = np.mean([sample.noise_floor for sample in samples])
        with np.errstate(divide="ignore", invalid="ignore"):
            distance_over_noise = float(moves.distance / noise_floor)
        result = ExplanationResult(
            kind="explanation",
            spec=self.summarising.resolved_spec(self.spec),
            **self.summarising.common_fields(),
            distance=moves.distance,
            distance_over_noise=distance_over_noise,
            noise_floor=float(noise_floor),
            noise_floors=self.summarising.noise_floors(),
            p_value=self.test.p_value(),
            p_value_means=P_VALUE_MEANS,
            markers=marker_shares(moves, p, names, markers),
            moves=largest_moves(moves, p, short_names(names, markers), self.spec.moves),
        )
        return JobOutput(result)
