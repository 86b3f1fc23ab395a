"""Lower bounds on the EMD from one query to a library's members, where each sample has its own centres.

Any feasible dual of a transport problem bounds its cost from below. A solved pair's dual is nearly optimal for members
that resemble the solved one, so each is kept, and a new member is tried against the one that suits it best.
"""

from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, vector_kernel
from cytodist.numeric.minkowski import ground_distances, unit_of
from cytodist.summaries.types import PointSet
from cytodist.transport.certificate import Plan, row_minima

MARGIN = 1e-9
"""Bounds are lowered by this share of their terms, which covers their rounding."""
MAX_DUALS = 128


class _Duals(NamedTuple):
    """Solved pairs, one in each row. A potential is a function on all space that changes by at most the distance."""

    source_prices: Floats
    """The potential at each of the query's centres."""
    query_sums: Floats
    """Its mean over the query."""
    estimates: Floats
    """Its value at each pooled centre, which tells which dual suits a member."""
    anchors: Floats
    """For each bin, a point near it at which the potential is known."""
    anchor_prices: Floats


@vector_kernel
def _best_dual(estimates: Floats, query_sums: Floats, bins: Ints, masses: Floats) -> int:
    """Return the dual whose bound for a member would be highest if the member sat at the pooled centres."""
    dense, best, highest = np.zeros(estimates.shape[1]), 0, -1e308
    for k in range(len(bins)):
        dense[at(bins[k])] = masses[k]
    for dual in range(len(estimates)):
        total = query_sums[dual]
        for b in range(len(dense)):
            total -= dense[b] * estimates[dual, b]
        if total > highest:
            best, highest = dual, total
    return best


@vector_kernel
def _potential_ceiling(
    points: Floats, bins: Ints, masses: Floats, anchors: Floats, prices: Floats, unit: float, squared: bool
) -> float:
    """Return an upper bound on a potential's mean over the points, given its value at each bin's anchor."""
    total, scale = 0.0, 1 / unit
    for k in range(len(points)):
        b, length = at(bins[k]), 0.0
        for c in range(points.shape[1]):
            step = (points[k, c] - anchors[b, c]) * scale
            length += step * step if squared else abs(step)
        total += masses[k] * (prices[b] + unit * (np.sqrt(length) if squared else length))
    return total


@vector_kernel
def _feasible_dual(costs: Floats, supply: Floats, demand: Floats, source_prices: Floats) -> float:
    """Give the sinks their best prices for these source prices, then the sources theirs, and return the bound."""
    sink_prices = np.full(len(demand), -1e308)
    for i in range(len(supply)):
        for j in range(len(demand)):
            value = source_prices[i] - costs[i, j]
            sink_prices[j] = value if value > sink_prices[j] else sink_prices[j]
    raised = row_minima(costs, sink_prices)
    return float((supply * raised).sum() - (demand * sink_prices).sum() - MARGIN * np.abs(raised).max())


class DualBounds:
    """Keeps the duals of the pairs that one search has solved, and bounds further members with them."""

    def __init__(self, query: PointSet, centres: Floats, p: float) -> None:
        self.query, self.centres, self.p, self.count = query, centres, p, 0
        self.unit = max(unit_of(centres), unit_of(query.points))
        self.from_centres = ground_distances(centres, query.points, p)
        shapes = (len(query.weights),), (), centres.shape[:1], centres.shape, centres.shape[:1]
        self.duals = _Duals(*(np.empty((MAX_DUALS, *shape)) for shape in shapes))

    def learn(self, member: PointSet, plan: Plan) -> None:
        """Keep a solved pair's dual, in place of the oldest once there are many."""
        row, duals, self.count = self.count % MAX_DUALS, self.duals, self.count + 1
        ceilings = ground_distances(self.centres, member.points, self.p) + plan.sink_prices
        sinks = ceilings.argmin(axis=1)
        duals.source_prices[row] = plan.source_prices
        slack = MARGIN * (np.abs(plan.source_prices).max() + self.unit)
        duals.query_sums[row] = self.query.weights @ plan.source_prices - slack
        duals.estimates[row] = -row_minima(self.from_centres, -plan.source_prices)
        duals.anchors[row], duals.anchor_prices[row] = member.points[sinks], plan.sink_prices[sinks]

    def costs_unless_beyond(self, member: PointSet, bins: Ints, radius: float) -> Floats | None:
        """Return the costs from the query to a member, or None if a bound shows that it is farther than `radius`.

        `bins` holds the bin of each of the member's points. The first bound takes one distance for each bin. The
        second, which is tighter, needs all the costs.
        """
        points, masses, duals = member.points, member.weights, self.duals
        if not self.count or radius == np.inf:
            return ground_distances(self.query.points, points, self.p)
        best = _best_dual(duals.estimates[: self.count], duals.query_sums, bins, masses)
        # An upper bound on each step will do: its L2 length where p is 2 or more, and its L1 length otherwise.
        ceiling = _potential_ceiling(
            points, bins, masses, duals.anchors[best], duals.anchor_prices[best], self.unit, self.p >= 2
        )
        if duals.query_sums[best] - ceiling > radius:
            return None
        costs = ground_distances(self.query.points, points, self.p)
        return None if _feasible_dual(costs, self.query.weights, masses, duals.source_prices[best]) > radius else costs
