"""The result of a contrast."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typing_extensions import TypedDict

from cytodist.results.base import EventsResult, Number
from cytodist.results.description import described_as
from cytodist.results.explanation import MarkerShare
from cytodist.specs.jobs import ContrastSpec
from cytodist.text.json_objects import JsonObject

FindingKind = Literal["marker", "abundance", "state"]


class Finding(TypedDict):
    kind: FindingKind
    """A marker's level in all cells, a population's share of the cells, or a marker's level within a population."""
    channel: str | None
    marker: str | None
    population: int | None
    group: str
    """The group that is compared with the baseline. For a trend, it is the highest value."""
    effect: float
    """Above 0 is higher than the baseline. It is in transformed units, or for an abundance in log odds."""
    p_value: float
    q_value: float
    description: str
    values: list[Number]
    """What was tested in each sample: the population's share, or the marker's mean. It is null without such cells."""


class CellPopulation(TypedDict):
    id: int
    """The population's index in `populations`. Population 0 holds all cells."""
    name: str
    parent: int | None
    is_main: bool
    """Whether this is one of the main lineages, which together hold each cell once."""
    centre: list[float]
    shares: list[float]
    """The population's share of each sample's cells."""
    medians: list[list[Number]] | None
    """Each sample's median in each channel. All cells, the main lineages and those with a finding have these."""


class PopulationShare(TypedDict):
    population: int
    share: float


class Detectable(TypedDict):
    """The smallest changes that would be found four times out of five, for the median marker or main lineage."""

    marker: Number
    state: Number
    abundance: Number


class Comparison(TypedDict):
    group: str
    distance: float
    """The earth mover's distance between the group's average sample and the baseline's. It includes chance."""
    markers: list[MarkerShare]
    populations: list[PopulationShare]
    """Each main lineage's share of the distance, largest first."""
    detectable: Detectable


@dataclass(kw_only=True, eq=False, repr=False)
class ContrastResult(EventsResult):
    """Which cells differ between groups of samples."""

    kind: Literal["contrast"]
    spec: Annotated[JsonObject, described_as(ContrastSpec)]
    """The request, with every default filled in."""
    markers: list[str | None]
    summary: str
    """The answer in a sentence or two, with how large a change could have been missed."""
    findings: list[Finding]
    """The changes that pass the false discovery rate, strongest first."""
    populations: list[CellPopulation]
    comparisons: list[Comparison]
    groups: list[str]
    """Each sample's group, as it was tested."""
    baseline: str
    is_trend: bool
    units: int
    """The number of samples or subjects that count as observations."""
    tests: int

    @property
    def request(self) -> ContrastSpec:
        """`spec` as a model."""
        return ContrastSpec.model_validate(self.spec)
