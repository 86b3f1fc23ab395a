"""The ways to compare two summaries."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cytodist.specs.base import Form, Order, Spec


class BaseMetric(Spec):
    FORMS: ClassVar[tuple[Form, ...]]
    """The summaries that the metric can compare."""
    NEEDS_COHORT: ClassVar[bool] = False
    """Whether one distance depends on the other samples in the job."""
    WHY_UNDEFINED: ClassVar[str] = "the value is outside the range of float64"
    """Why a value can be null."""


class Emd(BaseMetric):
    """The exact earth mover's distance, under a Minkowski ground distance."""

    FORMS = ("shared_bins", "own_bins", "events", "density", "marginals")
    type: Literal["emd"] = "emd"
    ground_p: Order = 2
    solver: Literal["tuned", "reference"] = "tuned"


class Lp(BaseMetric):
    """The Minkowski distance."""

    FORMS = ("vector", "shared_bins", "density", "cdf")
    type: Literal["lp"] = "lp"
    p: Order = 2


class Correlation(BaseMetric):
    """One minus Pearson's correlation."""

    FORMS = ("vector", "shared_bins")
    WHY_UNDEFINED = "a summary whose entries are all equal has no correlation"
    type: Literal["correlation"] = "correlation"


class RobustCorrelation(BaseMetric):
    """One minus the correlation of the low-rank part joined to `gamma` times the sparse part."""

    FORMS = Correlation.FORMS
    NEEDS_COHORT = True
    WHY_UNDEFINED = Correlation.WHY_UNDEFINED
    type: Literal["robust_correlation"] = "robust_correlation"
    gamma: float = Field(0.1, ge=0, le=1)
    centering: Literal["separate", "joint"] = "separate"


class SymmetricKl(BaseMetric):
    """The sum of the two Kullback-Leibler divergences."""

    FORMS = ("shared_bins", "density")
    WHY_UNDEFINED = "the divergence is infinite where one sample fills a bin that the other leaves empty"
    type: Literal["symmetric_kl"] = "symmetric_kl"


class JensenShannon(BaseMetric):
    """The square root of the Jensen-Shannon divergence, in nats."""

    FORMS = ("shared_bins", "density")
    type: Literal["jensen_shannon"] = "jensen_shannon"


MetricSpec = Annotated[
    Emd | Lp | Correlation | RobustCorrelation | SymmetricKl | JensenShannon, Field(discriminator="type")
]
