"""The result of an evaluation."""

from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from cytodist.results.analysis import AssayVariation
from cytodist.results.base import EventsResult, Number, described_as
from cytodist.specs.jobs import EvaluationSpec
from cytodist.specs.measures import MeasureSpec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.summaries import SummarySpec
from cytodist.text.json_objects import JsonObject

ScoreName = Literal[
    "neighbor_correlation", "neighbor_accuracy", "assay_variation_score", "outcome_correlation", "mean_correlation"
]


class Scores(TypedDict, total=False):
    """The first three are for similarity measures, and `outcome_correlation` is for diversity measures."""

    neighbor_correlation: Number
    neighbor_accuracy: Number
    assay_variation_score: Number
    outcome_correlation: Number
    mean_correlation: Number
    """The mean correlation of a candidate's values with those of the other candidates."""


class RankedCandidate(Scores):
    rank: int
    name: str
    summary: Annotated[JsonObject, described_as(SummarySpec)]
    metric: Annotated[JsonObject, described_as(MetricSpec)] | None
    measure: Annotated[JsonObject, described_as(MeasureSpec)] | None
    data: Literal["prepared", "raw"]
    error: str | None
    """Why its scores are null."""
    assay_variation: NotRequired[AssayVariation]
    values: NotRequired[list[Number]]
    """For a diversity measure, each sample's value."""


class Family(Scores):
    """The mean scores of the candidates that share a summary, a metric, a measure or a kind of data."""

    by: str
    family: str
    candidates: int
    within_correlation: Number
    within_without_correlation: Number
    within_without_trees: Number


class Ranking(TypedDict):
    candidates: list[RankedCandidate]
    families: list[Family]
    consistency: list[list[Number]]
    """The correlation between each two candidates' values, in the order of their ranks."""


@dataclass(kw_only=True, eq=False, repr=False)
class EvaluationResult(EventsResult):
    """Candidate measures, ranked on a lab's own samples."""

    kind: Literal["evaluation"]
    spec: Annotated[JsonObject, described_as(EvaluationSpec)]
    """The request, with every default filled in."""
    markers: list[str | None]
    similarity: Ranking
    diversity: Ranking

    @property
    def request(self) -> EvaluationSpec:
        """`spec` as a model."""
        return EvaluationSpec.model_validate(self.spec)
