"""The kinds of summary, and the models that a cohort's summaries share. A summary's weights add up to 1."""

from typing import TypeVar

from msgspec import Struct

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.cut_trees import CutTree

T = TypeVar("T")


class Moments(Struct, tag=True):
    """The channels' means, or the matrix of their second moments flattened into a vector."""

    values: Floats


class Histogram(Struct, tag=True):
    """A sample's share of events in each shared bin that it fills."""

    bins: Ints
    """The indexes of the bins that the sample fills, in ascending order."""
    weights: Floats
    points: Floats | None = None
    """The position of each weight. None means that each weight sits at the model's centre of its bin."""
    outside_shares: Floats | None = None
    """The share of events that lie far outside their bin. There is an entry for each channel, and a last entry for the
    events that are outside in any channel."""


class PointSet(Struct, tag=True):
    """Weighted points: events, the centres of a sample's own bins, or the kernels of a density."""

    points: Floats
    weights: Floats
    repeated_weights: Floats | None = None
    """The weights after a small sample's events have been repeated up to a fixed count, as the thesis does for EMD."""

    @property
    def emd_weights(self) -> Floats:
        return self.weights if self.repeated_weights is None else self.repeated_weights


class SortedChannels(Struct, tag=True):
    """Each channel's own distribution. Both arrays have a row for each channel."""

    values: Floats
    cumulative_weights: Floats


Summary = Moments | Histogram | PointSet | SortedChannels


class Grid(Struct, tag=True):
    """Equal-sized bins. Only the grid cells that the cohort fills are bins. A hash of its coordinates names each."""

    low: Floats
    width: Floats
    divisions: int
    cells: Array
    """The hashes of the filled grid cells, in ascending order."""


class NearestMean(Struct, tag=True):
    """The rule of k-means bins: an event belongs to the bin with the nearest mean."""

    means: Floats


BinRule = CutTree | Grid | NearestMean
"""How an event is assigned to a bin."""


class BinModel(Struct, tag=True):
    """Bins that were fitted on a cohort. The arrays have a row for each bin, and a column for each channel."""

    rule: BinRule
    centres: Floats
    radii: Floats
    """An event counts as outside its bin if, in some channel, it is further than this from the bin's centre."""
    shares: Floats
    """Each bin's share of the pooled events."""
    regions: Ints | None = None
    """The region of each bin (columns) at each level (rows). A region is a group of neighbouring bins. Only models for
    own centres have regions."""


class Bandwidths(Struct, tag=True):
    """The width of a density's kernels in each channel."""

    values: Floats


class BoundingBox(Struct, tag=True):
    """The range of the cohort's events in each channel."""

    low: Floats
    width: Floats


Model = BinModel | Bandwidths | BoundingBox | None


def expect(value: object, kind: type[T]) -> T:
    """Return a summary or a model as the type `kind`, asserting that it has that type. Its spec fixes the type."""
    assert isinstance(value, kind), f"Expected {kind.__name__}, not {type(value).__name__}"
    return value


def as_point_set(summary: Summary, model: Model) -> PointSet:
    """Return a histogram or a point set as weighted points. Other kinds of summary have no points."""
    if isinstance(summary, Histogram):
        points = expect(model, BinModel).centres[summary.bins] if summary.points is None else summary.points
        return PointSet(points, summary.weights)
    return expect(summary, PointSet)
