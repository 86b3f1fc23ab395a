"""Pearson's correlation, as the cosine between centred rows."""

import numpy as np

from cytodist.numeric.arrays import Floats, Mask
from cytodist.numeric.jit import vector_kernel


@vector_kernel
def centred(vectors: Floats, zeros: float) -> Floats:
    """Subtract each row's mean, treating the row as if it had `zeros` further entries that are all 0.

    The result has one more column, which stands for all those entries: it adds as much to a dot product as they would.
    """
    n, d = vectors.shape
    found = np.empty((n, d + 1))
    for i in range(n):
        mean, varies = vectors[i].sum() / (d + zeros), False
        for c in range(d):
            found[i, c] = vectors[i, c] - mean
            varies |= abs(vectors[i, c] - mean) > 1e-14 * abs(mean)
        found[i, d] = -mean * np.sqrt(zeros)
        if not varies and not zeros:  # The row is constant, so anything left after centring is rounding error.
            found[i] = 0
    return found


@vector_kernel
def normalise(vectors: Floats) -> Mask:
    """Scale each row to length 1 in place, and tell which rows are all zero."""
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


def correlations(rows: Floats) -> Floats:
    """Return the correlation between each pair of rows. It is NaN if either row is constant or not finite."""
    directions = centred(np.where(np.isfinite(rows).all(axis=1, keepdims=True), rows, 0.0), 0.0)
    is_constant = normalise(directions)
    return np.where(is_constant | is_constant[:, None], np.nan, np.clip(directions @ directions.T, -1, 1))


def correlation(x: Floats, y: Floats) -> float:
    return float(correlations(np.array([x, y], np.float64))[0, 1])
