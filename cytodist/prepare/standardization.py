"""The step that standardises each channel: it subtracts a mean and divides by a spread."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from cytodist.errors import PreparationError
from cytodist.numeric.arrays import Floats
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.step import Block, Operation, RawSample, SurveyingStep
from cytodist.sample import SampleInfo, distinct_by_hash
from cytodist.specs.prepare import Prepare, Standardizing
from cytodist.text.json import digest
from cytodist.text.messages import quoted


class ChannelMoments(Struct):
    means: Floats
    variances: Floats


class StandardizationStep(SurveyingStep[ChannelMoments], frozen=True):
    """Standardises the compared channels.

    `means` and `spreads` have an item for each channel. They are empty until the survey, unless the request gives them.
    """

    name: Literal["standardization"] = "standardization"
    means: list[float] = []
    spreads: list[float] = []
    is_surveyed: bool = False

    @classmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        asked, labels = cohort.spec.standardize, cohort.selection.labels
        if not isinstance(asked, Standardizing):
            return cls() if asked else None
        means, spreads = cohort.by_channel(asked.mean, "standardize"), cohort.by_channel(asked.spread, "standardize")
        if missing := [label for c, label in enumerate(labels) if c not in means or c not in spreads]:
            raise PreparationError(f"prepare.standardize needs a mean and a spread for {quoted(missing)}.")
        return cls(means=[means[c] for c in sorted(means)], spreads=[spreads[c] for c in sorted(spreads)])

    @property
    def needs_survey(self) -> bool:
        return not self.means

    @property
    def findings_type(self) -> type[ChannelMoments]:
        return ChannelMoments

    def survey(self, sample: RawSample, prepare: Callable[[], WeightedEvents]) -> ChannelMoments:
        events = prepare()
        means = events.shares @ events.points
        return ChannelMoments(means, events.shares @ (events.points - means) ** 2)

    def refit(self, findings: Sequence[ChannelMoments], samples: Sequence[SampleInfo]) -> Self:
        """Take the whole cohort's mean and standard deviation, with each sample counting the same."""
        distinct = [findings[index] for index in distinct_by_hash(samples)]
        means, variances = np.array([own.means for own in distinct]), np.array([own.variances for own in distinct])
        mean, spread = np.nanmean(means, axis=0), np.sqrt(np.nanmean(variances, axis=0) + np.nanvar(means, axis=0))
        is_constant = spread <= np.maximum(1e-13 * np.abs(mean), 1e-100)
        spread = np.where(is_constant, 1.0, np.minimum(spread, 1e100))
        return type(self)(means=mean.tolist(), spreads=spread.tolist(), is_surveyed=True)

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        return "standardised by the cohort's mean and standard deviation" if spec.standardize else None

    def key(self, index: int) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        """A hash of the means and spreads. `is_surveyed` is left out, because it does not change the events."""
        return digest(self.means, self.spreads)

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation:
        def apply(block: Block) -> None:
            block.values -= self.means
            block.values /= self.spreads

        return Operation(wanted, apply)

    def resolve(self, spec: Prepare) -> Prepare:
        if not self.is_surveyed:
            return spec
        mean, spread = (dict(zip(spec.channels or [], values, strict=True)) for values in (self.means, self.spreads))
        return spec.model_copy(update={"standardize": Standardizing(mean=mean, spread=spread)})
