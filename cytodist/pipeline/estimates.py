"""Rough estimates of the time and memory that work takes on one core.

The estimates decide how a stage is cut into tasks, and whether the API runs a job itself. An estimate that is wrong by
a factor of a few costs little time, and never changes a result.
"""

from dataclasses import dataclass
from typing import assert_never

from cytodist.specs import summaries
from cytodist.specs.base import Form
from cytodist.specs.measures import MeanDistance, MeasureSpec, MedianDistance
from cytodist.specs.metrics import Emd, MetricSpec
from cytodist.specs.summaries import SummarySpec

COHORT_METRIC_SECONDS = 1.0
"""The extra time for robust correlation, which first splits the whole cohort's matrix into two parts."""
SCORING_SECONDS = 2e-3
"""The time to score one candidate of an evaluation."""


def preparing_seconds(events: int, channels: int) -> float:
    return 2e-4 + events * (1e-8 + 3e-9 * channels)


def survey_seconds(events: int, channels: int) -> float:
    return 1e-3 + 2 * preparing_seconds(events, channels)


def drawing_seconds(events: int, channels: int) -> float:
    """Return the time to prepare a sample and draw some of its events."""
    return preparing_seconds(events, channels) + 2e-8 * events


def saving_seconds(events: int, channels: int) -> float:
    """Return the time to prepare a sample and store its events."""
    return preparing_seconds(events, channels) + 2e-8 * events * channels


def population_seconds(pooled_events: int, channels: int) -> float:
    """Return the time to find a contrast's populations. Choosing its findings takes about as long."""
    return 0.03 + pooled_events * (1e-6 + 5e-8 * channels)


def levels_seconds(events: int, channels: int) -> float:
    return 2e-8 * channels * events


def matrix_assembly_seconds(pairs: int) -> float:
    return 2e-7 * pairs


def library_saving_seconds(members: int) -> float:
    return 5e-5 * members


def ordination_seconds(samples: int) -> float:
    return 2e-10 * samples**3


def group_test_seconds(samples: int, permutations: int) -> float:
    return 4 * permutations * samples * (3e-10 * samples + 1e-7)


def visits_all_pairs(measure: MeasureSpec) -> bool:
    return isinstance(measure, MeanDistance | MedianDistance)


@dataclass(frozen=True)
class SummaryCosts:
    """The estimates that depend on the kind of summary, for a job whose largest sample has `max_events` events."""

    spec: SummarySpec
    channels: int
    max_events: int

    @property
    def size(self) -> int:
        """The number of points or values in the largest summary."""
        return self.spec.size(self.max_events, self.channels)

    @property
    def summary_bytes(self) -> int:
        """The memory that a task needs to hold and work on one summary."""
        return 8 * self.size * (1 if self.spec.form is Form.VECTOR else 2 + 2 * self.channels)

    @property
    def member_bytes(self) -> int:
        """The memory that a library needs for one summary."""
        has_points = self.spec.form not in (Form.SHARED_BINS, Form.VECTOR) or self.spec.has_own_centres
        return 8 * self.size * (2 + self.channels if has_points else 2)

    def fitting_seconds(self, events: int) -> float:
        match self.spec:
            case summaries.KMeans() | summaries.BumpedTree():
                per_value = 1e-6
            case summaries.Tree():
                per_value = 1e-7
            case summaries.ProbabilityBins():
                per_value = 3e-8
            case summaries.Binning():
                per_value = 8e-9
            case summaries.Drawn():
                per_value = 2e-9
            case _:
                per_value = 0
        return per_value * events * self.channels

    def _summary_alone_seconds(self, events: int) -> float:
        match self.spec.form:
            case Form.OWN_BINS:
                own_work = self.fitting_seconds(events)
            case Form.SHARED_BINS | Form.DENSITY | Form.CDF:  # Applying a model is far quicker than fitting it.
                own_work = self.fitting_seconds(events) / 30
            case Form.MARGINALS:
                own_work = 1e-8 * self.channels * events
            case Form.EVENTS:
                own_work = 3e-8 * events
            case Form.VECTOR:
                own_work = 0
            case _:
                assert_never(self.spec.form)
        return 2e-8 * events + own_work

    def summary_seconds(self, events: int) -> float:
        """Return the time to prepare and summarise one sample."""
        return preparing_seconds(events, self.channels) + self._summary_alone_seconds(events)

    def noise_floor_seconds(self, metric: MetricSpec, events: int) -> float:
        return self._summary_alone_seconds(events) + 3e-8 * events + self.pair_seconds(metric)

    def pair_seconds(self, metric: MetricSpec) -> float:
        form, size = self.spec.form, self.size
        if not isinstance(metric, Emd):
            return size**2 * (3e-9 + 2e-10 * self.channels) if form in (Form.DENSITY, Form.CDF) else 3e-8 + 1e-9 * size
        if form is Form.MARGINALS:
            return (1e-5 + 1e-8 * size) * self.channels * (1 if metric.solver == "tuned" else 20)
        cancels_common_mass = form is Form.SHARED_BINS and not self.spec.has_own_centres
        arcs = (256 if form is Form.DENSITY else size / 2 if cancels_common_mass else size) ** 2
        return 2e-5 + 7e-9 * arcs if metric.solver == "tuned" else 1e-3 + 1e-7 * arcs

    def search_seconds(self, metric: MetricSpec, members: int, k: int = 1) -> float:
        """Return the time to find one sample's k nearest members of a library."""
        solved_at_least, bound_seconds = (20, 2e-5) if self.spec.has_own_centres else (10, 2e-6)
        is_pruned = isinstance(metric, Emd) and self.spec.form is Form.SHARED_BINS
        solved = min(members, solved_at_least + 3 * k + members / 50) if is_pruned else members
        return 2e-4 + bound_seconds * members + solved * self.pair_seconds(metric)

    def diversity_seconds(self, measure: MeasureSpec, events: int) -> float:
        is_quadratic = visits_all_pairs(measure) or self.spec.form is Form.DENSITY
        pairs = self.spec.size(events, self.channels) ** 2 if is_quadratic else 0
        return 3e-5 + pairs * (5e-10 + 5e-11 * self.channels)
