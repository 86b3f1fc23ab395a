"""Integrals over two densities, estimated from seeded draws of their mixture."""

from collections.abc import Callable

import numpy as np

from cytodist.metrics.pairs import PairDistances, Pairs
from cytodist.numeric.arrays import Floats
from cytodist.specs.summaries import Density
from cytodist.summaries.density import log_density, sampled
from cytodist.summaries.types import Bandwidths, PointSet, expect

LogIntegrand = Callable[[Floats, Floats], Floats]
"""A function of log m and |log f - log g|, where f and g are the densities and m = (f + g) / 2. The function returns
log(integrand / m)."""


def root_of_integral(spec: Density, pairs: Pairs, log_integrand: LogIntegrand, root: float) -> PairDistances:
    """Estimate each pair's integral by sampling, and return it to the power of 1 / `root`, with its standard error."""
    bandwidths, densities = expect(pairs.model, Bandwidths).values, pairs.summaries_as(PointSet)
    draws = [sampled(spec, density, bandwidths) for density in densities]
    own = [log_density(density, bandwidths, points) for density, points in zip(densities, draws, strict=True)]

    def estimate(i: int, j: int) -> tuple[float, float]:
        f = np.stack([own[i], log_density(densities[i], bandwidths, draws[j])])
        g = np.stack([log_density(densities[j], bandwidths, draws[i]), own[j]])
        with np.errstate(divide="ignore", over="ignore"):
            logs = log_integrand(np.logaddexp(f, g) - np.log(2), np.abs(f - g))
            if logs.max() == -np.inf:
                return 0.0, 0.0
            terms = np.exp(logs - logs.max())
            value = np.exp((logs.max() + np.log(terms.mean())) / root)
        return value, value * np.sqrt(terms.var(axis=1).mean() / terms.size) / terms.mean() / root

    values, errors = pairs.map(estimate, range(len(draws))).T
    return PairDistances(values, standard_errors=errors)
