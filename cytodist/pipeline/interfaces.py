"""What a job needs from the place where it runs.

`InMemoryStore` implements both protocols for the library, and `cytodist_worker.jobs` implements them for the service.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from cytodist.analysis.library import Library, LibraryOutline
from cytodist.limits import Limits
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.cache import Cache
from cytodist.pipeline.schedule import TaskOutputs
from cytodist.results import DistancesResult
from cytodist.sample import DescribedSample, Events, Metadata, SampleInfo
from cytodist.specs.recipe import FrozenRecipe
from cytodist.summaries.types import Model


class Catalog(Protocol):
    """The look-up of the samples, gate files, references and jobs that a request names. Resolving a request uses it."""

    limits: Limits

    def describe(self, ids: Sequence[str], /) -> list[DescribedSample]: ...

    def gate_file(self, name: str) -> Path: ...

    def outline(self, reference: str, revision: int | None = None) -> LibraryOutline:
        """Describe one revision of a reference, by default the latest."""

    def member_ids(self, reference: str) -> list[str]:
        """Return the ids of the members of a reference's latest revision."""

    def member(self, id: str) -> SampleInfo:
        """Describe a member of the request's reference."""

    def distances(self, job: str) -> DistancesResult: ...

    def recipe_of(self, job: str) -> FrozenRecipe:
        """Return the recipe of a distances job."""

    def current_metadata(self, ids: Sequence[str], /) -> list[Metadata]:
        """Return each sample's current metadata, or an empty dictionary if the sample has been deleted."""


class TaskInputs(Protocol):
    """What the tasks of one job can read."""

    cache: Cache
    min_task_seconds: float
    """Work is not cut into tasks that are shorter than this, because each task has a fixed cost."""

    @property
    def outputs(self) -> TaskOutputs: ...

    def events(self, sample: SampleInfo) -> Events: ...

    def gate_file(self, name: str) -> Path: ...

    def library(self) -> Library:
        """Return the revision of the reference that the job reads. It stays the same while the job runs."""

    def frozen_model(self) -> Model:
        """Return the bins of the reference, or of the distances job, that the job names."""

    def matrix(self) -> Floats:
        """Return the matrix of the distances job that the job names."""

    def current_members(self, members: Sequence[SampleInfo]) -> list[SampleInfo]:
        """Return some of the reference's members with the names and metadata that they have now."""

    def new_reference_id(self, name: str) -> str:
        """Return the id that a reference with this name gets, if this job builds it."""
