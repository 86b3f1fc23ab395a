"""Rank candidate measures on a lab's own samples. A candidate that does not suit the data does not fail the job."""

from dataclasses import replace

import numpy as np

from cytodist.analysis import groups
from cytodist.analysis.design import design_of
from cytodist.analysis.evaluation import DIVERSITY_SCORES, SIMILARITY_SCORES, Trial, ranking, thesis_grid
from cytodist.errors import LimitError, MeasureError
from cytodist.limits import MAX_EVALUATED_SAMPLES
from cytodist.metadata import outcomes_of, values_of
from cytodist.numeric.correlation import correlation
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.jobs.distances import check_enough_samples
from cytodist.pipeline.resolved import EvaluationJob, JobOutput
from cytodist.pipeline.resolving import check_emd_size, check_pairwise, check_summary, describe, resolve_cohort
from cytodist.pipeline.schedule import Phases, Schedule, Stage, side_by_side
from cytodist.pipeline.stages.comparing import Comparing
from cytodist.pipeline.stages.holding_out import HoldingOut
from cytodist.pipeline.stages.measuring import Measuring
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.results.evaluation import EvaluationResult
from cytodist.specs.jobs import Candidate, EvaluationSpec
from cytodist.specs.pairing import check_pairing, chosen_metric
from cytodist.specs.summaries import Supervised
from cytodist.text.json import digest
from cytodist.text.messages import warn_about


def _with_defaults(candidate: Candidate, has_thresholds: bool) -> Candidate:
    """Fill in a candidate's metric and name. Without thresholds, "raw" data is just "prepared" data."""
    if candidate.measure:
        check_pairing(candidate.summary, candidate.measure)
    metric_or_measure = candidate.measure or chosen_metric(candidate.summary, candidate.metric)
    parts = [candidate.summary.label, metric_or_measure.label]
    if has_thresholds:
        parts.append("raw" if candidate.data == "raw" else "boolean")
    chosen = {
        "name": candidate.name or " / ".join(parts),
        "metric": None if candidate.measure else metric_or_measure,
        "data": candidate.data if has_thresholds else "prepared",
    }
    return candidate.model_copy(update=chosen)


def resolve(spec: EvaluationSpec, catalog: Catalog) -> EvaluationJob:
    if not 3 <= len(spec.samples) <= MAX_EVALUATED_SAMPLES:
        raise LimitError(f"An evaluation takes from 3 to {MAX_EVALUATED_SAMPLES:,} samples, not {len(spec.samples):,}.")
    samples, has_thresholds = describe(spec.samples, catalog), spec.prepare.thresholds is not None
    cohort, raw_cohort = resolve_cohort(spec.prepare, samples, catalog), None
    grid = thesis_grid(has_thresholds or cohort.preparation.is_boolean, spec.outcome)
    if has_thresholds:
        grid = [raw.model_copy(update={"data": "raw"}) for raw in thesis_grid(False, spec.outcome)] + grid
    candidates = [_with_defaults(candidate, has_thresholds) for candidate in spec.candidates or grid]
    if any(candidate.data == "raw" for candidate in candidates):
        raw_cohort = resolve_cohort(spec.prepare.model_copy(update={"thresholds": None}), samples, catalog)
    for candidate in candidates:
        own_cohort = raw_cohort if raw_cohort and candidate.data == "raw" else cohort
        check_pairwise(candidate.summary, None, "an evaluation")
        check_summary(candidate.summary, own_cohort)
        if candidate.metric:
            check_enough_samples(candidate.metric, len(samples))
            check_emd_size(candidate.summary, candidate.metric, own_cohort)
    if spec.outcome:
        outcomes_of(cohort.samples, spec.outcome)
    if spec.batch:
        groups.testable_groups(cohort.samples, spec.batch)
    return EvaluationJob(spec=spec.model_copy(update={"candidates": candidates}), cohort=cohort, raw_cohort=raw_cohort)


class EvaluationRun:
    """The stages of an evaluation: summarise the samples, run each candidate on them, and score each candidate."""

    def __init__(self, job: EvaluationJob, inputs: TaskInputs) -> None:
        self.spec, self.samples, self.inputs = job.spec, job.cohort.samples, inputs
        self.candidates = job.spec.candidates or []
        self.outcomes = values_of(self.samples, self.spec.outcome) if self.spec.outcome else []
        self.preparing = Preparing(job.cohort, inputs)
        self.raw_preparing = Preparing(job.raw_cohort, inputs, label="raw") if job.raw_cohort else None
        self.summarisings: dict[str, Summarising] = {}
        """One `Summarising` for each combination of data and summary, shared by all the candidates that use it."""
        self.holdouts: dict[Summarising, HoldingOut] = {}
        self.work = [self._work_of(candidate, str(number)) for number, candidate in enumerate(self.candidates)]
        seconds = estimates.SCORING_SECONDS * len(self.work)
        self.scoring = Stage("score", Trial, len(self.work), self._score, seconds)

    def _work_of(self, candidate: Candidate, name: str) -> Comparing | Measuring:
        summary, count = candidate.summary, len(self.samples)
        shared = digest(candidate.data, summary)[:12]
        if shared not in self.summarisings:
            preparing = self.raw_preparing if self.raw_preparing and candidate.data == "raw" else self.preparing
            self.summarisings[shared] = Summarising(preparing, summary, label=shared)
        summarising = self.summarisings[shared]
        if candidate.measure:
            return Measuring(summarising, [candidate.measure], count, name)
        comparing = Comparing(summarising, chosen_metric(summary, candidate.metric), range(count), label=name)
        if self.spec.holdout and isinstance(summary, Supervised) and self.spec.outcome in summary.outcomes:
            self.holdouts.setdefault(summarising, HoldingOut(summarising, shared)).comparings.append(comparing)
        return comparing

    def schedule(self) -> Schedule:
        surveys = side_by_side(preparing.phases() for preparing in (self.preparing, self.raw_preparing) if preparing)
        trials: Phases = [
            *side_by_side(summarising.phases() for summarising in self.summarisings.values()),
            [*(work.stage for work in self.work), *(holdout.stage for holdout in self.holdouts.values())],
            [self.scoring],
        ]
        trials = [[replace(stage, may_be_unsuited=True) for stage in phase] for phase in trials]
        seconds = sum(estimates.preparing_seconds(sample.events, self.preparing.channels) for sample in self.samples)
        return Schedule([*surveys, *trials], self._assemble, seconds)

    def _score_distances(self, comparing: Comparing) -> Trial:
        matrix, spec = comparing.matrix().values, self.spec
        trial = Trial(matrix[np.triu_indices(len(matrix), 1)])
        if spec.batch:
            batches = design_of(groups.testable_groups(self.samples, spec.batch))
            trial.assay_variation = groups.assay_variation(matrix, batches, spec.permutations, spec.seed)
            score = trial.assay_variation["score"]
            trial.scores["assay_variation_score"] = np.nan if score is None else score
        try:
            if holdout := self.holdouts.get(comparing.summarising):
                matrix = holdout.matrix(comparing)
        except MeasureError as error:
            trial.error = f"With one sample held out: {error}"
            return trial
        if self.outcomes:
            agreement = groups.neighbor_agreement(matrix, self.outcomes)
            trial.scores |= {"neighbor_correlation": agreement.correlation, "neighbor_accuracy": agreement.accuracy}
        return trial

    def _score_diversity(self, measuring: Measuring) -> Trial:
        [values] = measuring.values()
        if not self.outcomes:
            return Trial(values)
        return Trial(values, {"outcome_correlation": correlation(values, groups.outcome_numbers(self.outcomes))})

    def _score(self, task: int) -> Trial:
        work = self.work[task]
        trial = self._score_distances(work) if isinstance(work, Comparing) else self._score_diversity(work)
        if not trial.error and trial.values is not None and not np.isfinite(trial.values).all():
            trial.error = "Some of its values are infinite or undefined."
        return trial

    def _trial(self, task: int) -> Trial:
        try:
            return self.inputs.outputs.get(self.scoring, task)
        except MeasureError as error:
            return Trial(None, error=str(error))

    def _assemble(self) -> JobOutput:
        tried = [(candidate, self._trial(task)) for task, candidate in enumerate(self.candidates)]
        prepare = self.preparing.resolved
        if self.raw_preparing:  # Thresholds given as numbers need no transform, but the raw candidates need one.
            prepare = prepare.model_copy(update={"transform": self.raw_preparing.resolved.transform})
        reports = [self.preparing.prepared(index).report for index in range(len(self.samples))]
        result = EvaluationResult(
            kind="evaluation",
            spec=self.spec.model_copy(update={"prepare": prepare}).as_json(),
            **self.preparing.common_fields(reports),
            markers=self.preparing.preparation.markers,
            similarity=ranking(
                [(candidate, trial) for candidate, trial in tried if candidate.metric], SIMILARITY_SCORES
            ),
            diversity=ranking(
                [(candidate, trial) for candidate, trial in tried if candidate.measure], DIVERSITY_SCORES
            ),
        )
        failed = (
            row["name"] for row in result.similarity["candidates"] + result.diversity["candidates"] if row["error"]
        )
        message = "These candidates have null scores, and each one's error says why"
        result.warnings += warn_about(failed, "undefined_values", message)
        return JobOutput(result)
