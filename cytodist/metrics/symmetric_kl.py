"""KL(f, g) + KL(g, f), which is the sum of (f - g)(log f - log g)."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.metrics.sampling import root_of_integral
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import vector_kernel
from cytodist.specs.metrics import SymmetricKl
from cytodist.specs.summaries import Density

LOG_OF_ZERO = -1e300


@vector_kernel
def _sums(masses: Floats, logs: Floats, firsts: Ints, seconds: Ints) -> Floats:
    sums = np.empty(len(firsts))
    for k in range(len(firsts)):
        i, j, total = firsts[k], seconds[k], 0.0
        for b in range(masses.shape[1]):
            total += (masses[i, b] - masses[j, b]) * (logs[i, b] - logs[j, b])
        sums[k] = total
    return sums


def compare(spec: SymmetricKl, pairs: Pairs) -> Bundle:
    if isinstance(pairs.spec, Density):
        return root_of_integral(pairs.spec, pairs, lambda _, gap: np.log(2 * np.tanh(gap / 2) * gap), 1)
    masses = pairs.vectors
    logs = np.log(masses, out=np.full_like(masses, LOG_OF_ZERO), where=masses > 0)
    sums = _sums(masses, logs, pairs.firsts, pairs.seconds)
    return {"values": np.where(sums > 1e4, np.inf, sums)}  # Two logs of float64 shares differ by less than 750.
