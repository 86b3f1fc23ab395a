"""The result of an explanation."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typing_extensions import TypedDict

from cytodist.results.base import EventsResult, Number
from cytodist.results.description import described_as
from cytodist.specs.jobs import ExplanationSpec
from cytodist.text.json_objects import JsonObject

Direction = Literal["up", "down", "both", "none"]


class MarkerShare(TypedDict):
    name: str
    marker: str | None
    share: float
    """The marker's share of the distance. The shares add up to 1."""
    shift: float
    """The net change from the first sample to the second."""
    direction: Direction


# `from` is a Python keyword, so this TypedDict cannot be written as a class.
# `from` and `to` are the mean positions of the moved cells before and after the move.
Move = TypedDict(
    "Move", {"description": str, "mass": float, "share": float, "from": dict[str, float], "to": dict[str, float]}
)


@dataclass(kw_only=True, eq=False, repr=False)
class ExplanationResult(EventsResult):
    """Which markers, and which moves of cells, make up the distance from one sample to another."""

    kind: Literal["explanation"]
    spec: Annotated[JsonObject, described_as(ExplanationSpec)]
    """The request, with every default filled in."""
    distance: float
    noise_floor: Number
    """The mean of the two samples' noise floors."""
    p_value: Number
    p_value_means: str
    """A note for the reader on what the p-value does and does not test."""
    markers: list[MarkerShare]
    """Each marker's share of the distance, largest first."""
    moves: list[Move]
    distance_over_noise: Number = None
    noise_floors: list[Number] | None = None

    @property
    def request(self) -> ExplanationSpec:
        """`spec` as a model."""
        return ExplanationSpec.model_validate(self.spec)
