"""The ways to compare two summaries."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cytodist.specs.base import DescribedMethod, Form, Order, setting, short_number


class BaseMetric(DescribedMethod):
    FORMS: ClassVar[tuple[Form, ...]]
    """The forms of summary that the metric can compare."""
    NEEDS_COHORT: ClassVar[bool] = False
    """Whether one distance depends on the other samples in the job."""
    WHY_UNDEFINED: ClassVar[str] = "the value is outside the range of float64"
    """The reason that a warning gives when a distance is null."""


class Emd(BaseMetric):
    """The exact earth mover's distance, under a Minkowski ground distance."""

    FORMS = (Form.SHARED_BINS, Form.OWN_BINS, Form.EVENTS, Form.DENSITY, Form.MARGINALS)
    type: Literal["emd"] = "emd"
    ground_p: Order = 2
    solver: Literal["tuned", "reference"] = "tuned"

    def main_settings(self) -> list[str]:
        return [setting("ground_p", self.ground_p)]

    @property
    def phrase(self) -> str:
        return f"the exact earth mover's distance with an L{short_number(self.ground_p)} ground distance"


class Lp(BaseMetric):
    """The Minkowski distance."""

    FORMS = (Form.VECTOR, Form.SHARED_BINS, Form.DENSITY, Form.CDF)
    type: Literal["lp"] = "lp"
    p: Order = 2

    def main_settings(self) -> list[str]:
        return [setting("p", self.p)]

    @property
    def phrase(self) -> str:
        return f"the L{short_number(self.p)} distance"


class Correlation(BaseMetric):
    """One minus Pearson's correlation."""

    FORMS = (Form.VECTOR, Form.SHARED_BINS)
    WHY_UNDEFINED = "a summary whose entries are all equal has no correlation"
    type: Literal["correlation"] = "correlation"

    @property
    def phrase(self) -> str:
        return "one minus Pearson's correlation"


class RobustCorrelation(BaseMetric):
    """One minus a correlation that gives less weight to a sample's aberrant values.

    The cohort's summaries are split into a low-rank part and a sparse part. Each sample's low-rank part is concatenated
    with `gamma` times its sparse part, and those vectors are correlated.
    """

    FORMS = Correlation.FORMS
    NEEDS_COHORT = True
    WHY_UNDEFINED = Correlation.WHY_UNDEFINED
    type: Literal["robust_correlation"] = "robust_correlation"
    gamma: float = Field(0.1, ge=0, le=1)
    centering: Literal["separate", "joint"] = "separate"

    def main_settings(self) -> list[str]:
        return [setting("gamma", self.gamma)]

    @property
    def phrase(self) -> str:
        return f"one minus the correlation of low-rank and sparse parts (gamma {self.gamma:g})"


class SymmetricKl(BaseMetric):
    """The sum of the two Kullback-Leibler divergences."""

    FORMS = (Form.SHARED_BINS, Form.DENSITY)
    WHY_UNDEFINED = "the divergence is infinite where one sample fills a bin that the other leaves empty"
    type: Literal["symmetric_kl"] = "symmetric_kl"

    @property
    def phrase(self) -> str:
        return "the symmetric Kullback-Leibler divergence"


class JensenShannon(BaseMetric):
    """The square root of the Jensen-Shannon divergence, in nats."""

    FORMS = (Form.SHARED_BINS, Form.DENSITY)
    type: Literal["jensen_shannon"] = "jensen_shannon"

    @property
    def phrase(self) -> str:
        return "the square root of the Jensen-Shannon divergence"


MetricSpec = Annotated[
    Emd | Lp | Correlation | RobustCorrelation | SymmetricKl | JensenShannon, Field(discriminator="type")
]
