"""The diversity measures."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cytodist.specs.base import Form, Method, Order, setting


class BaseMeasure(Method):
    FORMS: ClassVar[tuple[Form, ...]]
    """The forms of summary that the measure applies to."""


class Nominal(BaseMeasure):
    """A measure that counts kinds of cell, and ignores how alike or different the kinds are."""

    FORMS = (Form.SHARED_BINS, Form.OWN_BINS, Form.DENSITY)


class Shannon(Nominal):
    """Entropy in nats."""

    type: Literal["shannon"] = "shannon"


class Simpson(Nominal):
    """One minus the sum of squared shares."""

    type: Literal["simpson"] = "simpson"


class Hill(Nominal):
    """The Hill number of order `q`, which is the effective number of kinds of cell."""

    type: Literal["hill"] = "hill"
    q: float = Field(1, ge=0, le=1000)

    def main_settings(self) -> list[str]:
        return [setting("q", self.q)]


class Interval(BaseMeasure):
    """A measure of the distances between a sample's events, over all ordered pairs."""

    FORMS = (Form.SHARED_BINS, Form.OWN_BINS, Form.EVENTS)


class MeanDistance(Interval):
    """The mean Minkowski distance of order `p` between two of a sample's events."""

    type: Literal["mean_distance"] = "mean_distance"
    p: Order = 2

    def main_settings(self) -> list[str]:
        return [setting("p", self.p)]


class MedianDistance(Interval):
    """The median Minkowski distance of order `p` between two of a sample's events."""

    type: Literal["median_distance"] = "median_distance"
    p: Order = 2

    def main_settings(self) -> list[str]:
        return [setting("p", self.p)]


class MeanSquaredDistance(Interval):
    """The mean squared distance between two of a sample's events, which is twice the trace of the covariance."""

    type: Literal["mean_squared_distance"] = "mean_squared_distance"


MeasureSpec = Annotated[
    Shannon | Simpson | Hill | MeanDistance | MedianDistance | MeanSquaredDistance, Field(discriminator="type")
]
