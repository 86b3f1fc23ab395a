"""Assign points to their nearest centre."""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints


def nearest(points: Floats, centres: Floats) -> Ints:
    """Return the index of each point's nearest centre.

    The nearest centre to x is the c with the largest x.c - |c|^2 / 2. One matrix product gives that value for every
    centre and a whole block of points.
    """
    middle = centres.mean(axis=0)
    unit = np.abs(centres - middle).max() or 1.0
    centres = (centres - middle) / unit
    lifted = np.vstack([centres.T, -0.5 * (centres**2).sum(axis=1)])
    found, block_rows = np.empty(len(points), np.int32), max(16, 2**16 // len(centres))
    block = np.ones((block_rows, points.shape[1] + 1))
    for start in range(0, len(points), block_rows):
        rows = block[: len(points) - start]
        np.divide(points[start : start + block_rows] - middle, unit, out=rows[:, :-1])
        found[start : start + block_rows] = (rows @ lifted).argmax(axis=1)
    return found
