"""Transport on a line, where the optimal plan matches quantiles."""

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import at, kernel


@kernel
def line_distances(a: Floats, a_reach: Floats, b: Floats, b_reach: Floats) -> Floats:
    """Return the EMD between each row of `a` and of `b`: sorted values, with cumulative weights that end at 1."""
    distances = np.zeros(len(a))
    for c in range(len(a)):
        i = j = 0
        done = total = 0.0
        while i < a.shape[1] and j < b.shape[1]:
            first, second = a_reach[c, at(i)], b_reach[c, at(j)]
            reached = min(first, second)
            total += (reached - done) * abs(a[c, at(i)] - b[c, at(j)])
            i, j, done = i + (first <= second), j + (second <= first), reached
        distances[c] = total
    return distances


def reference_line_distances(a: Floats, a_reach: Floats, b: Floats, b_reach: Floats) -> Floats:
    """The same with SciPy."""
    from scipy.stats import wasserstein_distance

    masses = (np.diff(reach, prepend=0) for reach in (a_reach, b_reach))
    return np.array([wasserstein_distance(*channel) for channel in zip(a, b, *masses, strict=True)])
