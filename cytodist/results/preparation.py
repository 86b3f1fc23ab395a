"""What a result says about clean-up and batch normalisation."""

from typing import Annotated, NotRequired

from typing_extensions import TypedDict

from cytodist.results.description import described_as
from cytodist.specs.cleaning import Boundary, BoundaryStep, CleaningStep
from cytodist.text.json_objects import JsonObject


class SkippedStep(TypedDict):
    step: CleaningStep
    reason: str
    samples: NotRequired[list[str]]
    """The samples for which the step was skipped. This is absent if it was skipped for all."""


class Stretch(TypedDict):
    """A disturbed stretch of a run, which was removed. Its ends are in the units of the file's time channel."""

    sample: str
    start: float
    end: float


class AppliedBoundary(TypedDict):
    step: BoundaryStep
    boundary: Annotated[JsonObject, described_as(Boundary)]
    samples: NotRequired[list[str]]
    """The samples to which the boundary was applied. This is absent if it was applied to all."""


class Cleaning(TypedDict):
    """What clean-up did, and what it left alone."""

    stretches: list[Stretch]
    boundaries: list[AppliedBoundary]
    skipped: list[SkippedStep]


class BatchEffect(TypedDict):
    before: float | None
    after: float | None
    """The share of the variation between samples that the batch explains. It is null if there is one batch."""
    shift: float
    """How far normalisation moved an event on average, on the transformed scale."""


class ChannelBatchEffect(BatchEffect):
    name: str
    marker: str | None


class Normalization(BatchEffect):
    """The batch effect over all channels, and in each."""

    batches: list[str]
    channels: list[ChannelBatchEffect]
