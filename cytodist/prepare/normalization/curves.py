"""Smooth, rising curves that take each channel of a batch to the target."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import at, vector_kernel
from cytodist.specs.normalization import Curve

KNOTS = 16
MAX_SLOPE = 3.0
"""A curve stretches or squeezes no part of the scale by more than this factor."""
BENDING, STRETCHING = 3e-3, 3e-4
"""The penalties on a curve's squared second and first differences. They decide its course where events are few."""
DIGITS = 5


@vector_kernel
def _shifted(points: Floats, starts: Floats, ends: Floats, shifts: Floats) -> Floats:
    out, last = np.empty(points.shape), shifts.shape[1] - 1
    rates = last / (ends - starts)
    for i in range(len(points)):
        for c in range(points.shape[1]):
            position = min(max((points[i, c] - starts[c]) * rates[c], 0.0), last)
            knot = min(int(position), last - 1)
            below, above = shifts[c, at(knot)], shifts[c, at(knot + 1)]
            out[i, c] = points[i, c] + below + (position - knot) * (above - below)
    return out


def rounded(values: Floats, spans: Floats) -> Floats:
    """Round values to a few digits of their channel's span, which keeps a spec short."""
    unit = 10.0 ** (DIGITS - np.ceil(np.log10(spans)))
    return np.asarray(np.rint(values * unit) / unit)


def _within_slopes(knots: Floats, values: Floats) -> Floats:
    """Return the curves halfway between the highest and the lowest ones that obey `MAX_SLOPE` and touch the values."""
    steps = knots[:, :, None] - knots[:, None, :]
    steep, flat = steps * MAX_SLOPE, steps / MAX_SLOPE
    below = (values[:, None, :] + np.maximum(steep, flat)).min(axis=2)
    above = (values[:, None, :] + np.minimum(steep, flat)).max(axis=2)
    return np.asarray((below + above) / 2)


class Curves(NamedTuple):
    """One batch's curves. Each array has a row for each channel."""

    starts: Floats
    ends: Floats
    shifts: Floats
    """What is added to evenly spaced values from the start to the end."""

    @classmethod
    def shifting(cls, shifts: Floats) -> Self:
        return cls(np.zeros(len(shifts)), np.ones(len(shifts)), np.column_stack([shifts, shifts]))

    @classmethod
    def through(cls, own: Floats, wanted: Floats, weights: Floats) -> Self:
        """Fit curves that take a batch's quantiles near the wanted ones, by penalised least squares."""
        starts = own[:, 0].copy()
        ends = starts + np.maximum(own[:, -1] - starts, 1e-6 * np.maximum(np.abs(starts), 1e-6))
        positions = (own - starts[:, None]) / (ends - starts)[:, None] * (KNOTS - 1)
        basis = np.maximum(0, 1 - np.abs(positions[:, :, None] - np.arange(KNOTS)))
        weighted, slopes, bends = basis.transpose(0, 2, 1) * weights, *(np.diff(np.eye(KNOTS), k) for k in (1, 2))
        normal = weighted @ basis + BENDING * bends @ bends.T + STRETCHING * slopes @ slopes.T
        shifts = np.linalg.solve(normal, weighted @ (wanted - own)[:, :, None])[:, :, 0]
        knots = np.linspace(starts, ends, KNOTS, axis=1)
        return cls(starts, ends, np.ascontiguousarray(_within_slopes(knots, knots + shifts) - knots))

    @classmethod
    def of_specs(cls, curves: Sequence[Curve]) -> Self:
        starts, ends = np.array([curve.start for curve in curves]), np.array([curve.end for curve in curves])
        values = np.array([curve.values for curve in curves])
        return cls(starts, ends, np.ascontiguousarray(values - np.linspace(starts, ends, values.shape[1], axis=1)))

    def as_specs(self) -> list[Curve]:
        spans = self.ends - self.starts
        values = np.linspace(self.starts, self.ends, self.shifts.shape[1], axis=1) + self.shifts
        rows = rounded(np.column_stack([self.starts, self.ends, values]), spans[:, None]).tolist()
        return [Curve(start=start, end=end, values=values) for start, end, *values in rows]

    def applied(self, points: Floats) -> Floats:
        """Return the points, whose last axis is the channels, moved along the curves."""
        return _shifted(np.ascontiguousarray(points).reshape(-1, points.shape[-1]), *self).reshape(points.shape)
