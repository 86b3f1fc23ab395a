"""The result of an analysis."""

from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from cytodist.results.base import Number, Result
from cytodist.results.description import described_as
from cytodist.results.tables import LabelledTable
from cytodist.specs.jobs import AnalysisSpec
from cytodist.text.json_objects import JsonObject
from cytodist.text.names import distinct_names

Unit = Literal["sample", "subject", "subject_and_group"]


class Ordination(TypedDict):
    """Principal coordinates."""

    coordinates: list[list[float]]
    """A row for each sample, and a column for each axis."""
    variance_explained: list[float]


class Dendrogram(TypedDict):
    linkage: list[list[float]]
    """The table of merges, as SciPy's `linkage` gives it."""
    order: list[int]
    """The samples' indexes from the first leaf to the last."""
    newick: str


class Spread(TypedDict):
    """The test of whether the groups differ in spread."""

    by_group: dict[str, Number]
    """Each group's root mean square distance from its centre."""
    p_value: Number


class PermanovaTest(TypedDict):
    """The PERMANOVA test of one metadata key. Results from release 0.1 have only the required fields."""

    key: str
    f: Number
    r_squared: Number
    """The share of all variation that the key explains. What both group and batch could explain goes to the batch."""
    p_value: Number
    r_squared_alone: NotRequired[Number]
    """The share of all variation that the key explains when the other key is ignored."""
    least_p_value: NotRequired[Number]
    """The smallest p-value that the design allows."""
    reason: NotRequired[str | None]
    """Why there is no p-value."""
    unit: NotRequired[Unit]
    """What counts as one observation. Several samples of one unit are averaged."""
    spread: NotRequired[Spread]


class PermanovaTests(TypedDict, total=False):
    group: PermanovaTest
    batch: PermanovaTest


class AssayVariation(TypedDict):
    """How strongly the samples cluster by batch."""

    score: Number
    """The score is 0 if batches do not matter, and falls as samples lie nearer to others of their own batch."""
    p_value: Number


@dataclass(kw_only=True, eq=False, repr=False)
class AnalysisResult(Result):
    """Ordination, clustering and tests on a matrix of distances."""

    kind: Literal["analysis"]
    spec: Annotated[JsonObject, described_as(AnalysisSpec)]
    ordination: Ordination
    dendrogram: Dendrogram
    permanova: PermanovaTests
    assay_variation: AssayVariation | None
    neighbor_correlation: Number
    """The correlation of each sample's outcome with its nearest neighbour's."""
    neighbor_accuracy: Number
    """The share of samples whose nearest neighbour has the same outcome."""

    @property
    def request(self) -> AnalysisSpec:
        """`spec` as a model."""
        return AnalysisSpec.model_validate(self.spec)

    @property
    def group_allows_for_batch(self) -> bool:
        """Whether both keys were tested, each allowing for the other. Release 0.1 tested each key alone."""
        return "group" in self.permanova and "batch" in self.permanova and "unit" in self.permanova["group"]

    def table(self, part: str | None = None) -> LabelledTable:
        if part not in (None, "ordination"):
            return super().table(part)
        values = np.array(self.ordination["coordinates"], np.float64)
        return LabelledTable(distinct_names(self.names), [f"PCo{axis + 1}" for axis in range(values.shape[1])], values)
