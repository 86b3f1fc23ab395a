"""Integrals over two densities, by seeded sampling from their mixture."""

from collections.abc import Callable

import numpy as np

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.numeric.arrays import Floats
from cytodist.specs.summaries import Density
from cytodist.summaries.density import log_density, sampled

LogIntegrand = Callable[[Floats, Floats], Floats]
"""From log m and |log f - log g|, where m = (f + g) / 2, to the log of the integrand over m."""


def root_of_integral(spec: Density, pairs: Pairs, log_integrand: LogIntegrand, root: float) -> Bundle:
    """Return a root of each pair's integral, with the standard error of the sampling."""
    bandwidth = pairs.model["bandwidth"]
    draws = [sampled(spec, summary, bandwidth) for summary in pairs.summaries]
    own = [log_density(summary, bandwidth, points) for summary, points in zip(pairs.summaries, draws, strict=True)]

    def estimate(i: int, j: int) -> tuple[float, float]:
        f = np.stack([own[i], log_density(pairs.summaries[i], bandwidth, draws[j])])
        g = np.stack([log_density(pairs.summaries[j], bandwidth, draws[i]), own[j]])
        with np.errstate(divide="ignore", over="ignore"):
            logs = log_integrand(np.logaddexp(f, g) - np.log(2), np.abs(f - g))
            if logs.max() == -np.inf:
                return 0.0, 0.0
            terms = np.exp(logs - logs.max())
            value = np.exp((logs.max() + np.log(terms.mean())) / root)
        return value, value * np.sqrt(terms.var(axis=1).mean() / terms.size) / terms.mean() / root

    values, errors = pairs.each(estimate, range(len(draws))).T
    return {"values": values, "standard_error": errors}
