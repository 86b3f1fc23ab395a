"""Bring a reference's spacings up to date after members have been added or removed."""

from collections.abc import Callable
from functools import cached_property

from cytodist.analysis.library import Library
from cytodist.analysis.spacing import Change, Spacing, SpacingUpdate
from cytodist.pipeline.interfaces import TaskInputs
from cytodist.pipeline.schedule import Phases, Stage, batches

STALE_PER_CHANGE = 3
"""About this many of the other members must be measured again for each member that comes or goes."""


class Respacing:
    """Two stages. The first searches from each member that comes or goes, and the second measures those it affects.

    `revise` returns the library with its new list of members. It differs from the job's reference in at most
    `changes` members. `search_seconds` is the estimated time of one search.
    """

    def __init__(
        self, inputs: TaskInputs, revise: Callable[[Library], Library], changes: int, search_seconds: float
    ) -> None:
        self._inputs, self._revise = inputs, revise
        self._batches = batches([search_seconds] * changes, inputs.min_task_seconds)
        seconds, tasks = search_seconds * changes, len(self._batches)
        self._probing = Stage("probe", list[Change], tasks, self._probe, seconds)
        self._measuring = Stage("respace", dict[int, Spacing], tasks, self._measure, STALE_PER_CHANGE * seconds)

    def phases(self) -> Phases:
        return [[self._probing], [self._measuring]]

    @cached_property
    def _update(self) -> SpacingUpdate:
        old = self._inputs.library()
        return SpacingUpdate(old, self._revise(old))

    def _probe(self, task: int) -> list[Change]:
        return [self._update.change(number) for number in self._batches[task] if number < self._update.change_count]

    @cached_property
    def _changes(self) -> list[Change]:
        return [change for batch in self._inputs.outputs.all(self._probing) for change in batch]

    @cached_property
    def _stale(self) -> list[int]:
        return self._update.stale_members(self._changes)

    def _measure(self, task: int) -> dict[int, Spacing]:
        return {member: self._update.meter.of(member) for member in self._stale[task :: len(self._batches)]}

    def next_revision(self) -> Library | None:
        """Return the revised library once both stages have ended, or None if its members are the same as before."""
        if not self._changes:
            return None
        measured = {k: own for batch in self._inputs.outputs.all(self._measuring) for k, own in batch.items()}
        return self._update.library(self._changes, measured)
