"""Minkowski distances between points, for any order from 1 to infinity."""

import math

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, inline, vector_kernel

Four = tuple[float, float, float, float]


@inline
def _term(step: float, squared: bool) -> float:
    return step * step if squared else abs(step)


@inline
def _four_terms(values: Four, point: Four, squared: bool) -> float:
    first_two = _term(values[0] - point[0], squared) + _term(values[1] - point[1], squared)
    return first_two + _term(values[2] - point[2], squared) + _term(values[3] - point[3], squared)


@inline
def _four_of(point: Floats, c: int) -> Four:
    return point[c], point[c + 1], point[c + 2], point[c + 3]


@vector_kernel
def _sum_terms(points: Floats, columns: Floats, squared: bool, out: Floats) -> None:
    """Sum the absolute or squared differences between each of four points and each point in `columns`.

    `columns` holds one point in each column. Taking four points and four channels at a time lets each value that is
    loaded be used four times.
    """
    d, m = columns.shape
    for i in range(4):
        for j in range(m):
            out[i, j] = 0.0
    for block in range(d // 4):
        c = 4 * block
        w, x, y, z = _four_of(points[0], c), _four_of(points[1], c), _four_of(points[2], c), _four_of(points[3], c)
        for j in range(m):
            values = columns[c, j], columns[c + 1, j], columns[c + 2, j], columns[c + 3, j]
            out[0, j] += _four_terms(values, w, squared)
            out[1, j] += _four_terms(values, x, squared)
            out[2, j] += _four_terms(values, y, squared)
            out[3, j] += _four_terms(values, z, squared)
    for c in range(d - d % 4, d):
        for i in range(4):
            value = points[i, at(c)]
            for j in range(m):
                out[i, j] += _term(columns[at(c), j] - value, squared)


@vector_kernel
def _any_order(point: Floats, columns: Floats, p: float, out: Floats) -> None:
    """Write the distance of order `p` from one point to each column into `out`. A `p` of -1 means infinity.

    The differences are divided by the largest of them, so that their powers cannot overflow.
    """
    d, m = columns.shape
    for j in range(m):
        out[j] = 0.0
    for c in range(d):
        for j in range(m):
            out[j] = max(out[j], abs(columns[c, j] - point[c]))
    whole = int(p) if p == int(p) and p <= 64 else 0
    for j in range(m if p > 0 else 0):
        if out[j] > 0:
            total, inverse = 0.0, 1 / out[j]
            for c in range(d):
                step = abs(columns[c, j] - point[c]) * inverse
                total += step**whole if whole else step**p
            out[j] *= total ** (1 / p)


@vector_kernel
def _fill(points: Floats, columns: Floats, p: float, unit: float, out: Floats) -> None:
    """Write the distance from each point to each column. `points` must be padded to a multiple of four rows."""
    sums = np.empty((4, out.shape[1]))
    for i in range(len(out)):
        if p != 1 and p != 2:
            _any_order(points[i], columns, p, sums[i % 4])
        elif i % 4 == 0:
            _sum_terms(points[i : i + 4], columns, p == 2, sums)
        row = sums[i % 4]
        for j in range(len(row)):
            out[i, j] = unit * (np.sqrt(row[j]) if p == 2 else row[j])


def unit_of(points: Floats) -> float:
    """Return a power of two near the largest absolute value.

    Dividing the points by it is exact, and keeps their squares within the range of a float.
    """
    return math.ldexp(1.0, math.frexp(max(points.max(), -points.min(), 1e-300))[1])


def ground_distances(a: Floats, b: Floats, p: float) -> Floats:
    """Return the distance from each row of `a` to each row of `b`. Every value must be finite."""
    unit = max(unit_of(a), unit_of(b))
    out = np.empty((len(a), len(b)))
    rows, columns = np.zeros((len(a) + -len(a) % 4, a.shape[1])), np.divide(b.T, unit, order="C")
    np.divide(a, unit, out=rows[: len(a)])
    _fill(rows, columns, -1.0 if np.isinf(p) else float(p), unit, out)
    return out


def step_lengths(steps: Floats, p: float) -> Floats:
    """Return the length of each row of `steps`."""
    return ground_distances(np.zeros((1, steps.shape[1])), steps, p).reshape(-1)


@vector_kernel
def _pair_sums(points: Floats, firsts: Ints, seconds: Ints, squared: bool) -> Floats:
    sums = np.empty(len(firsts))
    for k in range(len(firsts)):
        i, j, total = at(firsts[k]), at(seconds[k]), 0.0
        for c in range(points.shape[1]):
            total += _term(points[i, c] - points[j, c], squared)
        sums[k] = total
    return sums


def pair_distances(points: Floats, firsts: Ints, seconds: Ints, p: float) -> Floats:
    """Return the distance between rows `firsts[k]` and `seconds[k]` of `points`, for each k.

    For long rows, this is faster than computing the whole distance matrix.
    """
    if p not in (1, 2):
        rows, columns = (slice(ends.min(), ends.max() + 1) for ends in (firsts, seconds))
        return np.asarray(
            ground_distances(points[rows], points[columns], p)[firsts - rows.start, seconds - columns.start]
        )
    unit = unit_of(points)
    sums = _pair_sums(points / unit, firsts, seconds, p == 2)
    return unit * (np.sqrt(sums) if p == 2 else sums)
