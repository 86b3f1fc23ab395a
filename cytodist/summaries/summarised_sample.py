"""All that a job or a reference keeps of one sample's events."""

import math

from msgspec import Struct

from cytodist.prepare.step import PreparationReport
from cytodist.summaries.levels import ChannelLevels
from cytodist.summaries.types import Summary


class SummarisedSample(Struct):
    summary: Summary
    report: PreparationReport
    noise_floor: float = math.nan
    """NaN if the noise floor was not measured, or cannot be measured."""
    levels: ChannelLevels | None = None
    """Only a reference's members and queries have levels. Members that were added by cytodist 0.1 have none."""
