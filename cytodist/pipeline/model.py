"""What a job is, and what it needs from wherever it runs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from cytodist.analysis.library import FrozenRecipe, Library, LibraryOutline
from cytodist.bundle import Bundle
from cytodist.limits import Limits
from cytodist.numeric.arrays import Floats
from cytodist.prepare.recipe import DescribedSample, Recipe
from cytodist.sample import Events, Metadata, SampleInfo
from cytodist.text.messages import Notice

T = TypeVar("T")

VERSION = 2
"""Part of the name of every cache entry and task output, so that an upgrade never picks up another version's work.
Raise it when an algorithm's output changes, or the way in which a job is cut into tasks."""


class Brief(BaseModel):
    """A job as it is written down. Later changes to its samples' records do not reach it."""

    kind: str
    spec: dict[str, Any]
    members: list[SampleInfo]
    recipes: dict[str, Recipe] = {}
    frozen: FrozenRecipe | None = None
    """Set if the job uses a reference, or another job's bins."""
    library_size: int = 0
    channels: list[str] = []
    """Those of the job that an analysis is about."""
    noise_floors: list[float | None] = []
    """Those of the job that an analysis is about, if it has them."""
    warnings: list[Notice] = []


class Stage(NamedTuple):
    """Tasks that may run in any order, and more than once."""

    name: str
    tasks: int
    run: Callable[[int], Bundle]
    seconds: float
    """A rough total."""


Phases = list[list[Stage]]
"""A phase starts when every task of the one before has ended."""


class Cache:
    """A store of bytes that may forget anything. This one forgets everything.

    An entry belongs to samples, known by their hashes, and goes when they do.
    """

    is_on = False

    def get(self, entries: Sequence[tuple[str, str]]) -> list[bytes | None]:
        """Look up entries by owner and key."""
        return [None] * len(entries)

    def put(self, entries: Sequence[tuple[str, str, bytes]]) -> None:
        """Keep entries by owner and key."""

    def get_shared(self, key: str) -> bytes | None:
        """Look up an entry of several owners."""
        return None

    def put_shared(self, key: str, value: bytes, owners: Sequence[str]) -> None:
        """Keep an entry of several owners."""


class Catalog(Protocol):
    """Where the things that a request names are looked up."""

    limits: Limits

    def run_parser(self, call: Callable[[], T]) -> T:
        """Run a call that parses a user's table or gate file. A service does that in another process."""

    def describe(self, sample: str) -> DescribedSample: ...
    def gate_file(self, name: str) -> Path: ...
    def outline(self, reference: str) -> LibraryOutline: ...
    def distances(self, job: str) -> Bundle:
        """Return the result of a distances job."""

    def frozen_of(self, job: str) -> FrozenRecipe:
        """Return the recipe of a distances job."""

    def sample_metadata(self, sample: str) -> Metadata:
        """Return the metadata of a sample of a distances job, as it is now."""


class Context(Protocol):
    """What one job's tasks can reach."""

    cache: Cache

    def events(self, member: SampleInfo) -> Events: ...
    def gate_file(self, name: str) -> Path: ...
    def output(self, stage: str, task: int) -> Bundle: ...
    def library(self) -> Library: ...
    def matrix(self) -> Floats: ...
    def metadata(self, member: SampleInfo) -> Metadata:
        """Return a library member's metadata as it is now."""

    def keep_library(self, change: Callable[[Library | None], Library]) -> str:
        """Create or change the job's reference while nothing else can, and return its id."""
