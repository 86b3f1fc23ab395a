"""Weighted statistics of groups of events."""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, kernel

TIE = 1e-12
"""Sums of weights that are this close count as equal.

Otherwise rounding, which depends on the order of the rows, would decide which sum is larger.
"""


@kernel
def group_moments(points: Floats, weights: Floats, groups: Ints, count: int) -> tuple[Floats, Floats, Floats]:
    """Return each group's total weight, and its mean and variance in each channel.

    The group's first event is subtracted from the values before they are summed. This makes the result exact for a
    constant channel, and keeps it accurate for values far from 0.
    """
    d = points.shape[1]
    mass, origin = np.zeros(count), np.zeros((count, d))
    means, variances = np.zeros((count, d)), np.zeros((count, d))
    for i in range(len(points)):
        g, weight = at(groups[i]), weights[i]
        if mass[g] == 0:
            for c in range(d):
                origin[g, c] = points[i, c]
        mass[g] += weight
        for c in range(d):
            step = points[i, c] - origin[g, c]
            means[g, c] += weight * step
            variances[g, c] += weight * step * step
    for g in range(count):
        for c in range(d):
            shift = means[g, c] / mass[g]
            variances[g, c] = max(variances[g, c] / mass[g] - shift * shift, 0.0)
            means[g, c] = origin[g, c] + shift
    return mass, means, variances


@kernel
def quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the weighted quantile: the lowest value with at least `share` of the weight at or below it.

    Both arrays are reordered in place.
    """
    target, start, stop = share * weights.sum(), 0, len(values)
    while True:
        a, b, c = values[start], values[(start + stop) // 2], values[stop - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        below = equal = 0.0
        for k in range(start, stop):
            below += weights[at(k)] if values[at(k)] < pivot else 0.0
            equal += weights[at(k)] if values[at(k)] == pivot else 0.0
        if below < target <= below + equal:
            return float(pivot)
        go_down, end = target <= below, start
        for k in range(start, stop):
            value, weight = values[at(k)], weights[at(k)]
            values[at(k)], weights[at(k)] = values[at(end)], weights[at(end)]
            values[at(end)], weights[at(end)] = value, weight
            is_kept = value < pivot if go_down else value > pivot
            end += 1 if is_kept else 0
        if end == start:
            return float(pivot)
        stop, target = end, target if go_down else target - below - equal


@kernel
def group_medians(points: Floats, weights: Floats, groups: Ints, count: int) -> Floats:
    """Return each group's weighted median in each channel.

    If the weight splits evenly between two values, the median is midway between them.
    """
    medians, order = np.empty((count, points.shape[1])), np.argsort(groups, kind="mergesort")
    ends = np.cumsum(np.bincount(groups))
    for g in range(count):
        rows = order[(ends[g - 1] if g else 0) : ends[g]]
        for c in range(points.shape[1]):
            values, masses = points[:, c][rows], weights[rows]
            medians[g, c] = (quantile(values, masses, 0.5 - TIE) + quantile(values, masses, 0.5 + TIE)) / 2
    return medians
