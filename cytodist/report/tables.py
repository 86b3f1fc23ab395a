"""The tables that each kind of result is shown as."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cytodist.bundle import Bundle
from cytodist.specs.labels import label


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Any]]
    note: str = ""


def cell(value: object) -> str:
    """Show a value to a person."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}" if np.isfinite(value) else "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _table(title: str, records: Iterable[Bundle], fields: Sequence[str], note: str = "") -> Table:
    """Tabulate those of the fields that some record has a value for."""
    records = list(records)
    fields = [field for field in fields if any(record.get(field) is not None for record in records)]
    headings = [field.replace("_", " ").capitalize() for field in fields]
    return Table(title, headings, [[record.get(field) for field in fields] for record in records], note)


def _samples(result: Bundle) -> Table:
    columns = {"Sample": result["names"], "Events": result["events"]}
    for row in result["diversity"] if isinstance(result.get("diversity"), list) else ():
        columns[label(row["measure"]).replace("_", " ").capitalize()] = row["values"]
    for field, heading in (("noise_floor", "Noise floor"), ("nearest", "Nearest other member")):
        if isinstance(result.get(field), list):
            columns[heading] = result[field]
    matrix = result.get("matrix")
    if matrix is not None and matrix.size > 1:
        others = np.where(np.isnan(matrix), np.inf, matrix)
        if "against" not in result:
            np.fill_diagonal(others, np.inf)
        names, distances = result.get("against_names") or result["names"], others.min(axis=1)
        columns["Nearest"] = [
            names[k] if d < np.inf else None for k, d in zip(others.argmin(axis=1), distances, strict=True)
        ]
        columns["At distance"] = distances.tolist()
    title = "Samples and their diversity" if isinstance(result.get("diversity"), list) else "Samples"
    return Table(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _explanation(result: Bundle) -> Iterator[Table]:
    yield _table(
        "Distance", [result], ["distance_over_noise", "distance", "noise_floor", "p_value"], result["p_value_means"]
    )
    yield _table("Markers", result["markers"], ["name", "marker", "share", "direction", "shift"])
    yield _table("Largest moves", result["moves"], ["description", "share"], "From the first sample to the second.")


def _neighbors(result: Bundle) -> Iterator[Table]:
    rows = (
        query
        | {"why": "; ".join(query["reasons"]) or "-"}
        | {"nearest": ", ".join(f"{near['name']} ({near['distance']:.3g})" for near in query["neighbors"][:5])}
        for query in result["queries"]
    )
    note = "The percentile places the nearest distance among the members' own distances to their nearest."
    yield _table("Queries", rows, ["name", "unlike_any", "why", "prediction", "percentile", "nearest"], note)
    drifts = ({"sample": query["name"]} | row for query in result["queries"] for row in (query.get("drift") or [])[:3])
    limit = cell(result.get("drift_limit"))
    note = f"Each query's three channels that moved most. A channel stands out if its z is further from 0 than {limit}."
    yield _table("Drift", drifts, ["sample", "name", "marker", "change", "z"], note)


def _evaluation(result: Bundle) -> Iterator[Table]:
    scores = [
        "neighbor_correlation",
        "neighbor_accuracy",
        "assay_variation_score",
        "outcome_correlation",
        "mean_correlation",
    ]
    for part in ("similarity", "diversity"):
        yield _table(f"{part.capitalize()} measures", result[part]["candidates"], ["rank", "name", *scores])
        yield _table(
            f"{part.capitalize()} by family", result[part]["families"], ["by", "family", *scores, "within_correlation"]
        )


def _analysis(result: Bundle) -> Iterator[Table]:
    note = "Each p-value allows for the other key. Variation that both keys could explain is in the batch's R squared."
    fields = ["key", "r_squared", "f", "p_value", "least_p_value", "unit", "reason"]
    tests = result["permanova"].values()
    are_adjusted = len(tests) == 2 and all("unit" in test for test in tests)  # Release 0.1 tested each key alone.
    yield _table("PERMANOVA", tests, fields, note if are_adjusted else "")
    note = "0 means that batches do not matter. The lower, the more each sample's nearest are of its own batch."
    yield _table("Assay variation", filter(None, [result["assay_variation"]]), ["score", "p_value"], note)
    yield _table("Nearest neighbours", [result], ["neighbor_correlation", "neighbor_accuracy"])


def of(kind: str, result: Bundle) -> list[Table]:
    own = {"explanation": _explanation, "neighbors": _neighbors, "evaluation": _evaluation, "analysis": _analysis}
    found = [*(own[kind](result) if kind in own else ()), *([_samples(result)] if "events" in result else ())]
    return [table for table in found if table.headings]
