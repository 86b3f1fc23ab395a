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
from cytodist.results.base import CommonFields
from cytodist.sample import Events, SampleInfo
from cytodist.specs.prepare import Prepare
from cytodist.text.json import digest
from cytodist.text.messages import Notice

T = TypeVar("T")


class PreparationReport(Struct):
    """What preparation did to one sample."""

    events: int = 0
    """The number of events that are left, before any subsampling to a common depth."""
    removed: dict[str, int] = {}
    """How many events were removed, by the code of each `Removal`."""
    skipped: list[str] = []
    """A code for each reason why a step left this sample's events alone."""


class Removal(NamedTuple):
    """A reason to remove events."""

    code: str
    phrase: str
    """The words that complete the sentence "The sample has no events left after ..."."""

    def counts_in(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[str]:
        """Return "name (count)" for each sample that lost events for this reason."""
        return [f"{name} ({report.removed[self.code]:,})" for name, report in reports if self.code in report.removed]


@dataclass
class RawSample:
    """One sample on its way through the steps. `index` is its position in the cohort."""

    index: int
    name: str
    events: Events
    gate_file: Callable[[str], Path]
    """A function that returns the path of a gate file, given the name that the spec uses for it."""
    report: PreparationReport
    last_removal: Removal | None = None


@dataclass
class Block:
    """A block of a sample's events, small enough to stay in the processor's cache. Steps change it in place."""

    sample: RawSample
    values: Floats
    rows: Ints
    """Each event's row in the sample."""
    keys: Array
    """A hash of each event as it was read."""

    def keep_only(self, is_kept: Mask, removal: Removal) -> None:
        """Remove the events for which `is_kept` is false, and count them in the sample's report."""
        if not is_kept.all():
            self.remove(np.where(is_kept, 0, 1), [removal])

    def remove(self, causes: Ints, removals: Sequence[Removal]) -> None:
        """Like `keep_only`, for several reasons. A cause is 0 to keep the event, 1 for the first removal, and so on."""
        removed = self.sample.report.removed
        for removal, count in zip(removals, np.bincount(causes)[1:].tolist(), strict=False):
            if count:
                removed[removal.code] = removed.get(removal.code, 0) + count
                self.sample.last_removal = removal
        kept = np.flatnonzero(causes == 0)
        self.values, self.rows, self.keys = self.values.take(kept, axis=0), self.rows[kept], self.keys[kept]


class Operation(NamedTuple):
    """What one step does to one sample's blocks."""

    columns: list[int]
    """The columns of the sample that a block must hold when it reaches this step."""
    apply: Callable[[Block], None]


class Step(BaseModel, frozen=True, defer_build=True):
    """A step of preparation, as it was fitted to a cohort."""

    name: str
    """The step's name. Each subclass has its own fixed name, which selects the class when a stored step is loaded."""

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
    def key(self, index: int) -> str | None:
        """Return a cache key that changes whenever the step would treat the events of sample `index` differently.

        Cached summaries are looked up by this key, so it must cover the sample's own settings as well as the shared
        ones. It may be None if the step leaves the sample alone.
        """

    @classmethod
    @abstractmethod
    def phrase(cls, spec: Prepare) -> str | None:
        """Return a phrase for what the step does under a resolved spec, or None if it does nothing.

        The phrase must complete the sentence "Events were ...".
        """

    def resolve(self, spec: Prepare) -> Prepare:
        """Return the spec with this step's choices filled in, so that running it again gives the same events."""
        return spec

    def freeze(self, asked: Prepare, resolved: Prepare) -> Prepare:
        """Return the spec that a reference stores: `resolved`, changed so that it also suits later samples."""
        return resolved

    def warnings(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
        """Return this step's warnings, given each sample's name and report."""
        return []

    def describe(self, fields: CommonFields, samples: Sequence[SampleInfo]) -> None:
        """Fill in the fields of a result that tell what this step did."""


class SurveyingStep(Step, Generic[T], frozen=True):
    """A step whose fit may need a survey: a pass over the events of every sample.

    `T` is the type of the survey's findings for one sample. A job calls `survey` on every sample, in separate tasks,
    and then continues with the step that `refit` returns.
    """

    @property
    @abstractmethod
    def needs_survey(self) -> bool: ...

    @property
    @abstractmethod
    def findings_type(self) -> type[T]: ...

    @abstractmethod
    def survey(self, sample: RawSample, prepare: Callable[[], WeightedEvents]) -> T:
        """Return the findings for one sample. `prepare` returns its events after all the earlier steps."""

    def survey_key(self, index: int) -> str | None:
        """Return a key for all that decides a sample's findings, apart from its data. With None they are not cached."""
        return None

    @property
    def refit_seconds(self) -> float:
        """A rough time for `refit`."""
        return 0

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
        """Store one value for each sample. Values for which `identity` returns the same key are stored only once."""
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
