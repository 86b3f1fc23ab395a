"""Which events clean-up removes."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from cytodist.specs.base import Name, Spec
from cytodist.specs.fields import Value

BoundaryStep = Literal["beads", "debris", "doublets", "viability"]
CleaningStep = Literal["time", "margins", BoundaryStep]
Switch = Literal["auto", "none"] | Annotated[bool, Field(strict=True)]
"""With a gate, "auto" switches off all steps but time and margins. True runs a step even then."""


def _is_empty(value: object) -> bool:
    return value is None or value == []


class Steadiness(Spec):
    """How far a run may stray before a stretch of it is removed."""

    tolerance: float = Field(
        0.12, ge=0.05, le=0.7, description="The share of events that may cross one of a channel's usual quartiles"
    )


class Margins(Spec):
    """Events that reach one of these values, before compensation, are off the scale."""

    min: dict[Name, Value] = {}
    max: dict[Name, Value] = {}


class Boundary(Spec):
    """Keeps the events from `min` to `max`, in the file's units. Without either, the boundary is fitted."""

    channel: Name
    over: Name | None = Field(None, description="Divide the channel by this one", exclude_if=_is_empty)
    also: list[Name] = Field(
        [], max_length=16, description="Take each event's lowest value in the channel and these", exclude_if=_is_empty
    )
    min: Value | None = Field(None, exclude_if=_is_empty)
    max: Value | None = Field(None, exclude_if=_is_empty)
    fitted_at: Value | None = Field(
        None,
        description="Where the boundary was fitted. It applies only to samples for which a cut there is safe. Leave "
        "this out to apply it to all samples.",
        exclude_if=_is_empty,
    )

    @property
    def channels(self) -> tuple[str, ...]:
        return self.channel, *self.also, *filter(None, [self.over])

    @property
    def has_limit(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def without_limits(self) -> "Boundary":
        return Boundary(channel=self.channel, over=self.over, also=self.also)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("A boundary's min is above its max")
        if self.fitted_at is not None and not self.has_limit:
            raise ValueError("A boundary with fitted_at needs a min or a max")
        return self


Boundaries = Boundary | Annotated[list[Boundary], Field(min_length=1, max_length=10_000)]
"""In a list, each sample takes the first boundary that suits it."""


class Clean(Spec):
    """The steps of clean-up. Each can be switched off, left automatic, or given its boundary."""

    time: Switch | Steadiness = "auto"
    margins: Switch | Margins = "auto"
    beads: Switch | Boundaries = "auto"
    debris: Switch | Boundaries = "auto"
    doublets: Switch | Boundaries = "auto"
    viability: Switch | Name | Boundaries = Field("auto", description="A text names the channel or marker of the dye")

    @field_validator("beads", "debris", "doublets", "viability", mode="before")
    @classmethod
    def _object_as_boundary(cls, given: object) -> object:
        """An object can only be a boundary, so its mistakes are named without those of the other choices."""
        return Boundary.model_validate(given) if isinstance(given, dict) else given

    def setting(self, step: CleaningStep) -> Switch | str | Steadiness | Margins | Boundaries:
        match step:
            case "time":
                return self.time
            case "margins":
                return self.margins
            case "beads":
                return self.beads
            case "debris":
                return self.debris
            case "doublets":
                return self.doublets
            case "viability":
                return self.viability

    def is_off(self, step: CleaningStep) -> bool:
        return self.setting(step) in (False, "none")

    def boundaries(self, step: BoundaryStep) -> list[Boundary]:
        """Return the boundaries that are given for a step. A dye's name counts as a boundary with no limit."""
        given = self.setting(step)
        if isinstance(given, str) and given not in ("auto", "none"):
            return [Boundary(channel=given)]
        return given if isinstance(given, list) else [given] if isinstance(given, Boundary) else []

    @model_validator(mode="after")
    def _all_or_none_fitted(self) -> Self:
        for given in (self.beads, self.debris, self.doublets, self.viability):
            if isinstance(given, list) and len({boundary.has_limit for boundary in given}) > 1:
                raise ValueError("In a list of boundaries, give a min or a max for all of them or for none")
        return self
