"""The symmetric Kullback-Leibler and the Jensen-Shannon divergences, between histograms or densities."""

import numpy as np

from cytodist.metrics.pairs import PairDistances, Pairs
from cytodist.metrics.sampling import root_of_integral
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import vector_kernel
from cytodist.specs.summaries import Density

LOG_OF_ZERO = -1e300
MAX_FINITE_KL = 1e4
"""A sum above this stands for an infinite divergence. The logs of two positive float64 shares differ by less than 750,
so such a sum can only come from `LOG_OF_ZERO`."""


@vector_kernel
def _kl_sums(weights: Floats, logs: Floats, firsts: Ints, seconds: Ints) -> Floats:
    sums = np.empty(len(firsts))
    for k in range(len(firsts)):
        i, j, total = firsts[k], seconds[k], 0.0
        for b in range(weights.shape[1]):
            total += (weights[i, b] - weights[j, b]) * (logs[i, b] - logs[j, b])
        sums[k] = total
    return sums


def _log_kl_integrand(_: Floats, log_gap: Floats) -> Floats:
    return np.asarray(np.log(2 * np.tanh(log_gap / 2) * log_gap))


def symmetric_kl(pairs: Pairs) -> PairDistances:
    """Return KL(f, g) + KL(g, f), which is the sum of (f - g)(log f - log g)."""
    if isinstance(pairs.spec, Density):
        return root_of_integral(pairs.spec, pairs, _log_kl_integrand, 1)
    weights = pairs.vectors
    logs = np.log(weights, out=np.full_like(weights, LOG_OF_ZERO), where=weights > 0)
    sums = _kl_sums(weights, logs, pairs.firsts, pairs.seconds)
    return PairDistances(np.where(sums > MAX_FINITE_KL, np.inf, sums))


def _log_jensen_shannon_integrand(_: Floats, log_gap: Floats) -> Floats:
    divergence = np.log(2) - np.log1p(np.exp(-log_gap)) - log_gap / (1 + np.exp(log_gap))
    return np.asarray(np.log(np.where(log_gap > 0, np.maximum(divergence, 0), 0)))


def _entropies(weights: Floats) -> Floats:
    return np.asarray(-np.einsum("ij,ij->i", weights, np.log(weights)))


def jensen_shannon(pairs: Pairs) -> PairDistances:
    """Return the square root of the Jensen-Shannon divergence.

    The divergence is the entropy of the two samples' mixture minus the mean of their own entropies.
    """
    if isinstance(pairs.spec, Density):
        return root_of_integral(pairs.spec, pairs, _log_jensen_shannon_integrand, 2)
    halves = pairs.vectors / 2 + 1e-300
    mixed, block_pairs = np.empty(len(pairs.firsts)), max(1, 2**14 // halves.shape[1])
    for block in (slice(start, start + block_pairs) for start in range(0, len(mixed), block_pairs)):
        mixed[block] = _entropies(halves[pairs.firsts[block]] + halves[pairs.seconds[block]])
    own = _entropies(2 * halves)
    return PairDistances(np.sqrt(np.maximum(mixed - (own[pairs.firsts] + own[pairs.seconds]) / 2, 0)))
