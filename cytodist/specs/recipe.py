"""Recipes. A recipe is all that is done to samples to get their distances."""

from pydantic import Field

from cytodist.specs.base import Spec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import SummarySpec


class Recipe(Spec):
    """How samples are prepared, summarised and compared."""

    prepare: Prepare
    summary: SummarySpec
    metric: MetricSpec


class FrozenRecipe(Recipe):
    """A recipe with nothing left to choose, and the kind of samples that it was made for."""

    channels: list[str]
    markers: list[str | None]
    is_linear: bool = Field(description="Whether the transform was chosen for linear intensities")
    is_mass: bool = Field(description="Whether the samples were from a mass cytometer")
