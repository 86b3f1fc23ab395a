"""The thesis's grid of candidate measures, and its tables that compare them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cytodist.numeric.arrays import Floats, Mask
from cytodist.specs.jobs import Candidate
from cytodist.specs.labels import label
from cytodist.specs.measures import MeanDistance, MeanSquaredDistance, Measure, Shannon, Simpson
from cytodist.specs.metrics import Correlation, Emd, Lp, Metric, SymmetricKl
from cytodist.specs.summaries import Boolean, EqualBins, Events, FirstMoment, SecondMoment, Summary, SumOfSquares, Tree

Row = dict[str, Any]


def thesis_grid(is_boolean: bool, outcome: str | None) -> list[Candidate]:
    """Return what the thesis ran on raw or on Boolean gate data. Trees need an outcome."""
    plain: list[Metric] = [Lp(p=1), Lp(p=2), Correlation()]
    emds: list[Metric] = [Emd(ground_p=1), Emd(ground_p=2)]
    means: list[Measure] = [MeanDistance(p=1), MeanDistance(p=2)]
    binnings: list[Summary] = [
        Boolean() if is_boolean else EqualBins(weighting="pooled", center="mean"),
        SumOfSquares(bins=10, weighting="pooled", center="mean"),
        SumOfSquares(bins=50, weighting="pooled", center="mean"),
        *([Tree(outcomes=[outcome], weighting="pooled", center="mean")] if outcome else []),
    ]
    return [
        *(Candidate(summary=moment, metric=metric) for moment in (FirstMoment(), SecondMoment()) for metric in plain),
        *(Candidate(summary=bins, metric=metric) for bins in binnings for metric in [*plain, SymmetricKl(), *emds]),
        *(Candidate(summary=Events(count=256, pick="first"), metric=metric) for metric in emds if not is_boolean),
        *(Candidate(summary=bins, measure=measure) for bins in binnings for measure in [Shannon(), Simpson(), *means]),
        *(Candidate(summary=Events(count=1024, pick="first"), measure=measure) for measure in means),
        Candidate(summary=Events(count="all"), measure=MeanSquaredDistance()),
    ]


def _mean(values: Floats) -> float:
    return float(values[np.isfinite(values)].mean()) if np.isfinite(values).any() else np.nan


def _correlations(vectors: Floats) -> Floats:
    """Correlate rows. A row that is constant or not finite gets NaN, and so does the diagonal."""
    with np.errstate(all="ignore"):
        steps = vectors / np.abs(vectors).max(axis=1, keepdims=True)
        steps -= steps.mean(axis=1, keepdims=True)
        steps /= np.linalg.norm(steps, axis=1, keepdims=True)
        return np.where(np.eye(len(steps), dtype=bool), np.nan, np.clip(steps @ steps.T, -1, 1))


def _families(rows: Sequence[Row], correlations: Floats, scores: Sequence[str]) -> list[Row]:
    """Average the scores of the candidates that share a summary, a metric or measure, or a kind of data."""
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for k, row in enumerate(rows):
        second = "metric" if row["metric"] else "measure"
        groups["summary", label(row["summary"])].append(k)
        groups["data", row["data"]].append(k)
        groups["all", "all"].append(k)
        if not (row["metric"] and isinstance(row["summary"], Events)):  # The thesis keeps pure EMD apart.
            groups[second, label(row[second])].append(k)
    not_correlation = np.array([not isinstance(row["metric"], Correlation) for row in rows])
    not_tree = np.array([not isinstance(row["summary"], Tree) for row in rows])

    def within(members: list[int], kept: Mask | None = None) -> float:
        members = [k for k in members if kept is None or kept[k]]
        return _mean(correlations[np.ix_(members, members)])

    return [
        {"by": by, "family": family, "candidates": len(members)}
        | {score: _mean(np.array([rows[k][score] for k in members])) for score in (*scores, "mean_correlation")}
        | {
            "within_correlation": within(members),
            "within_without_correlation": within(members, not_correlation),
            "within_without_trees": within(members, not_tree),
        }
        for (by, family), members in sorted(groups.items())
    ]


def tables(rows: Sequence[Row], vectors: Sequence[Floats], scores: Sequence[str]) -> Row:
    """Add each candidate's consistency with the others, rank by the scores in turn, and sum up by family."""
    if not rows:
        return {"candidates": [], "families": [], "consistency": []}
    correlations = _correlations(np.array(vectors))
    rows = [row | {"mean_correlation": _mean(line)} for row, line in zip(rows, correlations, strict=True)]

    def merit(k: int) -> list[float]:
        values = [abs(rows[k][s]) if s == "outcome_correlation" else rows[k][s] for s in (*scores, "mean_correlation")]
        return [np.inf if np.isnan(value) else -value for value in values]

    order = sorted(range(len(rows)), key=merit)
    ranked = np.where(np.eye(len(rows), dtype=bool), 1.0, correlations)[np.ix_(order, order)]
    return {
        "candidates": [{"rank": rank} | rows[k] for rank, k in enumerate(order, 1)],
        "families": _families(rows, correlations, scores),
        "consistency": ranked,
    }
