"""Tasks, stages and phases: the units in which a job's work is run."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import Generic, TypeVar, cast

from msgspec import Struct

from cytodist.errors import LimitError, MeasureError
from cytodist.pipeline.resolved import JobOutput

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Unsuited(Struct):
    """The output of a task whose summary or metric does not suit the data."""

    message: str


@dataclass(frozen=True)
class Stage(Generic[T_co]):
    """Numbered tasks of one kind. They may run in any order, and more than once."""

    name: str
    """A name that is unique within the job. It labels the stage's stored outputs and log lines."""
    output_type: type[T_co]
    task_count: int
    run: Callable[[int], T_co]
    seconds: float
    """A rough time for all the tasks together."""
    may_be_unsuited: bool = False
    """If true, a MeasureError or LimitError is stored as the task's output, and raised only when that is read."""

    def perform(self, task: int) -> T_co | Unsuited:
        """Run one task, and return its output."""
        try:
            return self.run(task)
        except (MeasureError, LimitError) as error:
            if not self.may_be_unsuited:
                raise
            return Unsuited(str(error))


Phases = list[list[Stage[object]]]
"""Phases in order. A phase is a list of stages that can run at the same time, once the previous phase has ended."""


class TaskOutputs:
    """The outputs of a job's finished tasks. This class keeps them in memory, and a worker's subclass in blobs."""

    def __init__(self) -> None:
        self._outputs: dict[tuple[str, int], object] = {}

    def save(self, stage: Stage[object], task: int, output: object) -> None:
        self._outputs[stage.name, task] = output

    def _load(self, stage: Stage[T], task: int) -> T | Unsuited:
        return cast(T | Unsuited, self._outputs[stage.name, task])

    def get(self, stage: Stage[T], task: int = 0) -> T:
        """Return the output of one task. Raises MeasureError if that output is `Unsuited`."""
        output = self._load(stage, task)
        if isinstance(output, Unsuited):
            raise MeasureError(output.message)
        return output

    def all(self, stage: Stage[T]) -> Iterator[T]:
        return (self.get(stage, task) for task in range(stage.task_count))


class Schedule:
    """All of a job's tasks, numbered in the order of its phases. The last task, `assemble`, builds the result."""

    def __init__(self, phases: Phases, assemble: Callable[[], JobOutput], assemble_seconds: float = 0) -> None:
        with_tasks = ([stage for stage in phase if stage.task_count] for phase in phases)
        self.phases, self.assemble = [phase for phase in with_tasks if phase], assemble
        self._stages = [stage for phase in self.phases for stage in phase]
        self._starts = [0, *accumulate(stage.task_count for stage in self._stages)]
        sizes = [*(sum(stage.task_count for stage in phase) for phase in self.phases), 1]
        self.phase_ends = list(accumulate(sizes))
        """The number of tasks up to the end of each phase."""
        self.task_count = sum(sizes)
        self.seconds = sum(stage.seconds for stage in self._stages) + assemble_seconds

    def task(self, number: int) -> tuple[Stage[object], int]:
        """Return the stage that a task belongs to, and the task's number within it. `assemble` belongs to no stage."""
        index = bisect_right(self._starts, number) - 1
        return self._stages[index], number - self._starts[index]


def side_by_side(parts: Iterable[Phases]) -> Phases:
    """Merge independent lists of phases, so that they run at the same time."""
    return [[stage for phase in phases for stage in phase] for phases in zip_longest(*parts, fillvalue=[])]


def task_seconds(total_seconds: float, min_seconds: float) -> float:
    """Return how long one task should take, in a stage that takes `total_seconds`.

    Tasks are kept short, so that several cores can share a stage and other jobs soon get a turn.
    """
    return min(max(total_seconds / 48, min_seconds), 0.3)


def batches(seconds: Sequence[float], min_seconds: float, max_items: int = 256) -> list[range]:
    """Split items into consecutive batches, one for each task, given the estimated time of each item."""
    target, runs, start, spent = task_seconds(sum(seconds), min_seconds), [], 0, 0.0
    for stop, cost in enumerate(seconds, 1):
        spent += cost
        if spent >= target or stop - start >= max_items or stop == len(seconds):
            runs.append(range(start, stop))
            start, spent = stop, 0.0
    return runs
