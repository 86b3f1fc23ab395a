"""One minus Pearson's correlation."""

import numpy as np

from cytodist.metrics.pairs import PairDistances, Pairs
from cytodist.numeric.arrays import Floats
from cytodist.numeric.correlation import centred, normalise


def cosine_distances(pairs: Pairs, vectors: Floats) -> Floats:
    """Return one minus the cosine between each pair's vectors, or NaN if either vector is zero.

    The vectors are scaled to length 1 in place. The result is computed as half their squared distance, which stays
    accurate near 0.
    """
    is_zero = normalise(vectors)
    values = np.minimum(pairs.minkowski(vectors, 2) ** 2 / 2, 2)
    return np.where(is_zero[pairs.firsts] | is_zero[pairs.seconds], np.nan, values) if is_zero.any() else values


def compare(pairs: Pairs) -> PairDistances:
    return PairDistances(cosine_distances(pairs, centred(pairs.vectors, float(pairs.empty_bins))))
