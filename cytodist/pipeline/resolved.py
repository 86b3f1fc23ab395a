"""Resolved jobs, and the output that a job gives when it ends.

A resolved job is a request together with everything that its tasks need to know about its samples. It is stored as
JSON, so later changes to the samples' records do not affect it.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, field_serializer

from cytodist.analysis import library_file
from cytodist.analysis.library import Library
from cytodist.numeric.arrays import Floats
from cytodist.prepare.preparation import Preparation
from cytodist.results import AnyResult
from cytodist.results.base import Provenance
from cytodist.sample import SampleInfo, SampleLabel
from cytodist.specs import jobs as specs
from cytodist.specs.recipe import FrozenRecipe
from cytodist.summaries.types import Model
from cytodist.text.json_objects import JsonObject
from cytodist.text.messages import Notice


class ResolvedCohort(BaseModel, defer_build=True):
    """A job's samples, and how they are prepared."""

    samples: list[SampleInfo]
    preparation: Preparation
    frozen: FrozenRecipe | None = None
    """The recipe, if it comes from a reference or from another job."""
    reference: str | None = None
    revision: int | None = None
    """The revision of the reference that the recipe comes from."""


class _Job(BaseModel, defer_build=True):
    @field_serializer("spec", check_fields=False)
    def _spec_as_json(self, spec: specs.JobSpec) -> JsonObject:
        return spec.as_json()


class DistancesJob(_Job):
    kind: Literal["distances"] = "distances"
    spec: specs.DistancesSpec
    cohort: ResolvedCohort


class DiversityJob(_Job):
    kind: Literal["diversity"] = "diversity"
    spec: specs.DiversitySpec
    cohort: ResolvedCohort


class ReferenceJob(_Job):
    kind: Literal["reference"] = "reference"
    spec: specs.ReferenceSpec
    cohort: ResolvedCohort


class AdditionJob(_Job):
    kind: Literal["addition"] = "addition"
    spec: specs.AdditionSpec
    cohort: ResolvedCohort
    library_size: int


class RemovalJob(_Job):
    kind: Literal["removal"] = "removal"
    spec: specs.RemovalSpec
    member: SampleInfo
    frozen: FrozenRecipe
    library_size: int


class NeighborsJob(_Job):
    kind: Literal["neighbors"] = "neighbors"
    spec: specs.NeighborsSpec
    cohort: ResolvedCohort
    library_size: int


class ExplanationJob(_Job):
    kind: Literal["explanation"] = "explanation"
    spec: specs.ExplanationSpec
    cohort: ResolvedCohort


class EvaluationJob(_Job):
    kind: Literal["evaluation"] = "evaluation"
    spec: specs.EvaluationSpec
    cohort: ResolvedCohort
    raw_cohort: ResolvedCohort | None = None
    """The same samples without thresholds, if some candidate asks for that."""


class PreparationJob(_Job):
    kind: Literal["preparation"] = "preparation"
    spec: specs.PreparationSpec
    cohort: ResolvedCohort
    is_weighted: bool


class ContrastJob(_Job):
    kind: Literal["contrast"] = "contrast"
    spec: specs.ContrastSpec
    cohort: ResolvedCohort


class AnalysisJob(_Job):
    """A resolved analysis. It reads a matrix and no events, so it can run after its samples have been deleted."""

    kind: Literal["analysis"] = "analysis"
    spec: specs.AnalysisSpec
    rows: list[SampleLabel]
    channels: list[str]
    noise_floors: list[float | None] = []
    removed: list[dict[str, int]] | None = None
    warnings: list[Notice] = []
    provenance: Provenance
    """The provenance of the matrix."""


ResolvedJob = Annotated[
    DistancesJob
    | DiversityJob
    | ReferenceJob
    | AdditionJob
    | RemovalJob
    | NeighborsJob
    | ExplanationJob
    | EvaluationJob
    | AnalysisJob
    | PreparationJob
    | ContrastJob,
    Field(discriminator="kind"),
]


def samples_read_by(job: ResolvedJob) -> list[SampleInfo]:
    return [] if isinstance(job, AnalysisJob | RemovalJob) else job.cohort.samples


def gate_files_of(job: ResolvedJob) -> set[str]:
    return set() if isinstance(job, AnalysisJob | RemovalJob) else job.cohort.preparation.spec.gate_files


def earlier_job_of(job: ResolvedJob) -> str | None:
    """Return the id of the distances job whose matrix or bins a job reads."""
    return job.spec.job if isinstance(job, AnalysisJob | ExplanationJob) else None


def reference_of(job: ResolvedJob) -> str | None:
    """Return the id of the reference that a job reads or changes."""
    if isinstance(job, DistancesJob | ExplanationJob | NeighborsJob | AdditionJob | RemovalJob | PreparationJob):
        return job.spec.reference
    return None


class _FittedRecipeDescription(BaseModel, defer_build=True):
    frozen: FrozenRecipe


class FittedRecipe(NamedTuple):
    """The recipe and bins of a distances job. They are kept so that an explanation can match the job's matrix."""

    frozen: FrozenRecipe
    model: Model

    def to_bytes(self) -> bytes:
        return library_file.write(_FittedRecipeDescription(frozen=self.frozen), self.model, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        description, model, _ = library_file.read(path, _FittedRecipeDescription)
        return cls(description.frozen, model)


class JobOutput(NamedTuple):
    """What a finished job gives."""

    result: AnyResult
    fitted: FittedRecipe | None = None
    """The recipe and bins of a distances job."""
    library: Library | None = None
    """The reference that the job has built, or the new revision that it has made of one."""
    tables: Callable[[], Iterator[Floats]] | None = None
    """Yields the events of a preparation, a block at a time, with all the result's `column_names` but the first."""
