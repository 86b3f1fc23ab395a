"""The types in which Python programs give the parts of a request: as a dictionary like the JSON, or as a model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from cytodist.specs.jobs import Candidate
from cytodist.specs.measures import BaseMeasure
from cytodist.specs.metrics import BaseMetric
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import BaseSummary

PrepareLike = Prepare | Mapping[str, object]
SummaryLike = BaseSummary | Mapping[str, object]
MetricLike = BaseMetric | Mapping[str, object]
MeasuresLike = Sequence[BaseMeasure | Mapping[str, object]]
CandidatesLike = Sequence[Candidate | Mapping[str, object]]
DepthLike = int | Literal["smallest"]
Progress = Callable[[int, int], object]
"""Called with the number of tasks that are done, and the number in all."""
