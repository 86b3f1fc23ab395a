"""Argument types for the library and the client. A part of a request is a model, or a dictionary like its JSON."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from cytodist.specs.jobs import Candidate
from cytodist.specs.measures import BaseMeasure
from cytodist.specs.metrics import BaseMetric
from cytodist.specs.prepare import Aliases, Prepare
from cytodist.specs.summaries import BaseSummary

PrepareLike = Prepare | Mapping[str, object]
RenamingLike = Aliases | Mapping[str, object]
SummaryLike = BaseSummary | Mapping[str, object]
MetricLike = BaseMetric | Mapping[str, object]
MeasuresLike = Sequence[BaseMeasure | Mapping[str, object]]
CandidatesLike = Sequence[Candidate | Mapping[str, object]]
DepthLike = int | Literal["smallest"]
Progress = Callable[[int, int], object]
"""A callback that gets the number of finished tasks and the total number of tasks."""
