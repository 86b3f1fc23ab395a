"""The square root of the Jensen-Shannon divergence: the entropy of the mixture less the mean entropy."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.metrics.sampling import root_of_integral
from cytodist.numeric.arrays import Floats
from cytodist.specs.metrics import JensenShannon
from cytodist.specs.summaries import Density


def _log_integrand(_: Floats, gap: Floats) -> Floats:
    divergence = np.log(2) - np.log1p(np.exp(-gap)) - gap / (1 + np.exp(gap))
    return np.asarray(np.log(np.maximum(divergence, 0) * (gap > 0)))


def _entropies(masses: Floats) -> Floats:
    return np.asarray(-np.einsum("ij,ij->i", masses, np.log(masses)))


def compare(spec: JensenShannon, pairs: Pairs) -> Bundle:
    if isinstance(pairs.spec, Density):
        return root_of_integral(pairs.spec, pairs, _log_integrand, 2)
    halves = pairs.vectors / 2 + 1e-300
    mixed, step = np.empty(len(pairs.firsts)), max(1, 2**14 // halves.shape[1])
    for block in (slice(start, start + step) for start in range(0, len(mixed), step)):
        mixed[block] = _entropies(halves[pairs.firsts[block]] + halves[pairs.seconds[block]])
    own = _entropies(2 * halves)
    return {"values": np.sqrt(np.maximum(mixed - (own[pairs.firsts] + own[pairs.seconds]) / 2, 0))}
