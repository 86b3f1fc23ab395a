"""One minus Pearson's correlation."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.numeric.arrays import Floats, Mask
from cytodist.numeric.jit import vector_kernel
from cytodist.specs.metrics import Correlation


@vector_kernel
def centred(vectors: Floats, zeros: float) -> Floats:
    """Take each row's mean off, as if it had that many more zeros. A last column stands for them all."""
    n, d = vectors.shape
    found = np.empty((n, d + 1))
    for i in range(n):
        mean, varies = vectors[i].sum() / (d + zeros), False
        for c in range(d):
            found[i, c] = vectors[i, c] - mean
            varies |= abs(vectors[i, c] - mean) > 1e-14 * abs(mean)
        found[i, d] = -mean * np.sqrt(zeros)
        if not varies and not zeros:  # All that is left is rounding.
            found[i] = 0
    return found


@vector_kernel
def _normalise(vectors: Floats) -> Mask:
    """Scale each row to length 1, and tell which are zero."""
    is_zero = np.empty(len(vectors), np.bool_)
    for i in range(len(vectors)):
        row, size, squares = vectors[i], 1e-300, 0.0
        for c in range(len(row)):
            size += abs(row[c])
        for c in range(len(row)):
            row[c] /= size
        for c in range(len(row)):
            squares += row[c] * row[c]
        is_zero[i] = squares == 0
        row *= 1 / np.sqrt(squares) if squares else 0
    return is_zero


def cosine_distances(pairs: Pairs, vectors: Floats) -> Floats:
    """Return one minus each pair's cosine, as half the squared distance between directions, which is exact near 0."""
    flat = _normalise(vectors)
    values = np.minimum(pairs.apart(vectors, 2) ** 2 / 2, 2)
    return np.where(flat[pairs.firsts] | flat[pairs.seconds], np.nan, values) if flat.any() else values


def compare(spec: Correlation, pairs: Pairs) -> Bundle:
    return {"values": cosine_distances(pairs, centred(pairs.vectors, float(pairs.empty_bins)))}
