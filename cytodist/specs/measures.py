"""The diversity measures."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cytodist.specs.base import Form, Method, Order, setting


class BaseMeasure(Method):
    FORMS: ClassVar[tuple[Form, ...]]
    """The summaries that the measure applies to."""


class Nominal(BaseMeasure):
    """A measure that counts kinds of cell, however alike or different they are."""

    FORMS = (Form.SHARED_BINS, Form.OWN_BINS, Form.DENSITY)


class Shannon(Nominal):
    """Entropy in nats."""

    type: Literal["shannon"] = "shannon"


class Simpson(Nominal):
    """One minus the sum of squared shares."""

    type: Literal["simpson"] = "simpson"


class Hill(Nominal):
    """The effective number of kinds, of order `q`."""

    type: Literal["hill"] = "hill"
    q: float = Field(1, ge=0, le=1000)

    def main_settings(self) -> list[str]:
        return [setting("q", self.q)]


class Interval(BaseMeasure):
    """A measure of the distances between a sample's events, over all ordered pairs."""

    FORMS = (Form.SHARED_BINS, Form.OWN_BINS, Form.EVENTS)


class MeanDistance(Interval):
    type: Literal["mean_distance"] = "mean_distance"
    p: Order = 2

    def main_settings(self) -> list[str]:
        return [setting("p", self.p)]


class MedianDistance(Interval):
    type: Literal["median_distance"] = "median_distance"
    p: Order = 2

    def main_settings(self) -> list[str]:
        return [setting("p", self.p)]


class MeanSquaredDistance(Interval):
    """Twice the trace of the covariance."""

    type: Literal["mean_squared_distance"] = "mean_squared_distance"


MeasureSpec = Annotated[
    Shannon | Simpson | Hill | MeanDistance | MedianDistance | MeanSquaredDistance, Field(discriminator="type")
]
