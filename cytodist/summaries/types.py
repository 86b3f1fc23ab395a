"""The kinds of summary, and the models that a cohort's summaries share. A summary's weights add up to 1."""

from typing import TypeVar

from msgspec import Struct

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.summaries.cut_trees import CutTree

T = TypeVar("T")


class Moments(Struct, tag=True):
    """The channels' means, or the matrix of their second moments as one row."""

    values: Floats


class Histogram(Struct, tag=True):
    """A sample's share of events in each shared bin that it fills."""

    bins: Ints
    """In ascending order."""
    weights: Floats
    points: Floats | None = None
    """Where each weight sits, unless that is the model's centre of its bin."""
    outside_shares: Floats | None = None
    """The share of events that lie far outside their bin: in each channel, and last in any channel."""


class PointSet(Struct, tag=True):
    """Weighted points: events, the centres of a sample's own bins, or the kernels of a density."""

    points: Floats
    weights: Floats
    repeated_weights: Floats | None = None
    """The weights once a short sample has been repeated up to a fixed count, as the thesis does for EMD."""

    @property
    def emd_weights(self) -> Floats:
        return self.weights if self.repeated_weights is None else self.repeated_weights


class SortedChannels(Struct, tag=True):
    """Each channel's own distribution. Both arrays have a row for each channel."""

    values: Floats
    cumulative_weights: Floats


Summary = Moments | Histogram | PointSet | SortedChannels


class Grid(Struct, tag=True):
    """Equal-sized bins. Only the cells that the cohort fills are bins, each known by a hash of its coordinates."""

    low: Floats
    width: Floats
    divisions: int
    cells: Array
    """The hashes, in ascending order."""


class NearestMean(Struct, tag=True):
    """An event belongs to the bin of the nearest mean."""

    means: Floats


BinRule = CutTree | Grid | NearestMean
"""How an event is assigned to a bin."""


class BinModel(Struct, tag=True):
    """Bins that were fitted on a cohort. The arrays have a row for each bin, and a column for each channel."""

    rule: BinRule
    centres: Floats
    radii: Floats
    """An event that is further than this from the centre, in some channel, counts as outside its bin."""
    shares: Floats
    """Each bin's share of the pooled events."""
    regions: Ints | None = None
    """For own centres, nested groups of neighbouring bins. This has a row for each level, and a column for each bin."""


class Bandwidths(Struct, tag=True):
    """The width of a density's kernels in each channel."""

    values: Floats


class BoundingBox(Struct, tag=True):
    low: Floats
    width: Floats


Model = BinModel | Bandwidths | BoundingBox | None


def expect(value: object, kind: type[T]) -> T:
    """Narrow a summary or a model to the type that its spec always gives."""
    assert isinstance(value, kind), f"Expected {kind.__name__}, not {type(value).__name__}"
    return value


def as_point_set(summary: Summary, model: Model) -> PointSet:
    """Return the weighted points of a summary that has them."""
    if isinstance(summary, Histogram):
        points = expect(model, BinModel).centres[summary.bins] if summary.points is None else summary.points
        return PointSet(points, summary.weights)
    return expect(summary, PointSet)
