"""The results of building, extending and searching a reference."""

from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from cytodist.results.base import EventsResult, Number, Result
from cytodist.results.description import described_as
from cytodist.results.distances import PairStats
from cytodist.specs.jobs import AdditionSpec, NeighborsSpec, ReferenceSpec, RemovalSpec
from cytodist.text.json_objects import JsonObject


@dataclass(kw_only=True, eq=False, repr=False)
class ReferenceResult(EventsResult):
    """A new reference."""

    kind: Literal["reference"]
    spec: Annotated[JsonObject, described_as(ReferenceSpec)]
    """The request, with every default filled in."""
    markers: list[str | None]
    reference: str
    """The new reference's id."""
    nearest: list[Number]
    """Each member's distance to the nearest member of another subject."""
    noise_floor: list[Number] | None = None

    @property
    def request(self) -> ReferenceSpec:
        """`spec` as a model."""
        return ReferenceSpec.model_validate(self.spec)


@dataclass(kw_only=True, eq=False, repr=False)
class AdditionResult(EventsResult):
    """Samples that were added to a reference."""

    kind: Literal["addition"]
    spec: Annotated[JsonObject, described_as(AdditionSpec)]
    markers: list[str | None]
    reference: str
    noise_floor: list[Number] | None = None

    @property
    def request(self) -> AdditionSpec:
        """`spec` as a model."""
        return AdditionSpec.model_validate(self.spec)


@dataclass(kw_only=True, eq=False, repr=False)
class RemovalResult(Result):
    """A member that was taken out of a reference."""

    kind: Literal["removal"]
    spec: Annotated[JsonObject, described_as(RemovalSpec)]
    reference: str

    @property
    def request(self) -> RemovalSpec:
        """`spec` as a model."""
        return RemovalSpec.model_validate(self.spec)


class Neighbor(TypedDict):
    sample: str
    name: str
    distance: float


class ChannelDrift(TypedDict):
    name: str
    marker: str | None
    change: float
    """How far the channel's level is from the members' mean, in transformed units."""
    z: float
    """The change, divided by the members' spread."""


class Verdict(TypedDict):
    """Whether a sample is like a reference's members."""

    unlike_any: bool
    reasons: list[str]
    """Why the sample is unlike any member, if it is."""
    distance_limit: NotRequired[Number]
    """The reference's `distance_limit`, widened if the sample has few events. Results from release 0.1 lack this."""
    percentile: Number
    """The percentile of the distance to the nearest member, among the members' own nearest distances."""
    outside_share: Number
    """The share of events that lie far outside the reference's bins."""
    drift: NotRequired[list[ChannelDrift] | None]
    """Each channel's drift, sorted so that the z furthest from 0 comes first. Results from release 0.1 lack this."""


class Prediction(TypedDict):
    prediction: object
    """The mean or the commonest of the neighbours' values for the metadata key that `predict` names."""
    votes: NotRequired[dict[str, int]]


class Query(Verdict, Prediction):
    """One sample's nearest members, and what they say about it."""

    sample: str
    name: str
    neighbors: list[Neighbor]


@dataclass(kw_only=True, eq=False, repr=False)
class NeighborsResult(EventsResult):
    """Each sample's nearest members of a reference."""

    kind: Literal["neighbors"]
    spec: Annotated[JsonObject, described_as(NeighborsSpec)]
    markers: list[str | None]
    queries: list[Query]
    distance_limit: Number
    """A sample is flagged as `unlike_any` if its nearest member is further away than this."""
    stats: PairStats
    drift_limit: Number = None
    """A sample is also flagged as `unlike_any` if some channel's z is further from 0 than this."""
    noise_floor: list[Number] | None = None

    @property
    def request(self) -> NeighborsSpec:
        """`spec` as a model."""
        return NeighborsSpec.model_validate(self.spec)
