"""A job's tasks in one numbered row, and how work is cut into tasks."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, zip_longest

from cytodist.pipeline.model import Phases, Stage


class Schedule:
    def __init__(self, phases: Phases) -> None:
        self.phases = list(filter(None, ([stage for stage in phase if stage.tasks] for phase in phases)))
        self.stages = [stage for phase in self.phases for stage in phase]
        self.barriers = list(accumulate(sum(stage.tasks for stage in phase) for phase in self.phases))
        """The number of tasks up to the end of each phase."""
        self.seconds = sum(stage.seconds for stage in self.stages)
        self._starts = [0, *accumulate(stage.tasks for stage in self.stages)]

    def task(self, number: int) -> tuple[Stage, int]:
        """Return a task's stage, and its place in that stage."""
        place = bisect_right(self._starts, number) - 1
        return self.stages[place], number - self._starts[place]


def side_by_side(parts: Iterable[Phases]) -> Phases:
    """Merge independent rows of phases, so that they run at the same time."""
    return [[stage for phase in phases for stage in phase] for phases in zip_longest(*parts, fillvalue=[])]


def task_seconds(total: float) -> float:
    """Return how long a task should take: short enough to share out and to let other jobs in."""
    return min(max(total / 48, 0.01), 0.3)


def batches(seconds: Sequence[float], most: int = 256) -> list[range]:
    """Cut items of the given costs into runs of about one task each."""
    target, runs, start, spent = task_seconds(sum(seconds)), [], 0, 0.0
    for stop, cost in enumerate(seconds, 1):
        spent += cost
        if spent >= target or stop - start >= most or stop == len(seconds):
            runs.append(range(start, stop))
            start, spent = stop, 0.0
    return runs
