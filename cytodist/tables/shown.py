"""The tables that each kind of result is shown as."""

from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

import numpy as np

from cytodist.results import (
    AdditionResult,
    AnalysisResult,
    AnyResult,
    ContrastResult,
    DistancesResult,
    DiversityResult,
    EvaluationResult,
    ExplanationResult,
    NeighborsResult,
    ReferenceResult,
)
from cytodist.results.base import EventsResult
from cytodist.results.distances import measure_of
from cytodist.results.evaluation import ScoreName
from cytodist.tables.table import Table, heading


def cell(value: object) -> str:
    """Format a value for a cell of a table. None and numbers that are not finite become "n/a"."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}" if np.isfinite(value) else "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _nearest_columns(result: DistancesResult) -> dict[str, Sequence[object]]:
    others = np.where(np.isnan(result.matrix), np.inf, result.matrix)
    if not result.against:
        np.fill_diagonal(others, np.inf)
    names, distances = result.against_names or result.names, others.min(axis=1).tolist()
    nearest = zip(others.argmin(axis=1), distances, strict=True)
    return {"Nearest": [names[k] if distance < np.inf else None for k, distance in nearest], "At distance": distances}


def _samples(result: AnyResult) -> Table:
    columns: dict[str, Sequence[object]] = {"Sample": result.names}
    if isinstance(result, EventsResult):
        columns["Events"] = result.events
    diversity = result.diversity if isinstance(result, DistancesResult | DiversityResult) else None
    columns |= {heading(measure_of(row).label): row["values"] for row in diversity or ()}
    if isinstance(result, DistancesResult | ReferenceResult | AdditionResult | NeighborsResult) and result.noise_floor:
        columns["Noise floor"] = result.noise_floor
    if isinstance(result, ReferenceResult):
        columns["Nearest other member"] = result.nearest
    if isinstance(result, DistancesResult) and result.matrix.size > 1:
        columns |= _nearest_columns(result)
    return Table("Samples", list(columns), list(zip(*columns.values(), strict=True))).of_samples()


def _preparation(result: EventsResult) -> Iterator[Table]:
    if result.removed and any(result.removed):
        reasons = list(dict.fromkeys(reason for counts in result.removed for reason in counts))
        rows = zip(result.names, result.events, result.removed, strict=True)
        records = ({"sample": name, "kept": kept, **dict.fromkeys(reasons, 0), **counts} for name, kept, counts in rows)
        yield Table.of_records("Events removed", records, ["sample", "kept", *reasons]).of_samples()
    if effect := result.normalization:
        note = "Before and after are the share of the variation between samples that the batch explains."
        overall = {**effect, "name": "All channels", "marker": ""}
        yield Table.of_records(
            "Batch effect", [overall, *effect["channels"]], ["name", "marker", "before", "after", "shift"], note
        )


def _explanation(result: ExplanationResult) -> Iterator[Table]:
    fields = ["distance_over_noise", "distance", "noise_floor", "p_value"]
    yield Table.of_records("Distance", [result], fields, result.p_value_means)
    yield Table.of_records("Markers", result.markers, ["name", "marker", "share", "direction", "shift"])
    yield Table.of_records(
        "Largest moves", result.moves, ["description", "share"], "Cells move from the first sample to the second."
    )


def _neighbors(result: NeighborsResult) -> Iterator[Table]:
    rows = (
        {
            **query,
            "why": "; ".join(query["reasons"]) or "-",
            "nearest": ", ".join(f"{near['name']} ({near['distance']:.3g})" for near in query["neighbors"][:5]),
        }
        for query in result.queries
    )
    note = "The percentile ranks a query's distance to its nearest member among the same distances of the members."
    yield Table.of_records(
        "Queries", rows, ["name", "unlike_any", "why", "prediction", "percentile", "nearest"], note
    ).of_samples()
    drifts = ({"sample": query["name"], **row} for query in result.queries for row in (query.get("drift") or [])[:3])
    limit = cell(result.drift_limit)
    note = (
        "For each query, these are the three channels whose z is furthest from 0. "
        f"A channel has drifted if its z is further from 0 than {limit}."
    )
    yield Table.of_records("Drift", drifts, ["sample", "name", "marker", "change", "z"], note)


def _evaluation(result: EvaluationResult) -> Iterator[Table]:
    scores = get_args(ScoreName)
    for title, ranking in (("Similarity", result.similarity), ("Diversity", result.diversity)):
        yield Table.of_records(f"{title} measures", ranking["candidates"], ["rank", "name", *scores])
        yield Table.of_records(
            f"{title} by family", ranking["families"], ["by", "family", *scores, "within_correlation"]
        )


def _analysis(result: AnalysisResult) -> Iterator[Table]:
    note = "Each p-value allows for the other key. Variation that both keys could explain is in the batch's R squared."
    fields = ["key", "r_squared", "f", "p_value", "least_p_value", "unit", "reason"]
    tests = filter(None, (result.permanova.get("group"), result.permanova.get("batch")))
    yield Table.of_records("PERMANOVA", tests, fields, note if result.group_allows_for_batch else "")
    note = "A score of 0 means no batch effect. The lower the score, the nearer the samples lie to their own batch."
    yield Table.of_records("Assay variation", filter(None, [result.assay_variation]), ["score", "p_value"], note)
    yield Table.of_records("Nearest neighbours", [result], ["neighbor_correlation", "neighbor_accuracy"])


def _contrast(result: ContrastResult) -> Iterator[Table]:
    names = [own["name"] for own in result.populations]
    fields = ["description", "kind", "group", "channel", "marker", "population", "effect", "p_value", "q_value"]
    findings = ({**own, "population": names[own["population"] or 0]} for own in result.findings)
    rows = [[finding[field] for field in fields] for finding in findings]
    yield Table("Findings", list(map(heading, fields)), rows, result.summary)
    note = "This is the earth mover's distance from the baseline's average sample to the group's. It includes chance."
    yield Table.of_records("Distance between groups", result.comparisons, ["group", "distance"], note)
    markers = ({"group": each["group"], **own} for each in result.comparisons for own in each["markers"])
    yield Table.of_records("Distance by marker", markers, ["group", "name", "marker", "share", "direction", "shift"])
    populations = (
        {"group": each["group"], "population": names[own["population"]], "share": own["share"]}
        for each in result.comparisons
        for own in each["populations"]
    )
    yield Table.of_records("Distance by population", populations, ["group", "population", "share"])


def _own_tables(result: AnyResult) -> Iterable[Table]:
    match result:
        case ExplanationResult():
            return _explanation(result)
        case NeighborsResult():
            return _neighbors(result)
        case EvaluationResult():
            return _evaluation(result)
        case AnalysisResult():
            return _analysis(result)
        case ContrastResult():
            return _contrast(result)
        case _:
            return ()


def shown_tables(result: AnyResult) -> list[Table]:
    """Return the tables that a result's report shows, without any that would be empty."""
    preparation = _preparation(result) if isinstance(result, EventsResult) else ()
    found = [*_own_tables(result), _samples(result), *preparation]
    return [table for table in found if table.headings]
