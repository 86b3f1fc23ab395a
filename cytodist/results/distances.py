"""The results of distances and of diversity."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Literal, NotRequired, Self

import numpy as np
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from cytodist.numeric.arrays import Floats
from cytodist.results.base import EventsResult, Number, Rows
from cytodist.results.description import described_as
from cytodist.results.tables import LabelledTable
from cytodist.specs.jobs import DistancesSpec, DiversitySpec
from cytodist.specs.measures import MeasureSpec
from cytodist.specs.recipe import Recipe
from cytodist.text.json_objects import JsonObject
from cytodist.text.names import distinct_names


class SampleStats(TypedDict):
    summaries_cached: int
    """The number of samples that did not have to be summarised again."""


class PairStats(SampleStats):
    pairs_solved: int
    pairs_cached: int
    pairs_reused: NotRequired[int]
    """The number of pairs that came from reusing an equal earlier job's result. Results from release 0.1 lack this."""


class Diversity(TypedDict):
    measure: Annotated[JsonObject, described_as(MeasureSpec)]
    values: list[Number]
    """The measure's value for each sample."""


@cache
def _measure_reader() -> TypeAdapter[MeasureSpec]:
    return TypeAdapter(MeasureSpec)


def measure_of(row: Diversity) -> MeasureSpec:
    """Return a row's `measure` as a model."""
    return _measure_reader().validate_python(row["measure"])


class RobustParts(TypedDict):
    """How robust correlation split the samples' vectors into a low-rank and a sparse part."""

    rank: int
    sparse: Rows
    sparse_share: list[Number]
    unique_share: NotRequired[list[Number]]
    """The share of each sample that was set aside as sparse, counting only the entries that other samples lack.

    Results from release 0.1 lack this.
    """


def _diversity_table(names: list[str], diversity: list[Diversity]) -> LabelledTable:
    values = np.array([row["values"] for row in diversity], np.float64).T
    return LabelledTable(distinct_names(names), [measure_of(row).label for row in diversity], values)


@dataclass(kw_only=True, eq=False, repr=False)
class DistancesResult(EventsResult):
    """A matrix of distances."""

    kind: Literal["distances"]
    spec: Annotated[JsonObject, described_as(DistancesSpec)]
    """The request, with every default filled in."""
    markers: list[str | None]
    matrix: Annotated[Floats, described_as(list[list[Number]])]
    """A row for each of `samples`, and a column for each of `against`, or else of `samples`. In Python, null is NaN."""
    stats: PairStats
    noise_floor: list[Number] | None = None
    """For each sample, the distance between two random halves of its events."""
    diversity: list[Diversity] | None = None
    against: list[str] | None = None
    against_names: list[str] | None = None
    against_noise_floor: list[Number] | None = None
    tubes: list[list[str]] | None = None
    """With `summary.join`, the ids of the samples that were joined into each row."""
    by_channel: dict[str, Rows] | None = None
    """With the summary `marginals`, a matrix of distances for each channel."""
    standard_error: Rows | None = None
    """The standard error of each distance, if the distances are between densities and were estimated by sampling."""
    robust: RobustParts | None = None

    @classmethod
    def from_fields(cls, fields: Mapping[str, object]) -> Self:
        result = super().from_fields(fields)
        if "matrix" in result:
            result.matrix = np.asarray(result.matrix, np.float64)
        return result

    def with_plain_values(self) -> Self:
        result = super().with_plain_values()
        if np.isinf(self.matrix).any():
            result.matrix = np.where(np.isinf(self.matrix), np.nan, self.matrix)
        return result

    @property
    def request(self) -> DistancesSpec:
        """`spec` as a model."""
        return DistancesSpec.model_validate(self.spec)

    @property
    def recipe(self) -> Recipe:
        """How the samples were prepared, summarised and compared, whether by the request or by a reference."""
        if frozen := self.frozen_recipe:
            return frozen
        request = self.request
        assert request.metric
        return Recipe(prepare=request.prepare, summary=request.summary, metric=request.metric)

    @property
    def can_be_clustered(self) -> bool:
        """Whether the matrix is square, has at least two samples, and has no nulls."""
        return not self.against and len(self.names) > 1 and bool(np.isfinite(self.matrix).all())

    def table(self, part: str | None = None) -> LabelledTable:
        if part in (None, "matrix"):
            columns = self.against_names or self.names
            return LabelledTable(distinct_names(self.names), distinct_names(columns), self.matrix)
        if part == "diversity" and self.diversity:
            return _diversity_table(self.names, self.diversity)
        return super().table(part)


@dataclass(kw_only=True, eq=False, repr=False)
class DiversityResult(EventsResult):
    """How diverse each sample is."""

    kind: Literal["diversity"]
    spec: Annotated[JsonObject, described_as(DiversitySpec)]
    """The request, with every default filled in."""
    markers: list[str | None]
    diversity: list[Diversity]
    stats: SampleStats

    @property
    def request(self) -> DiversitySpec:
        """`spec` as a model."""
        return DiversitySpec.model_validate(self.spec)

    def table(self, part: str | None = None) -> LabelledTable:
        return _diversity_table(self.names, self.diversity) if part in (None, "diversity") else super().table(part)
