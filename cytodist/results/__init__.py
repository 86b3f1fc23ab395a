"""What jobs return. The library, the API and the client share these models."""

from collections.abc import Mapping
from typing import get_args

from cytodist.results.analysis import AnalysisResult
from cytodist.results.base import Input, Provenance, Result
from cytodist.results.contrast import ContrastResult
from cytodist.results.distances import DistancesResult, DiversityResult
from cytodist.results.evaluation import EvaluationResult
from cytodist.results.events import PreparationResult
from cytodist.results.explanation import ExplanationResult
from cytodist.results.references import AdditionResult, NeighborsResult, ReferenceResult, RemovalResult

__all__ = [
    "AdditionResult",
    "AnalysisResult",
    "AnyResult",
    "ContrastResult",
    "DistancesResult",
    "DiversityResult",
    "EvaluationResult",
    "ExplanationResult",
    "NeighborsResult",
    "PreparationResult",
    "ReferenceResult",
    "RemovalResult",
    "Result",
    "read_result",
]

AnyResult = (
    DistancesResult
    | DiversityResult
    | ReferenceResult
    | AdditionResult
    | RemovalResult
    | NeighborsResult
    | ExplanationResult
    | EvaluationResult
    | AnalysisResult
    | PreparationResult
    | ContrastResult
)
_MODEL_OF_KIND: dict[str, type[AnyResult]] = {
    get_args(model.__annotations__["kind"])[0]: model for model in get_args(AnyResult)
}


def _provenance_of_release_0_1(result: Result) -> Provenance:
    """Say what is known of a result that has no provenance, because release 0.1 computed it."""
    tubes = (id for specimen in result.get("tubes", ()) for id in specimen)
    ids = dict.fromkeys([*result.samples, *result.get("against", ()), *tubes])
    inputs = [Input(sample=id, sha256=None, external_id=None) for id in ids]
    reference = result.get("reference") or result["spec"].get("reference")
    return Provenance(version="0.1.0", inputs=inputs, reference=reference, revision=None)


def read_result(kind: str, fields: Mapping[str, object]) -> AnyResult:
    """Make a result from its parsed JSON, given the kind of its job, such as "distances"."""
    result = _MODEL_OF_KIND[kind].from_fields({"kind": kind, **fields})
    if "provenance" not in result:
        result.provenance = _provenance_of_release_0_1(result)
    return result
