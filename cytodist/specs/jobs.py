"""The requests that start jobs."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cytodist.sample import Metadata
from cytodist.specs.base import Name, Seed, Spec
from cytodist.specs.measures import MeasureSpec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.prepare import Aliases, Prepare
from cytodist.specs.summaries import SummarySpec, SumOfSquares
from cytodist.text.json_objects import JsonObject

JobKind = Literal[
    "distances", "diversity", "reference", "addition", "removal", "neighbors", "explanation", "evaluation", "analysis",
    "preparation", "contrast",
]  # fmt: skip
Ids = Annotated[list[Name], Field(min_length=1)]
Linkage = Literal["average", "complete", "single"]
Permutations = Annotated[int, Field(ge=0, le=99_999)]
Depth = Annotated[int, Field(ge=1, le=10**8)] | Literal["smallest"] | None
Revision = Annotated[
    Annotated[int, Field(ge=1, lt=2**31)] | None,
    Field(description="The revision of the reference. By default the latest.", exclude_if=lambda given: given is None),
]
Renaming = Annotated[
    Aliases | None,
    Field(description="For samples whose channels have other names", exclude_if=lambda given: given is None),
]
JOB_OPTIONS = frozenset({"name", "metadata", "keep_days", "callback_url"})
"""The fields that say how a service handles a job. They have no part in its result."""


class JobSpec(Spec):
    """The base class of every request that starts a job."""

    KIND: ClassVar[JobKind]
    name: Name | None = Field(None, description="Your own name for the job")
    metadata: Metadata = Field({}, description="Your own keys and values for the job, by which it can be found")
    keep_days: float | None = Field(
        None, gt=0, le=36_500, strict=True, description="Delete the job and its result this many days after it ends"
    )
    callback_url: str | None = Field(
        None, max_length=2048, description="Where to send a signed webhook when the job ends"
    )

    def as_json(self) -> JsonObject:
        """Return the fields that decide the result, in a form that can be sent again."""
        return self.model_dump(mode="json", exclude=set(JOB_OPTIONS))


class OnSamples(JobSpec):
    """A request that names samples."""

    samples: Ids


class Prepared(OnSamples):
    """A request whose samples are prepared."""

    prepare: Prepare = Prepare()


class Summarised(Prepared):
    """A request whose samples are prepared and summarised."""

    summary: SummarySpec = SumOfSquares()


class Compared(Summarised):
    """A request whose samples are prepared, summarised and compared by a metric."""

    metric: MetricSpec | None = Field(None, description="By default EMD, or L2 where EMD does not apply")


class ByAnyRecipe(Prepared):
    """A request that follows its own recipe, or that of a reference."""

    reference: Name | None = Field(None, description="Use this reference's recipe, bins and metric")
    revision: Revision = None

    @property
    def uses_frozen_recipe(self) -> bool:
        """Whether a reference or another job supplies prepare, summary and metric."""
        return self.reference is not None

    @property
    def renaming(self) -> Aliases | None:
        """The aliases of a request with a reference. They are the only part of `prepare` that it may give."""
        gives_only_aliases = self.reference and self.prepare.model_fields_set == {"aliases"}
        return Aliases(aliases=self.prepare.aliases) if gives_only_aliases else None

    @property
    def has_own_recipe(self) -> bool:
        """Whether the request gives a part of the recipe, even if only with the default value."""
        return "prepare" in self.model_fields_set and not self.renaming

    def as_json(self) -> JsonObject:
        fields = super().as_json()
        if self.uses_frozen_recipe:
            fields = {name: value for name, value in fields.items() if name not in ("prepare", "summary", "metric")}
        return fields | {"prepare": self.renaming.as_json()} if self.renaming else fields

    @model_validator(mode="after")
    def _one_recipe(self) -> Self:
        if self.reference and self.has_own_recipe:
            raise ValueError(
                "A reference fixes prepare, summary and metric, so send only prepare.aliases beside it, or nothing"
            )
        if self.revision and not self.reference:
            raise ValueError("A revision needs a reference")
        return self


class ComparedByAnyRecipe(ByAnyRecipe, Compared):
    """A comparison by the request's own recipe, or by that of a reference."""

    depth: Depth = Field(
        None, description="Draw this many events from each sample first, so that all are equally noisy"
    )
    seed: Seed = Field(0, description="The random seed for the depth, the noise floor and the permutations")

    @property
    def has_own_recipe(self) -> bool:
        return super().has_own_recipe or "summary" in self.model_fields_set or self.metric is not None


class PreparationSpec(ByAnyRecipe):
    """The samples' events after preparation."""

    KIND = "preparation"


class DistancesSpec(ComparedByAnyRecipe):
    """The distance between every pair of samples, or from each of `samples` to each of `against`."""

    KIND = "distances"
    against: Ids | None = None
    noise_floor: bool | None = Field(
        None,
        description="Measure the distance between two random halves of each sample. By default that is done for "
        "binned summaries.",
    )


class DiversitySpec(Summarised):
    """How diverse each sample is."""

    KIND = "diversity"
    measures: list[MeasureSpec] | None = Field(None, min_length=1, max_length=64)
    depth: Depth = Field(
        None, description="Draw this many events from each sample first, since entropy grows with the count"
    )
    seed: Seed = 0


class ReferenceSpec(Compared):
    """A library of samples, with its recipe and bins frozen."""

    KIND = "reference"
    name: Name = Field(description="The name of the reference, and of the job")
    subject: Name | None = Field(None, description="The metadata key of the donor, if donors have several samples")

    def as_json(self) -> JsonObject:
        return super().as_json() | {"name": self.name}


class Rebuild(JobSpec):
    """What to change in a reference that is built again."""

    KIND = "reference"
    name: Name | None = Field(None, description="The new reference's name. By default it keeps the old name.")
    subject: Name | None = Field(
        None, description="The metadata key of the donor. By default the old reference's key is kept."
    )


class RebuildSpec(Rebuild):
    reference: Name


class Addition(OnSamples):
    """Samples to add to a reference."""

    KIND = "addition"
    prepare: Renaming = None


class AdditionSpec(Addition):
    reference: Name


class RemovalSpec(JobSpec):
    """A member to take out of a reference."""

    KIND = "removal"
    reference: Name
    sample: Name


class NeighborsSpec(OnSamples):
    """Each sample's nearest members of a reference."""

    KIND = "neighbors"
    reference: Name
    revision: Revision = None
    prepare: Renaming = None
    k: int = Field(5, ge=1, le=10_000)
    predict: Name | None = Field(
        None, description="A metadata key of the members, whose value is predicted for each sample"
    )


class ExplanationSpec(ComparedByAnyRecipe):
    """Why two samples differ. Moves go from the first to the second."""

    KIND = "explanation"
    samples: list[Name] = Field(min_length=2, max_length=2)
    job: Name | None = Field(None, description="A distances job that holds both samples. Its recipe and bins are used.")
    moves: int = Field(10, ge=0, le=1000)
    permutations: Permutations = 99

    @property
    def uses_frozen_recipe(self) -> bool:
        return self.job is not None or self.reference is not None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.job and (self.reference or self.has_own_recipe):
            raise ValueError("A job fixes prepare, summary, metric and reference: send either the job or those fields")
        return self


class Candidate(Spec):
    """A summary with either a metric or a diversity measure."""

    name: Name | None = None
    summary: SummarySpec = SumOfSquares()
    metric: MetricSpec | None = None
    measure: MeasureSpec | None = None
    data: Literal["prepared", "raw"] = Field("prepared", description="A raw candidate ignores prepare.thresholds")

    @model_validator(mode="after")
    def _metric_or_measure(self) -> Self:
        if self.metric and self.measure:
            raise ValueError("A candidate has a metric or a measure, not both")
        return self


class EvaluationSpec(Prepared):
    """Rank candidate measures on a lab's own samples."""

    KIND = "evaluation"
    candidates: list[Candidate] | None = Field(None, min_length=1, max_length=256)
    outcome: Name | None = None
    batch: Name | None = None
    holdout: bool = Field(
        True, description="Refit a tree without each sample before finding that sample's nearest neighbour"
    )
    permutations: Permutations = 999
    seed: Seed = 0


class AnalysisSpec(JobSpec):
    """Ordination, clustering and tests on the matrix of a distances job."""

    KIND = "analysis"
    job: Name
    group: Name | None = Field(None, description="The metadata key to test, after allowing for the batch")
    batch: Name | None = None
    subject: Name | None = Field(None, description="The metadata key of the donor, if donors have several samples")
    strata: Name | None = Field(
        None, description="Permute labels only among samples that have the same value for this metadata key"
    )
    outcome: Name | None = None
    linkage: Linkage = "average"
    axes: int = Field(3, ge=1, le=50)
    permutations: Permutations = 999
    seed: Seed = 0


class ContrastSpec(Prepared):
    """Which cells differ between groups of samples."""

    KIND = "contrast"
    group: Name = Field(description="The metadata key to test. More than two different numbers are tested for a trend.")
    baseline: Name | bool | float | None = Field(None, description="The group that the others are compared with")
    batch: Name | None = None
    subject: Name | None = Field(None, description="The metadata key of the donor, if donors have several samples")
    fdr: float = Field(0.05, ge=1e-6, le=0.5, description="The false discovery rate among the findings")


AnyJobSpec = (
    DistancesSpec
    | DiversitySpec
    | ReferenceSpec
    | RebuildSpec
    | AdditionSpec
    | RemovalSpec
    | NeighborsSpec
    | ExplanationSpec
    | EvaluationSpec
    | AnalysisSpec
    | PreparationSpec
    | ContrastSpec
)
