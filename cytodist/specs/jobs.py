"""The requests that start jobs."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cytodist.specs.base import Name, Seed, Spec
from cytodist.specs.measures import Measure
from cytodist.specs.metrics import Metric
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import Summary, SumOfSquares

Ids = Annotated[list[Name], Field(min_length=1)]
Permutations = Annotated[int, Field(ge=0, le=99_999)]


class JobSpec(Spec):
    KIND: ClassVar[str]
    """The name of the module in `cytodist.jobs` that runs it."""
    callback_url: str | None = Field(None, max_length=2048, description="Told by a signed webhook when the job ends")


class OnSamples(JobSpec):
    samples: Ids


class Summarised(OnSamples):
    prepare: Prepare = Prepare()
    summary: Summary = SumOfSquares()


class Compared(Summarised):
    metric: Metric | None = Field(None, description="By default EMD, or L2 where EMD does not apply")


class MaybeFrozen(Compared):
    reference: Name | None = Field(None, description="Use this reference's recipe, bins and metric")
    seed: Seed = Field(0, description="For the split halves and permutations")

    @model_validator(mode="after")
    def _one_recipe(self) -> Self:
        if self.reference and (self.prepare != Prepare() or self.summary != SumOfSquares() or self.metric):
            raise ValueError("A reference fixes prepare, summary and metric: send either it or them")
        return self


class DistancesSpec(MaybeFrozen):
    """The distance between each two samples, or from each of `samples` to each of `against`."""

    KIND = "distances"
    against: Ids | None = None
    noise_floor: bool = Field(False, description="Also measure each sample against itself, by halves")


class DiversitySpec(Summarised):
    """How diverse each sample is."""

    KIND = "diversity"
    measures: list[Measure] | None = Field(None, min_length=1, max_length=64)
    depth: Annotated[int, Field(ge=1, le=10**8)] | Literal["smallest"] | None = Field(
        None, description="Draw this many events from each sample first, since entropy grows with the count"
    )
    seed: Seed = 0


class ReferenceSpec(Compared):
    """A library of samples, with its recipe and bins frozen."""

    KIND = "reference"
    name: Name


class Addition(OnSamples):
    """Samples to add to a reference."""

    KIND = "addition"


class AdditionSpec(Addition):
    reference: Name


class NeighborsSpec(OnSamples):
    """Each sample's nearest members of a reference."""

    KIND = "neighbors"
    reference: Name
    k: int = Field(5, ge=1, le=10_000)
    predict: Name | None = Field(None, description="A metadata key of the members")


class ExplanationSpec(MaybeFrozen):
    """Why two samples differ. Moves go from the first to the second."""

    KIND = "explanation"
    samples: list[Name] = Field(min_length=2, max_length=2)
    moves: int = Field(10, ge=0, le=1000)
    permutations: Permutations = 99


class Candidate(Spec):
    """A summary with either a metric or a diversity measure."""

    name: Name | None = None
    summary: Summary = SumOfSquares()
    metric: Metric | None = None
    measure: Measure | None = None
    data: Literal["prepared", "raw"] = Field("prepared", description="raw leaves prepare.thresholds out")

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.metric and self.measure:
            raise ValueError("A candidate has a metric or a measure, not both")
        return self


class EvaluationSpec(OnSamples):
    """Rank candidate measures on a lab's own samples."""

    KIND = "evaluation"
    prepare: Prepare = Prepare()
    candidates: list[Candidate] | None = Field(None, min_length=1, max_length=256)
    outcome: Name | None = None
    batch: Name | None = None
    holdout: bool = Field(True, description="Refit a tree without the sample whose neighbour is sought")
    permutations: Permutations = 999
    seed: Seed = 0


class AnalysisSpec(JobSpec):
    """Ordination, clustering and tests on the matrix of a distances job."""

    KIND = "analysis"
    job: Name
    group: Name | None = None
    batch: Name | None = None
    strata: Name | None = None
    outcome: Name | None = None
    linkage: Literal["average", "complete", "single"] = "average"
    axes: int = Field(3, ge=1, le=50)
    permutations: Permutations = 999
    seed: Seed = 0
