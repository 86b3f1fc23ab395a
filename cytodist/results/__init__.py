"""What jobs return. The library, the API and the client share these models."""

from collections.abc import Mapping
from typing import get_args

from cytodist.results.analysis import AnalysisResult
from cytodist.results.base import Result
from cytodist.results.distances import DistancesResult, DiversityResult
from cytodist.results.evaluation import EvaluationResult
from cytodist.results.explanation import ExplanationResult
from cytodist.results.references import AdditionResult, NeighborsResult, ReferenceResult

__all__ = [
    "AdditionResult",
    "AnalysisResult",
    "AnyResult",
    "DistancesResult",
    "DiversityResult",
    "EvaluationResult",
    "ExplanationResult",
    "NeighborsResult",
    "ReferenceResult",
    "Result",
    "read_result",
]

AnyResult = (
    DistancesResult
    | DiversityResult
    | ReferenceResult
    | AdditionResult
    | NeighborsResult
    | ExplanationResult
    | EvaluationResult
    | AnalysisResult
)
_MODEL_OF_KIND: dict[str, type[AnyResult]] = {
    get_args(model.__annotations__["kind"])[0]: model for model in get_args(AnyResult)
}


def read_result(kind: str, fields: Mapping[str, object]) -> AnyResult:
    """Make a result from its parsed JSON, given the kind of its job, such as "distances"."""
    return _MODEL_OF_KIND[kind].from_fields({"kind": kind, **fields})
