"""The ways to summarise a sample's events."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cytodist.limits import MAX_BINS, MAX_KERNEL_EVENTS
from cytodist.specs.base import DescribedMethod, Form, Name, Seed, setting
from cytodist.specs.fields import Positive

Bins = Annotated[int, Field(ge=1, le=MAX_BINS)]


class BaseSummary(DescribedMethod):
    FORM: ClassVar[Form]
    NEEDS_FITTING: ClassVar[bool] = False

    @property
    def form(self) -> Form:
        return self.FORM

    @property
    def is_binned(self) -> bool:
        return self.form in (Form.SHARED_BINS, Form.OWN_BINS)

    @property
    def is_fitted(self) -> bool:
        """Whether a model, such as a set of bins, is first fitted on the whole cohort."""
        return self.NEEDS_FITTING and self.form is not Form.OWN_BINS

    @property
    def has_own_centres(self) -> bool:
        """Whether the bins are shared, but each sample has its own centre in each bin."""
        return False

    def size(self, events: int, channels: int) -> int:
        """Return how many points or numbers the summary of one sample can have."""
        return events


class FirstMoment(BaseSummary):
    """Each channel's mean. `join` is a metadata key: tubes with the same value for it are joined into one specimen."""

    FORM = Form.VECTOR
    type: Literal["first_moment"] = "first_moment"
    join: Name | None = None

    def size(self, events: int, channels: int) -> int:
        return channels

    @property
    def phrase(self) -> str:
        return "the mean of each channel"


class SecondMoment(BaseSummary):
    """The matrix of second moments, which holds the mean product of every pair of channels."""

    FORM = Form.VECTOR
    type: Literal["second_moment"] = "second_moment"

    def size(self, events: int, channels: int) -> int:
        return channels**2

    @property
    def phrase(self) -> str:
        return "its matrix of second moments"


class Boolean(BaseSummary):
    """The share of events with each pattern of 0s and 1s."""

    FORM = Form.SHARED_BINS
    type: Literal["boolean"] = "boolean"

    def size(self, events: int, channels: int) -> int:
        return min(events, 1 << channels)

    @property
    def phrase(self) -> str:
        return "the share of events with each Boolean pattern"


class Binning(BaseSummary):
    """The share of events in each bin."""

    NEEDS_FITTING = True
    scope: Literal["shared", "per_sample"] = "shared"
    weighting: Literal["equal", "pooled"] = "equal"
    center: Literal["sample", "mean", "median"] = Field(
        "sample", description="Where a bin's events sit: at each sample's own centre, or at the pooled mean or median"
    )
    seed: Seed = 0

    @property
    def form(self) -> Form:
        return Form.SHARED_BINS if self.scope == "shared" else Form.OWN_BINS

    @property
    def has_own_centres(self) -> bool:
        return self.scope == "shared" and self.center == "sample"

    def main_settings(self) -> list[str]:
        if self.scope == "per_sample":
            return [self.scope]
        return [] if self.center == "mean" else [setting("center", self.center)]


class EqualBins(Binning):
    """A grid with the same number of divisions in each channel."""

    type: Literal["equal_bins"] = "equal_bins"
    divisions: int = Field(2, ge=2, le=65_536)

    def size(self, events: int, channels: int) -> int:
        return int(min(events, self.divisions**channels))

    def main_settings(self) -> list[str]:
        return [setting("divisions", self.divisions), *super().main_settings()]

    @property
    def phrase(self) -> str:
        return f"the share of events in equal-sized bins ({self.divisions} divisions a channel)"


class CountedBins(Binning):
    """A binning whose number of bins is given in the request."""

    bins: Bins = 256

    def size(self, events: int, channels: int) -> int:
        return min(events, self.bins)

    def main_settings(self) -> list[str]:
        return [setting("bins", self.bins), *super().main_settings()]


class SumOfSquares(CountedBins):
    """Bins made by repeatedly splitting the bin and channel with the largest sum of squares at its mean."""

    type: Literal["sum_of_squares"] = "sum_of_squares"

    @property
    def phrase(self) -> str:
        return f"the share of events in up to {self.bins} sum-of-squares bins"


class ProbabilityBins(CountedBins):
    """Bins made level by level. Every bin is split at the median of the channel in which it varies most."""

    type: Literal["probability_bins"] = "probability_bins"

    @property
    def phrase(self) -> str:
        return f"the share of events in up to {self.bins} probability bins"


class KMeans(CountedBins):
    """The clusters of Lloyd's k-means, started from the sum-of-squares bins."""

    type: Literal["kmeans"] = "kmeans"

    @property
    def phrase(self) -> str:
        return f"the share of events in up to {self.bins} k-means bins"


class Supervised(Binning):
    """Bins that are fitted to predict metadata keys of the samples."""

    scope: Literal["shared"] = "shared"
    outcomes: list[Name] = Field(min_length=1, max_length=32)
    complexity: float = Field(
        0.01, ge=0.001, le=1, description="The share of the outcome's variance that a split must explain"
    )

    def size(self, events: int, channels: int) -> int:
        return min(events, int(1 / self.complexity) + 1)


class Tree(Supervised):
    """The leaves of a regression tree that predicts, from an event, the outcomes of the sample that it came from."""

    type: Literal["tree"] = "tree"

    @property
    def phrase(self) -> str:
        return "the share of events in the leaves of a regression tree"


class BumpedTree(Supervised):
    """The best of many trees, each fitted on a bootstrap draw with random channel costs."""

    type: Literal["bumped_tree"] = "bumped_tree"
    trees: int = Field(20, ge=1, le=1000)
    count: int = Field(20_000, ge=10, le=1_000_000, description="The most events that one tree is fitted on")
    select: Literal["error", "neighbors"] = "error"

    def main_settings(self) -> list[str]:
        return [setting("count", self.count), *super().main_settings()]

    @property
    def phrase(self) -> str:
        return f"the share of events in the leaves of the best of {self.trees} bumped regression trees"


class Drawn(BaseSummary):
    """A summary of a seeded draw of events."""

    NEEDS_FITTING = True
    count: int = Field(2000, ge=1, le=MAX_KERNEL_EVENTS, description="Events drawn from each sample")
    seed: Seed = 0

    def size(self, events: int, channels: int) -> int:
        return min(events, self.count)

    def main_settings(self) -> list[str]:
        return [setting("count", self.count)]


class Density(Drawn):
    """A Gaussian kernel density, with one bandwidth for each channel."""

    FORM = Form.DENSITY
    type: Literal["density"] = "density"
    bandwidth: Literal["auto"] | Positive | list[Positive] = "auto"
    draws: int = Field(1024, ge=16, le=100_000, description="Points sampled from each density for an integral")

    @property
    def phrase(self) -> str:
        return f"a Gaussian kernel density of up to {self.count} events"


class Cdf(Drawn):
    """The joint distribution function, over the cohort's bounding box."""

    FORM = Form.CDF
    type: Literal["cdf"] = "cdf"
    nodes: int = Field(4096, ge=16, le=2**17, description="Quasi-Monte Carlo nodes, rounded up to a power of two")

    @property
    def phrase(self) -> str:
        return f"the joint distribution function of up to {self.count} events"


class Marginals(BaseSummary):
    """Each channel's own distribution."""

    FORM = Form.MARGINALS
    type: Literal["marginals"] = "marginals"

    @property
    def phrase(self) -> str:
        return "the distribution of each channel alone"


class PureEvents(BaseSummary):
    """The events themselves."""

    FORM = Form.EVENTS
    type: Literal["events"] = "events"
    count: Annotated[int, Field(ge=1, le=10**9)] | Literal["all"] = 1024
    pick: Literal["random", "first"] = "random"
    seed: Seed = 0

    def size(self, events: int, channels: int) -> int:
        return events if self.count == "all" else min(events, self.count)

    def main_settings(self) -> list[str]:
        return [setting("count", self.count)]

    @property
    def phrase(self) -> str:
        return f"its events (count: {self.count}; pick: {self.pick})"


BinningSpec = EqualBins | SumOfSquares | ProbabilityBins | KMeans | Tree | BumpedTree
SummarySpec = Annotated[
    FirstMoment | SecondMoment | Boolean | BinningSpec | Density | Cdf | Marginals | PureEvents,
    Field(discriminator="type"),
]
