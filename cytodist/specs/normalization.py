"""How batches are aligned with each other."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from cytodist.sample import Metadata
from cytodist.specs.base import Name, Spec
from cytodist.specs.fields import Value

Share = Annotated[float, Field(ge=0, le=1)]


class Curve(Spec):
    """A rising curve on the transformed scale. Beyond its ends, values are shifted as at the nearer end."""

    start: Value
    end: Value
    values: list[Value] = Field(
        min_length=2, max_length=256, description="What evenly spaced values from `start` to `end` become"
    )

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.end <= self.start or any(later < earlier for earlier, later in pairwise(self.values)):
            raise ValueError("A curve must end after it starts, and its values must not fall")
        return self


class TargetGroup(Spec):
    """What the samples with one value of `keep` look like. Each list has an item for each population."""

    weight: Share
    shares: list[Share]
    quantiles: list[list[list[Value]]] = Field(description="For each population and channel, evenly spaced quantiles")


class Target(Spec):
    """What batches are aligned to. A reference fills this in."""

    channels: list[Name] = Field(min_length=1)
    centres: list[list[Value]] = Field(min_length=1, max_length=256, description="The centre of each population")
    spreads: list[Share] = Field(description="How much each population's share varies among the samples of a batch")
    valleys: list[list[Value]] = Field(description="For each channel, the valleys of its density")
    groups: dict[str, TargetGroup] = Field(min_length=1)

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        groups = self.groups.values()
        tables = [table for group in groups for table in group.quantiles]
        by_population = {len(self.centres), len(self.spreads), *(len(g.shares) for g in groups)}
        by_population |= {len(group.quantiles) for group in groups}
        by_channel = {len(self.channels), len(self.valleys), *map(len, self.centres), *map(len, tables)}
        quantiles = {len(row) for table in tables for row in table}
        if any(len(sizes) != 1 for sizes in (by_population, by_channel, quantiles)):
            raise ValueError("The target's lists must agree in their numbers of populations, channels and quantiles")
        if quantiles == {0} or not all(group.weight and any(group.shares) for group in groups):
            raise ValueError("Each of the target's groups needs a weight, shares and quantiles")
        return self


class Normalize(Spec):
    """Aligns the batches, with one rising curve for each batch and channel."""

    by: Name = Field(description="The metadata key of the batch")
    controls: Metadata | None = Field(
        None, min_length=1, description="Fit the curves only on the samples whose metadata has these keys and values"
    )
    keep: Name | None = Field(None, description="A metadata key whose differences must survive")
    curves: dict[str, dict[Name, Curve]] = Field(
        {}, description="The curves by batch and channel. Those of other batches are fitted."
    )
    target: Target | None = Field(None, exclude_if=lambda target: target is None)
