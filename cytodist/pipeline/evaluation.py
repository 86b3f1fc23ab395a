"""Rank candidate measures on a lab's own samples. Candidates with the same summary share it."""

from collections.abc import Callable
from typing import cast

import numpy as np

from cytodist.analysis import groups
from cytodist.analysis.design import design_of
from cytodist.analysis.evaluation import Row, tables, thesis_grid
from cytodist.bundle import Bundle
from cytodist.errors import LimitError, MeasureError
from cytodist.limits import MAX_EVALUATED_SAMPLES
from cytodist.metadata import outcomes_of, values_of
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.analysis import grouping
from cytodist.pipeline.briefing import (
    MAIN,
    check_comparison,
    check_pairwise,
    check_summary,
    describe,
    recipe_for,
    written,
)
from cytodist.pipeline.comparing import Comparing
from cytodist.pipeline.distances import SMALLEST_COHORT
from cytodist.pipeline.measuring import Measuring
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.schedule import side_by_side
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.base import digest
from cytodist.specs.jobs import Candidate, EvaluationSpec
from cytodist.specs.labels import label
from cytodist.specs.pairing import check_pairing, chosen_metric
from cytodist.specs.summaries import Supervised
from cytodist.text.messages import notice_if

RAW = "raw"


def _settled(candidate: Candidate, has_thresholds: bool) -> Candidate:
    if candidate.measure:
        check_pairing(candidate.summary, candidate.measure)
    metric = None if candidate.measure else chosen_metric(candidate.summary, candidate.metric)
    second = candidate.measure or metric
    assert second
    data = candidate.data if has_thresholds else MAIN
    kind = [RAW if data == RAW else "boolean"] if has_thresholds else []
    name = candidate.name or " / ".join([label(candidate.summary), label(second), *kind])
    return candidate.model_copy(update={"name": name, "metric": metric, "data": data})


def brief(spec: EvaluationSpec, catalog: Catalog) -> Brief:
    if not 3 <= len(spec.samples) <= MAX_EVALUATED_SAMPLES:
        raise LimitError(f"An evaluation takes from 3 to {MAX_EVALUATED_SAMPLES:,} samples, not {len(spec.samples):,}.")
    samples, has_thresholds = describe(spec.samples, catalog), spec.prepare.thresholds is not None
    recipes = {MAIN: recipe_for(spec.prepare, samples, catalog)}
    raw = [c.model_copy(update={"data": RAW}) for c in thesis_grid(False, spec.outcome) if has_thresholds]
    grid = raw + thesis_grid(has_thresholds or recipes[MAIN].is_boolean, spec.outcome)
    candidates = [_settled(candidate, has_thresholds) for candidate in spec.candidates or grid]
    if any(candidate.data == RAW for candidate in candidates):
        recipes[RAW] = recipe_for(spec.prepare.model_copy(update={"thresholds": None}), samples, catalog)
    job = written(spec, samples, recipes, candidates=candidates)
    for candidate in candidates:
        small = len(samples) < SMALLEST_COHORT
        check_pairwise(candidate.summary, candidate.metric if small else None, "this evaluation")
        check_summary(candidate.summary, job.members, recipes[candidate.data])
        if candidate.metric:
            check_comparison(candidate.summary, candidate.metric, job.members, recipes[candidate.data])
    if spec.outcome:
        outcomes_of(job.members, spec.outcome)
    if spec.batch:
        grouping(job.members, spec.batch)
    return job


class _Forgiving:
    """A context in which a candidate that does not suit the data fails alone."""

    def __init__(self, context: Context) -> None:
        self.cache, self.events, self.gate_file, self._output = (
            context.cache,
            context.events,
            context.gate_file,
            context.output,
        )

    def output(self, stage: str, task: int) -> Bundle:
        output = self._output(stage, task)
        if "unsuited" in output:
            raise MeasureError(output["unsuited"])
        return output


def _forgiven(run: Callable[[int], Bundle]) -> Callable[[int], Bundle]:
    def attempt(task: int) -> Bundle:
        try:
            return run(task)
        except (MeasureError, LimitError) as error:
            return {"unsuited": str(error)}

    return attempt


class _Evaluation:
    def __init__(self, brief: Brief, context: Context) -> None:
        self.spec, self.members = EvaluationSpec.model_validate(brief.spec), brief.members
        self.context, n = cast(Context, _Forgiving(context)), len(brief.members)
        self.candidates = self.spec.candidates or []
        self.outcomes = values_of(brief.members, self.spec.outcome) if self.spec.outcome else []
        self.preparing = {name: Preparing(brief, self.context, name) for name in brief.recipes}
        self.summarising: dict[str, Summarising] = {}
        self.work: list[Comparing | Measuring] = []
        self.held_out: dict[str, list[int]] = {}
        """For each tree that was fitted on the outcome, the candidates that use it."""
        for k, candidate in enumerate(self.candidates):
            name, summary = digest(candidate.data, candidate.summary)[:12], candidate.summary
            if name not in self.summarising:
                self.summarising[name] = Summarising(self.preparing[candidate.data], summary, name=name)
            if candidate.measure:
                self.work.append(Measuring(self.summarising[name], [candidate.measure], n, f"measure-{k}"))
            elif candidate.metric:
                self.work.append(Comparing(self.summarising[name], candidate.metric, range(n), name=f"compare-{k}"))
                if self.spec.holdout and isinstance(summary, Supervised) and self.spec.outcome in summary.outcomes:
                    self.held_out.setdefault(name, []).append(k)

    def holdout_stage(self, name: str) -> Stage:
        source, n = self.summarising[name], len(self.members)

        def run(left_out: int) -> Bundle:
            """Return, for each metric, one sample's distances on a tree that has not seen it."""
            others = [k for k in source.fitting.places if self.members[k].hash != self.members[left_out].hash]
            if not others:
                raise MeasureError("The samples all hold the same data.")
            model = source.fitting.fit_on(others)
            summaries, ends = [source.summary(k, model) for k in range(n)], (np.full(n, left_out), np.arange(n))
            comparings = {str(k): work for k in self.held_out[name] if isinstance(work := self.work[k], Comparing)}
            return {k: comparing.compare(summaries, *ends, model)["values"] for k, comparing in comparings.items()}

        return Stage(f"holdout-{name}", n, run, n * sum(stage.seconds for phase in source.phases() for stage in phase))

    def _judge_distances(self, k: int, comparing: Comparing) -> tuple[Floats, Row]:
        matrix, spec, name = comparing.assemble()["matrix"], self.spec, comparing.summarising.name
        scores: Row = {}
        if spec.batch:
            variation = groups.assay_variation(
                matrix, design_of(grouping(self.members, spec.batch)), spec.permutations, spec.seed
            )
            scores |= {"assay_variation": variation, "assay_variation_score": variation["score"]}
        try:
            rows = range(len(matrix) if k in self.held_out.get(name, ()) else 0)
            fair = np.array([self.context.output(f"holdout-{name}", row)[str(k)] for row in rows])
            scores |= groups.neighbor_agreement(fair if len(fair) else matrix, self.outcomes) if self.outcomes else {}
        except MeasureError as error:
            scores["error"] = f"With one sample held out: {error}"
        return matrix[np.triu_indices(len(matrix), 1)], scores

    def judge(self, k: int) -> Bundle:
        work = self.work[k]
        if isinstance(work, Comparing):
            vector, scores = self._judge_distances(k, work)
        else:
            [vector] = work.values()
            outcomes = groups.outcome_numbers(self.outcomes) if self.outcomes else vector * np.nan
            scores = {"values": vector, "outcome_correlation": groups.correlation(vector, outcomes)}
        if not np.isfinite(vector).all():
            scores.setdefault("error", "Some of its values are infinite or undefined.")
        return {"vector": vector, "scores": scores}

    def _tables(self, kind: type[Comparing | Measuring], scores: list[str], length: int) -> Row:
        rows, vectors = [], []
        for k, candidate in enumerate(self.candidates):
            if isinstance(self.work[k], kind):
                try:
                    output = self.context.output("judge", k)
                except MeasureError as error:
                    output = {"vector": np.full(length, np.nan), "scores": {"error": str(error)}}
                row = dict(candidate) | {"error": None} | output["scores"]
                rows.append(row | {score: np.nan for score in scores if row.get(score) is None})
                vectors.append(output["vector"])
        return tables(rows, vectors, scores)

    def assemble(self, _: int) -> Bundle:
        n, main = len(self.members), self.preparing[MAIN]
        result = main.result([main.prepared(k).tally for k in range(n)], {})
        if RAW in self.preparing:  # Given thresholds need no transform, but the raw candidates do.
            transform = self.preparing[RAW].recipe.spec.transform
            result["spec"]["prepare"] = result["spec"]["prepare"].model_copy(update={"transform": transform})
        scores = ["neighbor_correlation", "neighbor_accuracy", "assay_variation_score"]
        result["similarity"] = self._tables(Comparing, scores, n * (n - 1) // 2)
        result["diversity"] = self._tables(Measuring, ["outcome_correlation"], n)
        rows = result["similarity"]["candidates"] + result["diversity"]["candidates"]
        failed = (row["name"] for row in rows if row["error"])
        result["warnings"] += notice_if(
            failed, "undefined_values", "These candidates have null scores; each one's error says why"
        )
        return result


def phases(brief: Brief, context: Context) -> Phases:
    job = _Evaluation(brief, context)
    work = [
        *side_by_side(summarising.phases() for summarising in job.summarising.values()),
        [*(each.stage() for each in job.work), *map(job.holdout_stage, job.held_out)],
        [Stage("judge", len(job.work), job.judge, 2e-3 * len(job.work))],
    ]
    return [
        *side_by_side(preparing.phases() for preparing in job.preparing.values()),
        *([stage._replace(run=_forgiven(stage.run)) for stage in phase] for phase in work),
        [Stage("assemble", 1, job.assemble, sum(job.preparing[MAIN].seconds))],
    ]
