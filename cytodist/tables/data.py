"""The tables that hold a result's numbers in full, for other programs. They are too wide or too long for a report."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cytodist.results import (
    AnalysisResult,
    AnyResult,
    ContrastResult,
    DistancesResult,
    EvaluationResult,
    NeighborsResult,
    Result,
)
from cytodist.tables.table import Table
from cytodist.text.names import distinct_names, short_names


def _of_samples(title: str, result: Result, columns: Sequence[str], rows: Iterable[ArrayLike]) -> Table:
    named = zip(result.names, rows, strict=True)
    cells = ([name, *np.asarray(row, np.float64).ravel().tolist()] for name, row in named)
    return Table(title, distinct_names(["Sample", *columns]), cells).of_samples()


def _distances(result: DistancesResult) -> Iterator[Table]:
    columns = result.against_names or result.names
    yield _of_samples("Matrix", result, columns, result.matrix)
    if result.standard_error is not None:
        yield _of_samples("Standard errors", result, columns, np.array(result.standard_error, np.float64))
    if matrices := result.by_channel:
        headings = [f"{channel}: {name}" for channel in matrices for name in columns]
        yield _of_samples("Matrices by channel", result, headings, np.array([*matrices.values()], float).swapaxes(0, 1))


def _contrast(result: ContrastResult) -> Iterator[Table]:
    populations, markers = result.populations, short_names(result.channels, result.markers)
    marker_of = dict(zip(result.channels, markers, strict=True))
    headings = [
        f"{number}. {marker_of.get(own['channel'] or '', 'Share')}: {populations[own['population'] or 0]['name']}"
        for number, own in enumerate(result.findings, 1)
    ]
    values = np.array([own["values"] for own in result.findings], float).reshape(-1, len(result.samples))
    yield _of_samples("Tested values", result, headings, values.T)
    names, shares = [own["name"] for own in populations[1:]], np.array([own["shares"] for own in populations])
    yield _of_samples("Shares", result, names, shares[1:].T)
    medians = {own["name"]: own["medians"] for own in populations if own["medians"]}
    headings = [f"{marker}: {name}" for name in medians for marker in markers]
    yield _of_samples("Medians", result, headings, np.array([*medians.values()], float).swapaxes(0, 1))
    rows = (
        [own["id"], own["name"], own["parent"], own["is_main"], float(np.mean(own["shares"])), *own["centre"]]
        for own in populations
    )
    yield Table("Populations", ["Id", "Name", "Parent", "Main lineage", "Mean share", *markers], rows)


def _neighbors(result: NeighborsResult) -> Iterator[Table]:
    rows = (
        {"sample": query["name"], "rank": rank, "member": near["name"], "distance": near["distance"]}
        for query in result.queries
        for rank, near in enumerate(query["neighbors"], 1)
    )
    yield Table.of_records("Neighbors", rows, ["sample", "rank", "member", "distance"])
    drifts = [{row["name"]: row["z"] for row in query.get("drift") or ()} for query in result.queries]
    if channels := [name for name in result.channels if any(name in own for own in drifts)]:
        scores = ([own.get(name, np.nan) for name in channels] for own in drifts)
        yield _of_samples("Drift by channel", result, channels, scores)


def _evaluation(result: EvaluationResult) -> Iterator[Table]:
    if measured := [own for own in result.diversity["candidates"] if own.get("values")]:
        values = np.array([own["values"] for own in measured], float).T
        yield _of_samples("Diversity values", result, [own["name"] for own in measured], values)
    for title, ranking in (("Similarity", result.similarity), ("Diversity", result.diversity)):
        if names := [own["name"] for own in ranking["candidates"]]:
            rows = ([name, *row] for name, row in zip(names, ranking["consistency"], strict=True))
            yield Table(f"{title} consistency", ["Candidate", *names], list(rows))


def data_tables(result: AnyResult) -> Iterable[Table]:
    match result:
        case DistancesResult():
            return _distances(result)
        case ContrastResult():
            return _contrast(result)
        case NeighborsResult():
            return _neighbors(result)
        case EvaluationResult():
            return _evaluation(result)
        case AnalysisResult():
            coordinates = result.table()
            return [_of_samples("Ordination", result, coordinates.column_names, coordinates.values)]
        case _:
            return ()
