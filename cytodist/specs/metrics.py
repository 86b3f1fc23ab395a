"""The metrics. Each is computed by the module of `cytodist.metrics` that has its type's name."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cytodist.specs.base import Form, Order, Spec
from cytodist.specs.summaries import SummarySpec


class MetricSpec(Spec):
    FORMS: ClassVar[tuple[Form, ...]]
    """The summaries that the metric can compare."""
    NEEDS_COHORT: ClassVar[bool] = False
    """Whether one distance depends on the other samples in the job."""
    UNDEFINED: ClassVar[str] = "the value is outside the range of float64"
    """Why a value can be null."""

    def pair_seconds(self, summary: SummarySpec, size: int, channels: int) -> float:
        """Return a rough time for one pair of summaries of that size, for planning."""
        return size**2 * (3e-9 + 2e-10 * channels) if summary.form in ("density", "cdf") else 3e-8 + 1e-9 * size


class Emd(MetricSpec):
    """The exact earth mover's distance, under a Minkowski ground distance."""

    FORMS = ("shared_bins", "own_bins", "events", "density", "marginals")
    type: Literal["emd"] = "emd"
    ground_p: Order = 2
    solver: Literal["tuned", "reference"] = "tuned"

    def pair_seconds(self, summary: SummarySpec, size: int, channels: int) -> float:
        if summary.form == "marginals":
            return (1e-5 + 1e-8 * size) * channels * (1 if self.solver == "tuned" else 20)
        cancels = summary.form == "shared_bins" and not summary.has_own_centres
        arcs = (256 if summary.form == "density" else size / 2 if cancels else size) ** 2
        return 2e-5 + 7e-9 * arcs if self.solver == "tuned" else 1e-3 + 1e-7 * arcs


class Lp(MetricSpec):
    """The Minkowski distance."""

    FORMS = ("vector", "shared_bins", "density", "cdf")
    type: Literal["lp"] = "lp"
    p: Order = 2


class Correlation(MetricSpec):
    """One minus Pearson's correlation."""

    FORMS = ("vector", "shared_bins")
    UNDEFINED = "a summary whose entries are all equal has no correlation"
    type: Literal["correlation"] = "correlation"


class RobustCorrelation(MetricSpec):
    """One minus the correlation of the low-rank part joined to `gamma` times the sparse part."""

    FORMS = Correlation.FORMS
    NEEDS_COHORT = True
    UNDEFINED = Correlation.UNDEFINED
    type: Literal["robust_correlation"] = "robust_correlation"
    gamma: float = Field(0.1, ge=0, le=1)
    centering: Literal["separate", "joint"] = "separate"


class SymmetricKl(MetricSpec):
    """The sum of the two Kullback-Leibler divergences."""

    FORMS = ("shared_bins", "density")
    UNDEFINED = "the divergence is infinite where one sample fills a bin that the other leaves empty"
    type: Literal["symmetric_kl"] = "symmetric_kl"


class JensenShannon(MetricSpec):
    """The square root of the Jensen-Shannon divergence, in nats."""

    FORMS = ("shared_bins", "density")
    type: Literal["jensen_shannon"] = "jensen_shannon"


Metric = Annotated[
    Emd | Lp | Correlation | RobustCorrelation | SymmetricKl | JensenShannon, Field(discriminator="type")
]
