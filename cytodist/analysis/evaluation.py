"""The candidate measures that the thesis compared (its "grid"), and the tables that rank and compare candidates."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats
from cytodist.numeric.correlation import correlations
from cytodist.results.analysis import AssayVariation
from cytodist.results.evaluation import Family, RankedCandidate, Ranking, ScoreName
from cytodist.specs.jobs import Candidate
from cytodist.specs.measures import MeanDistance, MeanSquaredDistance, MeasureSpec, Shannon, Simpson
from cytodist.specs.metrics import Correlation, Emd, Lp, MetricSpec, SymmetricKl
from cytodist.specs.summaries import (
    Boolean,
    EqualBins,
    FirstMoment,
    PureEvents,
    SecondMoment,
    SummarySpec,
    SumOfSquares,
    Tree,
)

SIMILARITY_SCORES: tuple[ScoreName, ...] = ("neighbor_correlation", "neighbor_accuracy", "assay_variation_score")
DIVERSITY_SCORES: tuple[ScoreName, ...] = ("outcome_correlation",)
"""Candidates are ranked by these scores in turn, and then by their mean correlation with the others."""
ScoreValues = dict[ScoreName, float]


class Trial(Struct):
    """The result of running one candidate."""

    values: Floats | None
    """The distance of each pair of samples, or the diversity of each sample. None if the candidate could not be run."""
    scores: ScoreValues = {}
    assay_variation: AssayVariation | None = None
    error: str | None = None


def thesis_grid(is_boolean: bool, outcome: str | None) -> list[Candidate]:
    """Return the candidates that the thesis ran on raw data, or on Boolean gate data. Trees need an `outcome`."""
    plain: list[MetricSpec] = [Lp(p=1), Lp(p=2), Correlation()]
    emds: list[MetricSpec] = [Emd(ground_p=1), Emd(ground_p=2)]
    means: list[MeasureSpec] = [MeanDistance(p=1), MeanDistance(p=2)]
    binnings: list[SummarySpec] = [
        Boolean() if is_boolean else EqualBins(weighting="pooled", center="mean"),
        SumOfSquares(bins=10, weighting="pooled", center="mean"),
        SumOfSquares(bins=50, weighting="pooled", center="mean"),
        *([Tree(outcomes=[outcome], weighting="pooled", center="mean")] if outcome else []),
    ]
    return [
        *(Candidate(summary=moment, metric=metric) for moment in (FirstMoment(), SecondMoment()) for metric in plain),
        *(Candidate(summary=bins, metric=metric) for bins in binnings for metric in [*plain, SymmetricKl(), *emds]),
        *(Candidate(summary=PureEvents(count=256, pick="first"), metric=metric) for metric in emds if not is_boolean),
        *(Candidate(summary=bins, measure=measure) for bins in binnings for measure in [Shannon(), Simpson(), *means]),
        *(Candidate(summary=PureEvents(count=1024, pick="first"), measure=measure) for measure in means),
        Candidate(summary=PureEvents(count="all"), measure=MeanSquaredDistance()),
    ]


def _finite_mean(values: Floats) -> float:
    return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else np.nan


def _family_members(candidates: Sequence[Candidate]) -> dict[tuple[str, str], list[int]]:
    """Group the candidates by their summary, by their metric or measure, and by their kind of data."""
    families = defaultdict(list)
    for index, candidate in enumerate(candidates):
        families["summary", candidate.summary.label].append(index)
        families["data", candidate.data].append(index)
        families["all", "all"].append(index)
        if candidate.measure:
            families["measure", candidate.measure.label].append(index)
        # As in the thesis, EMD on the events themselves is left out of the metric's family.
        elif candidate.metric and not isinstance(candidate.summary, PureEvents):
            families["metric", candidate.metric.label].append(index)
    return dict(sorted(families.items()))


def _families(candidates: Sequence[Candidate], scores: Sequence[ScoreValues], consistency: Floats) -> list[Family]:
    def within(members: list[int]) -> float:
        return _finite_mean(consistency[np.ix_(members, members)])

    families = []
    for (by, name), members in _family_members(candidates).items():
        family = Family(
            by=by,
            family=name,
            candidates=len(members),
            within_correlation=within(members),
            within_without_correlation=within(
                [k for k in members if not isinstance(candidates[k].metric, Correlation)]
            ),
            within_without_trees=within([k for k in members if not isinstance(candidates[k].summary, Tree)]),
        )
        for score in scores[0]:
            family[score] = _finite_mean(np.array([scores[k][score] for k in members]))
        families.append(family)
    return families


def _row(rank: int, candidate: Candidate, trial: Trial, scores: ScoreValues) -> RankedCandidate:
    row = RankedCandidate(
        rank=rank,
        name=candidate.name or "",
        summary=candidate.summary.as_json(),
        metric=candidate.metric.as_json() if candidate.metric else None,
        measure=candidate.measure.as_json() if candidate.measure else None,
        data=candidate.data,
        error=trial.error,
    )
    for name, value in scores.items():
        row[name] = value
    if trial.assay_variation:
        row["assay_variation"] = trial.assay_variation
    if candidate.measure and trial.values is not None:
        row["values"] = trial.values.tolist()
    return row


def _sort_key(scores: ScoreValues) -> list[float]:
    """Return a key that sorts higher scores first and NaN last. The sign of `outcome_correlation` is ignored."""
    merits = [abs(value) if name == "outcome_correlation" else value for name, value in scores.items()]
    return [np.inf if np.isnan(merit) else -merit for merit in merits]


def ranking(tried: Sequence[tuple[Candidate, Trial]], score_names: Sequence[ScoreName]) -> Ranking:
    """Rank the candidates of one kind, measure how well they agree with each other, and summarise each family.

    A family is the candidates that have the same summary, metric, diversity measure or kind of data.
    """
    if not tried:
        return Ranking(candidates=[], families=[], consistency=[])
    candidates, trials = [candidate for candidate, _ in tried], [trial for _, trial in tried]
    unknown = np.full(max((len(trial.values) for trial in trials if trial.values is not None), default=1), np.nan)
    consistency = correlations(np.array([unknown if trial.values is None else trial.values for trial in trials]))
    np.fill_diagonal(consistency, np.nan)
    scores = [{name: trial.scores.get(name, np.nan) for name in score_names} for trial in trials]
    for own, row in zip(scores, consistency, strict=True):
        own["mean_correlation"] = _finite_mean(row)
    families = _families(candidates, scores, consistency)
    order = sorted(range(len(tried)), key=lambda k: _sort_key(scores[k]))
    np.fill_diagonal(consistency, 1.0)
    return Ranking(
        candidates=[_row(rank, candidates[k], trials[k], scores[k]) for rank, k in enumerate(order, 1)],
        families=families,
        consistency=consistency[np.ix_(order, order)].tolist(),
    )
