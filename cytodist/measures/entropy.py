"""Diversity as the evenness of a sample's bins or density. Shannon, Simpson and Hill are all Renyi entropies."""

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.specs.summaries import Density, SummarySpec
from cytodist.summaries.density import log_density, log_overlap, sampled
from cytodist.summaries.types import Bandwidths, Histogram, Model, PointSet, Summary, expect


def _shares(summary: Summary) -> Floats:
    assert isinstance(summary, Histogram | PointSet)
    return summary.weights


def _renyi_of(q: float, weights: Floats, logs: Floats) -> float:
    """Return Renyi's entropy of order q, given the weights of some points and the log of the probability at each.

    The terms of 0.0 keep the result from being -0.0.
    """
    if abs(q - 1) < 1e-8:
        return 0.0 - float(weights @ logs)
    powers = (q - 1) * logs
    return float(powers.max() + np.log(weights @ np.exp(powers - powers.max()))) / (1 - q) + 0.0


def renyi(q: float, spec: SummarySpec, model: Model, summary: Summary) -> float:
    """Return Renyi's entropy of order q, in nats.

    Order 1 is Shannon's entropy. The exponential of the entropy is the Hill number of the same order.
    """
    if not isinstance(spec, Density):
        shares = _shares(summary)
        return _renyi_of(q, shares, np.log(shares))
    kernels, bandwidths = expect(summary, PointSet), expect(model, Bandwidths).values
    if q in (0, 2):
        return np.inf if q == 0 else -log_overlap(kernels, kernels, bandwidths)
    logs = log_density(kernels, bandwidths, sampled(spec, kernels, bandwidths))
    return _renyi_of(q, np.full(len(logs), 1 / len(logs)), logs)


def simpson(spec: SummarySpec, model: Model, summary: Summary) -> float:
    """Return one minus the sum of the squared shares or, for a density, one minus the integral of its square."""
    if isinstance(spec, Density):
        return 1 - float(np.exp(-renyi(2, spec, model, summary)))
    shares = _shares(summary)
    return 1 - float(shares @ shares)
