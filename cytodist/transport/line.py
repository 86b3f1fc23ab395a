"""Transport on a line, where the optimal plan matches quantiles."""

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import at, kernel


@kernel
def line_distances(a: Floats, a_cumulative: Floats, b: Floats, b_cumulative: Floats) -> Floats:
    """Return the EMD between each row of `a` and the same row of `b`.

    A row holds one channel's values in ascending order. `a_cumulative` and `b_cumulative` hold the cumulative
    weights of those values, which end at 1.
    """
    distances = np.zeros(len(a))
    for c in range(len(a)):
        i = j = 0
        matched = total = 0.0
        while i < a.shape[1] and j < b.shape[1]:
            a_weight, b_weight = a_cumulative[c, at(i)], b_cumulative[c, at(j)]
            weight = min(a_weight, b_weight)
            total += (weight - matched) * abs(a[c, at(i)] - b[c, at(j)])
            i += 1 if a_weight <= b_weight else 0
            j += 1 if b_weight <= a_weight else 0
            matched = weight
        distances[c] = total
    return distances


def reference_line_distances(a: Floats, a_cumulative: Floats, b: Floats, b_cumulative: Floats) -> Floats:
    """Return the same values as `line_distances`, computed by SciPy."""
    from scipy.stats import wasserstein_distance

    masses = (np.diff(cumulative, prepend=0) for cumulative in (a_cumulative, b_cumulative))
    return np.array([wasserstein_distance(*channel) for channel in zip(a, b, *masses, strict=True)])
