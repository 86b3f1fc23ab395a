"""The step that drops events with a value that no instrument could have given."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from cytodist.prepare.cohort import Cohort
from cytodist.prepare.scale import IMPOSSIBLE_IF_TRANSFORMED, MAX_TRANSFORMED
from cytodist.prepare.step import Block, Operation, PreparationReport, RawSample, Removal, Step
from cytodist.specs.prepare import Prepare
from cytodist.text.messages import Notice, warn_about

IMPOSSIBLE = Removal("impossible", 'dropping impossible values (set prepare.impossible to "keep" to keep them)')
FACTOR_IF_LINEAR, FACTOR_IF_TRANSFORMED = 1e5, 8
"""A value is impossible if its magnitude is more than this many times that of the sample's other values."""


def _limit(cohort: Cohort, index: int) -> float | None:
    """Return the magnitude above which a sample's values are impossible, or None if no value is that large."""
    markers = cohort.scale.of_samples[index]
    profiles = [cohort.headers[index].channels[column].profile for column in cohort.used_columns[index]]
    extent = max(1.0, markers.brightest, -markers.lowest, *(max(profile.high, -profile.low) for profile in profiles))
    if markers.top <= MAX_TRANSFORMED and cohort.scale.is_transformed(index) and cohort.spec.transform == "none":
        limit = max(FACTOR_IF_TRANSFORMED * extent, IMPOSSIBLE_IF_TRANSFORMED)
    else:
        limit = FACTOR_IF_LINEAR * max(extent, markers.scatter_top)
    return limit if any(max(profile.highest, -profile.lowest) > limit for profile in profiles) else None


class ImpossibleValuesStep(Step, frozen=True):
    name: Literal["impossible"] = "impossible"
    limits: list[float | None]

    @classmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        if cohort.spec.impossible == "keep":
            return None
        return cls(limits=[_limit(cohort, index) for index in range(len(cohort.samples))])

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        return None  # Hardly any sample has such events, and a warning names each one that does.

    def key(self, index: int) -> str:
        return str(self.limits[index])

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation | None:
        limit = self.limits[sample.index]
        if limit is None:
            return None

        def apply(block: Block) -> None:
            block.keep_only(np.abs(block.values).max(axis=1) <= limit, IMPOSSIBLE)

        return Operation(wanted, apply)

    def warnings(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
        return warn_about(
            IMPOSSIBLE.counts_in(reports),
            "impossible_events",
            "Events with a value that is impossibly far beyond all the others were dropped",
        )
