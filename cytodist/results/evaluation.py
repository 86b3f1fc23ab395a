"""The result of an evaluation."""

from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from cytodist.results.analysis import AssayVariation
from cytodist.results.base import EventsResult, Number
from cytodist.results.description import described_as
from cytodist.specs.jobs import EvaluationSpec
from cytodist.specs.measures import MeasureSpec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.summaries import SummarySpec
from cytodist.text.json_objects import JsonObject

ScoreName = Literal[
    "neighbor_correlation", "neighbor_accuracy", "assay_variation_score", "outcome_correlation", "mean_correlation"
]


class Scores(TypedDict, total=False):
    """A candidate's scores.

    A similarity measure has `neighbor_correlation`, `neighbor_accuracy` and `assay_variation_score`. A diversity
    measure has `outcome_correlation`. Both have `mean_correlation`.
    """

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
    """Why the candidate's scores are null, if it failed."""
    assay_variation: NotRequired[AssayVariation]
    values: NotRequired[list[Number]]
    """For a diversity measure, each sample's value."""


class Family(Scores):
    """The mean scores of the candidates that share a summary, a metric, a measure or a kind of data."""

    by: str
    family: str
    candidates: int
    within_correlation: Number
    """The mean correlation between the values of the family's candidates."""
    within_without_correlation: Number
    """Like `within_correlation`, without the candidates whose metric is `correlation`."""
    within_without_trees: Number
    """Like `within_correlation`, without the candidates whose summary is `tree`."""


class Ranking(TypedDict):
    candidates: list[RankedCandidate]
    families: list[Family]
    consistency: list[list[Number]]
    """The correlation between the values of every pair of candidates. Rows and columns are in order of rank."""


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
