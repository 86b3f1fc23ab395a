"""What a job needs from the place where it runs.

`InMemoryStore` implements both protocols for the library, and `cytodist_worker.store` implements them for the service.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from cytodist.analysis.library import Library, LibraryOutline
from cytodist.limits import Limits
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.cache import Cache
from cytodist.pipeline.schedule import TaskOutputs
from cytodist.results import DistancesResult
from cytodist.sample import DescribedSample, Events, Metadata, SampleInfo
from cytodist.specs.recipe import FrozenRecipe
from cytodist.summaries.types import Model

T = TypeVar("T")


class Catalog(Protocol):
    """The look-up of the samples, gate files, references and jobs that a request names. Resolving a request uses it."""

    limits: Limits

    def describe(self, sample: str) -> DescribedSample: ...

    def gate_file(self, name: str) -> Path: ...

    def outline(self, reference: str) -> LibraryOutline: ...

    def distances(self, job: str) -> DistancesResult: ...

    def recipe_of(self, job: str) -> FrozenRecipe:
        """Return the recipe of a distances job."""

    def sample_metadata(self, sample: str) -> Metadata:
        """Return a sample's current metadata, or an empty dictionary if the sample has been deleted."""

    def run_parser(self, call: Callable[[], T]) -> T:
        """Call a function that parses a user's table or gate file. The service calls it in another process."""


class TaskInputs(Protocol):
    """What the tasks of one job can read."""

    cache: Cache

    @property
    def outputs(self) -> TaskOutputs: ...

    def events(self, sample: SampleInfo) -> Events: ...

    def gate_file(self, name: str) -> Path: ...

    def library(self) -> Library:
        """Return the reference that the job names."""

    def frozen_model(self) -> Model:
        """Return the bins of the reference, or of the distances job, that the job names."""

    def matrix(self) -> Floats:
        """Return the matrix of the distances job that the job names."""

    def member_metadata(self, member: SampleInfo) -> Metadata:
        """Return the current metadata of one of the reference's members."""

    def save_library(self, change: Callable[[Library | None], Library]) -> str:
        """Create or change the job's reference, and return its id. No other job can change the reference meanwhile.

        `change` gets the stored library, or None if there is none, and returns the library to store.
        """
