"""Recipes. A recipe is the preparation, the summary and the metric that turn samples into distances."""

from pydantic import Field, field_validator

from cytodist.specs.base import Spec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import SummarySpec


class Recipe(Spec):
    """How samples are prepared, summarised and compared."""

    prepare: Prepare
    summary: SummarySpec
    metric: MetricSpec

    @field_validator("prepare", mode="before")
    @classmethod
    def _uncleaned_unless_stated(cls, prepare: object) -> object:
        """A recipe that release 0.1 stored says nothing of clean-up, and had none."""
        return {"clean": "none"} | prepare if isinstance(prepare, dict) else prepare


class FrozenRecipe(Recipe):
    """A recipe with every automatic choice filled in, and a description of the samples that it was made for."""

    channels: list[str]
    markers: list[str | None]
    is_linear: bool = Field(description="Whether the transform was chosen for linear intensities")
    is_mass: bool = Field(description="Whether the samples were from a mass cytometer")
