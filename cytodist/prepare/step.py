"""What a step of preparation is.

A step is a subclass of `Step` in a module of its own, with its settings in a field of `Prepare`. It is fitted once to
the whole cohort, and then applied to each sample's events a block at a time. A fitted step is stored with its job as
JSON, so it holds only plain values.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np
from msgspec import Struct
from pydantic import BaseModel

from cytodist.numeric.arrays import Array, Floats, Ints, Mask
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.prepare.cohort import Cohort
from cytodist.sample import Events, SampleInfo
from cytodist.specs.prepare import Prepare
from cytodist.text.json import digest
from cytodist.text.messages import Notice

T = TypeVar("T")


class PreparationReport(Struct):
    """What preparation did to one sample."""

    events: int = 0
    """How many are left, before any common depth."""
    removed: dict[str, int] = {}
    """How many events were removed, by the code of each `Removal`."""
    skipped: list[str] = []
    """A code for each reason why a step left this sample's events alone."""


class Removal(NamedTuple):
    """A reason to remove events."""

    code: str
    phrase: str
    """Ends the sentence "The sample has no events left after ..."."""

    def counts_in(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[str]:
        """Name each sample that lost events for this reason, with their number."""
        return [f"{name} ({report.removed[self.code]:,})" for name, report in reports if self.code in report.removed]


@dataclass
class RawSample:
    """One sample on its way through the steps. `index` is its position in the cohort."""

    index: int
    name: str
    events: Events
    gate_file: Callable[[str], Path]
    """Finds a gate file from the name that the spec gives it."""
    report: PreparationReport
    last_removal: Removal | None = None


@dataclass
class Block:
    """Some of a sample's events, few enough to stay in the processor's cache. A step changes it in place."""

    sample: RawSample
    values: Floats
    rows: Ints
    """Each event's row in the sample."""
    keys: Array
    """A hash of each event as it was read."""

    def keep_only(self, is_kept: Mask, removal: Removal) -> None:
        """Remove the other events, and count them in the sample's report."""
        kept = np.flatnonzero(is_kept)
        if count := len(is_kept) - len(kept):
            removed = self.sample.report.removed
            removed[removal.code] = removed.get(removal.code, 0) + count
            self.sample.last_removal = removal
            self.values, self.rows, self.keys = self.values.take(kept, axis=0), self.rows[kept], self.keys[kept]


class Operation(NamedTuple):
    """What one step does to one sample's blocks."""

    columns: list[int]
    """The columns of the sample that a block must hold when it reaches this step."""
    apply: Callable[[Block], None]


class Step(BaseModel, frozen=True, defer_build=True):
    """A step of preparation, as it was fitted to a cohort."""

    name: str
    """Each subclass gives this one value of its own, by which a stored step is read back."""

    @classmethod
    @abstractmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        """Build the step from the request and the samples' headers. Return None if it has nothing to do.

        This runs when a job is submitted, so that a bad request fails at once. The last step is fitted first, because
        an earlier one may need to know which columns the later ones use.
        """

    @abstractmethod
    def operation(self, sample: RawSample, wanted: list[int]) -> Operation | None:
        """Return what the step does to one sample's blocks, or None if it does nothing to them.

        The operation must leave each block with the `wanted` columns, in that order.
        """

    @abstractmethod
    def key(self, index: int) -> str:
        """Return a text that differs whenever the step would do something else to this sample's events.

        Cached summaries are found by it, so it must cover the sample's own settings as well as the shared ones.
        """

    @classmethod
    @abstractmethod
    def phrase(cls, spec: Prepare) -> str | None:
        """Say what the step did under a resolved spec, in words that follow "Events were". None if it did nothing."""

    def resolve(self, spec: Prepare) -> Prepare:
        """Write what was chosen into the spec, so that the same spec gives the same events again."""
        return spec

    def freeze(self, asked: Prepare, resolved: Prepare) -> Prepare:
        """Change the resolved spec for a reference, so that it also suits samples that come later."""
        return resolved

    def warnings(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
        """Say what a user should know, given each sample's name and report."""
        return []


class SurveyingStep(Step, Generic[T], frozen=True):
    """A step that may need the events, and not only the headers, to be fitted. `T` is what it finds in one sample.

    A job calls `survey` on every sample, in tasks of its own, and goes on with the step that `refit` returns.
    """

    @property
    @abstractmethod
    def needs_survey(self) -> bool: ...

    @property
    @abstractmethod
    def findings_type(self) -> type[list[T]]:
        """The type under which a task stores the findings of several samples."""

    @abstractmethod
    def survey(self, index: int, events: WeightedEvents) -> T:
        """Look at one sample's events, as the steps before this one leave them."""

    @abstractmethod
    def refit(self, findings: Sequence[T], samples: Sequence[SampleInfo]) -> Self:
        """Return a copy of the step, with its values set from the findings."""

    @abstractmethod
    def resolve(self, spec: Prepare) -> Prepare:
        """Write the surveyed values into the spec, in a form that `fit` reads back.

        Otherwise a replay, an explanation or a reference's query would survey other samples, and get other values.
        """


class PerSample(BaseModel, Generic[T], frozen=True, defer_build=True):
    """A value for each sample of a cohort. Most samples share theirs, so each distinct one is stored once."""

    distinct: list[T]
    indexes: list[int]

    @classmethod
    def of(cls, values: Iterable[T], identity: Callable[[T], Hashable]) -> Self:
        found: dict[Hashable, tuple[int, T]] = {}
        indexes = [found.setdefault(identity(value), (len(found), value))[0] for value in values]
        return cls(distinct=[value for _, value in found.values()], indexes=indexes)

    def __getitem__(self, index: int) -> T:
        return self.distinct[self.indexes[index]]

    @cached_property
    def _digests(self) -> list[str]:
        return list(map(digest, self.distinct))

    def key(self, index: int) -> str:
        """Return a hash of one sample's value."""
        return self._digests[self.indexes[index]]
