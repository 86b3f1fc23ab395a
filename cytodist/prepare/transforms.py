"""The step that transforms each channel, and the choice of those transforms."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np

from cytodist.errors import PreparationError
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.functions import transformed_by_column
from cytodist.prepare.step import Block, Operation, RawSample, Step
from cytodist.prepare.thresholds import are_all_given
from cytodist.specs.fields import Auto
from cytodist.specs.prepare import Arcsinh, Logicle, Prepare, Transform
from cytodist.text.json import digest
from cytodist.text.messages import quoted


def _asked_transforms(cohort: Cohort) -> list[Transform | Auto]:
    """Return what the request asks for each compared channel."""
    asked, count = cohort.spec.transform, len(cohort.selection.labels)
    by_channel = (
        cohort.by_channel(asked, "transform") if isinstance(asked, dict) else dict.fromkeys(range(count), asked)
    )
    if are_all_given(cohort) and not cohort.spec.normalize:  # Such thresholds are in the file's units.
        return ["none"] * count
    return [by_channel.get(channel, "auto") for channel in range(count)]


def _fitted_logicle(asked: Logicle, cohort: Cohort, columns: Sequence[int | None]) -> Logicle:
    """Put the top of the scale above nearly all samples' values, and fit the linear part to the negative events."""
    brightest = np.quantile([markers.brightest for markers in cohort.scale.of_samples], 0.9, method="higher")
    bits = math.ceil(math.log2(min(max(brightest, 2**18), 1e14)))
    top = 2.0**bits if asked.t == "auto" else asked.t
    negative = -min(channel.profile.p02 for _, channel in cohort.scale.channels_at(columns))
    width = (asked.m - math.log10(top / negative)) / 2 if negative > 0 else 0.0
    width = min(round(max(width, 0.0), 2), (asked.m - asked.a) / 2) if asked.w == "auto" else asked.w
    return asked.model_copy(update={"t": top, "w": width})


def _chosen_transform(asked: Transform | Auto, cohort: Cohort, channel: int) -> Transform:
    """Replace each `auto` in the transform of one compared channel."""
    label, columns = cohort.selection.labels[channel], [own[channel] for own in cohort.columns]
    if asked == "auto":
        asked = Arcsinh() if cohort.scale.is_channel_linear(label, columns) else "none"
    if isinstance(asked, Arcsinh) and asked.cofactor == "auto":
        return Arcsinh(cofactor=cohort.scale.cofactor_of(columns))
    return _fitted_logicle(asked, cohort, columns) if isinstance(asked, Logicle) else asked


def _phrase(transform: Transform | Auto) -> str:
    return "left on the scale of the files" if isinstance(transform, str) else f"transformed with {transform.phrase}"


class TransformStep(Step, frozen=True):
    name: Literal["transform"] = "transform"
    transforms: list[Transform]
    """One for each compared channel."""
    is_applied: bool
    """False with thresholds, which use the transforms only to look for valleys, and if normalisation applies them."""

    @classmethod
    def fit(cls, cohort: Cohort) -> Self:
        asked, labels = _asked_transforms(cohort), cohort.selection.labels
        chosen = [_chosen_transform(transform, cohort, channel) for channel, transform in enumerate(asked)]
        # Equal transforms become one object, because that is quicker to compare.
        chosen = [chosen[chosen.index(transform)] for transform in chosen]
        automatic = [channel for channel, transform in enumerate(asked) if transform == "auto"]
        linear = [labels[channel] for channel in automatic if chosen[channel] != "none"]
        done = [labels[channel] for channel in automatic if chosen[channel] == "none"]
        if done and linear:
            raise PreparationError(
                f"{quoted(done, 30)} are transformed already, but {quoted(linear, 30)} are linear. Choose one kind "
                "of channel with prepare.channels, or give prepare.transform for each channel of one kind."
            )
        cohort.is_linear = bool(linear)
        return cls(transforms=chosen, is_applied=cohort.spec.thresholds is None and not cohort.spec.normalize)

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        if spec.thresholds:
            return None
        if not isinstance(spec.transform, dict):
            return _phrase(spec.transform)
        channels_by_phrase = defaultdict(list)
        for channel, transform in spec.transform.items():
            channels_by_phrase[_phrase(transform)].append(channel)
        return " or ".join(f"{phrase} for {', '.join(channels)}" for phrase, channels in channels_by_phrase.items())

    def key(self, index: int) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        """A hash of the transforms, which is the same whether the request gave them or they were chosen."""
        return digest(self.transforms, self.is_applied)

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation | None:
        def apply(block: Block) -> None:
            block.values = transformed_by_column(block.values, self.transforms)

        return Operation(wanted, apply) if self.is_applied else None

    def resolve(self, spec: Prepare) -> Prepare:
        by_channel = dict(zip(spec.channels or [], self.transforms, strict=True))
        is_uniform = self.transforms.count(self.transforms[0]) == len(self.transforms)
        return spec.model_copy(update={"transform": self.transforms[0] if is_uniform else by_channel})
