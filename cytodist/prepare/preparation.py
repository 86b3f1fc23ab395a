"""The steps of preparation in their order: fit them to a cohort, and run them on a sample's events."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple, Self, get_args

import numpy as np
from pydantic import BaseModel, Field

from cytodist.errors import PreparationError
from cytodist.numeric.arrays import Array, Ints
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.prepare.blocks import read_blocks
from cytodist.prepare.cleaning.step import CleanStep
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.compensation import CompensationStep
from cytodist.prepare.gates import GateStep
from cytodist.prepare.impossible import ImpossibleValuesStep
from cytodist.prepare.matching import MARKERS_DIFFER
from cytodist.prepare.normalization.step import NormalizationStep
from cytodist.prepare.quality import acquisition_warnings
from cytodist.prepare.standardization import StandardizationStep
from cytodist.prepare.step import Operation, PerSample, PreparationReport, RawSample, Step
from cytodist.prepare.thresholds import ThresholdStep
from cytodist.prepare.transforms import TransformStep
from cytodist.sample import DescribedSample, Kind
from cytodist.specs.prepare import Prepare
from cytodist.text.messages import Notice

AnyStep = (
    ImpossibleValuesStep
    | CleanStep
    | CompensationStep
    | GateStep
    | NormalizationStep
    | ThresholdStep
    | TransformStep
    | StandardizationStep
)
"""Every step, in the order in which they run."""


class Preparation(BaseModel, defer_build=True):
    """A job's steps, fitted to the samples' headers. Some may still need a survey of the events."""

    spec: Prepare
    steps: list[Annotated[AnyStep, Field(discriminator="name")]]
    columns: PerSample[list[int | None]]
    """The column of each compared channel, or None where a sample lacks it."""
    channels: list[str]
    markers: list[str | None]
    left_out: dict[str, Kind]
    is_linear: bool
    """Whether the transform was chosen for linear intensities."""
    is_mass: bool
    is_boolean: bool
    """Whether the files hold only 0 and 1, before any threshold."""
    warnings: list[Notice]

    @property
    def marker_clashes(self) -> list[str]:
        """The messages of the warnings about detectors that carry different markers in different samples."""
        return [warning["message"] for warning in self.warnings if warning["code"] == MARKERS_DIFFER]

    def __reduce__(self) -> tuple[Callable[[str], Self], tuple[str]]:
        """Pickle the preparation as JSON, because pickle cannot look up a generic class such as `PerSample[int]`."""
        return self.model_validate_json, (self.model_dump_json(),)


def fit_preparation(
    spec: Prepare,
    samples: Sequence[DescribedSample],
    gate_files: Mapping[str, Path],
    *,
    may_be_missing: bool = False,
    by_marker: bool = False,
    is_frozen: bool = False,
) -> Preparation:
    """Find the channels and fit every step to the samples' headers, or refuse the request.

    With `may_be_missing`, a sample may lack some of the channels. With `by_marker`, channels are identified by their
    marker, whichever detector carries it.
    """
    cohort = Cohort(spec, samples, gate_files, may_be_missing=may_be_missing, by_marker=by_marker, is_frozen=is_frozen)
    steps: list[AnyStep] = []
    for step_type in reversed(get_args(AnyStep)):
        if step := step_type.fit(cohort):
            steps.insert(0, step)
            cohort.spec = step.resolve(cohort.spec)
    selection = cohort.selection
    return Preparation(
        spec=cohort.spec,
        steps=steps,
        columns=PerSample[list[int | None]].of(cohort.columns, id),
        channels=selection.names,
        markers=selection.markers,
        left_out=cohort.left_out(),
        is_linear=cohort.is_linear,
        is_mass=cohort.scale.of_job.is_mass,
        is_boolean=cohort.is_boolean(),
        warnings=selection.warnings + acquisition_warnings(cohort),
    )


def phrases_of(spec: Prepare) -> list[str]:
    """Return a phrase for each step that does something under a resolved spec, in the order of the steps."""
    return [phrase for step_type in get_args(AnyStep) if (phrase := step_type.phrase(spec))]


class PreparedSample(NamedTuple):
    events: WeightedEvents
    report: PreparationReport
    rows: Ints
    """The rows of the sample that the steps have kept."""


def _operations(steps: Sequence[Step], sample: RawSample, compared: list[int]) -> tuple[list[Operation], list[int]]:
    """Return what each step does to this sample, and the columns that must be read for them."""
    operations: list[Operation] = []
    columns = compared
    for step in reversed(steps):
        if operation := step.operation(sample, columns):
            operations.insert(0, operation)
            columns = operation.columns
    return operations, columns


def apply_steps(steps: Sequence[Step], sample: RawSample, columns: Sequence[int | None]) -> PreparedSample:
    """Run the steps on a sample's events, and return the compared `columns`. A channel that the sample lacks is NaN."""
    stand_in = next(column for column in columns if column is not None)
    operations, read = _operations(steps, sample, [stand_in if column is None else column for column in columns])
    total, given_weights = len(sample.events.values), sample.events.weights
    points, weights = np.empty((total, len(columns))), np.ones(total)
    keys: Array = np.empty(total, np.uint64)
    rows, count = np.empty(total, np.intp), 0
    for block in read_blocks(sample, read):
        for operation in operations:
            operation.apply(block)
        filled = slice(count, count + len(block.rows))
        points[filled], keys[filled], rows[filled] = block.values, block.keys, block.rows
        if given_weights is not None:
            weights[filled] = given_weights[block.rows]
        count = filled.stop
    if not count:
        cause = f" after {sample.last_removal.phrase}" if sample.last_removal else ""
        raise PreparationError(f"'{sample.name}' has no events left{cause}. Leave it out of the job.")
    if None in columns:
        points[:count, [column is None for column in columns]] = np.nan
    events = WeightedEvents(points[:count], weights[:count], keys[:count])
    sample.report.events = int(events.weights.sum()) if given_weights is not None and events.counts_events else count
    return PreparedSample(events, sample.report, rows[:count])
