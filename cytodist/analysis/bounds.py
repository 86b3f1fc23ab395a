"""Lower bounds on the EMD from one query to a library's members, where each sample has its own centres.

Any feasible dual solution ("dual") of a transport problem bounds its cost from below. The dual of a solved pair is
nearly optimal for other members that resemble the solved member. So the duals are kept, and each new member is bounded
with the dual that is likely to give it the highest bound.
"""

from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, vector_kernel
from cytodist.numeric.minkowski import ground_distances, unit_of
from cytodist.summaries.types import PointSet
from cytodist.transport.certificate import Plan, row_minima

MARGIN = 1e-9
"""Each bound is lowered by this share of the size of its terms, to allow for rounding error."""
MAX_DUALS = 128


class _Duals(NamedTuple):
    """The duals of the pairs that have been solved. The arrays have a row for each pair.

    Each dual defines a potential: a function on all space whose values at two points differ by at most the distance
    between them. Its mean over the query minus its mean over a member is a lower bound on their EMD.
    """

    source_prices: Floats
    """The potential at each of the query's centres."""
    query_sums: Floats
    """The potential's weighted mean over the query."""
    estimates: Floats
    """The potential at each pooled centre. These values are used to choose the best dual for a member."""
    anchors: Floats
    """For each bin, a point near the bin at which the potential is known."""
    anchor_prices: Floats
    """The potential at each anchor."""


@vector_kernel
def _best_dual(estimates: Floats, query_sums: Floats, bins: Ints, masses: Floats) -> int:
    """Return the index of the dual that would give a member the highest bound if it sat at the pooled centres."""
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
    """Return an upper bound on a potential's mean over the points. `prices` holds its value at each bin's anchor."""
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
    """Return a lower bound on the transport cost, from a feasible dual that is built from `source_prices`.

    The sinks get their best prices for these source prices, and then the sources get their best prices for the sinks'.
    """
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
        """Keep a solved pair's dual. Once there are `MAX_DUALS`, the new one replaces the oldest."""
        row, duals, self.count = self.count % MAX_DUALS, self.duals, self.count + 1
        ceilings = ground_distances(self.centres, member.points, self.p) + plan.sink_prices
        sinks = ceilings.argmin(axis=1)
        duals.source_prices[row] = plan.source_prices
        slack = MARGIN * (np.abs(plan.source_prices).max() + self.unit)
        duals.query_sums[row] = self.query.weights @ plan.source_prices - slack
        duals.estimates[row] = -row_minima(self.from_centres, -plan.source_prices)
        duals.anchors[row], duals.anchor_prices[row] = member.points[sinks], plan.sink_prices[sinks]

    def costs_unless_beyond(self, member: PointSet, bins: Ints, radius: float) -> Floats | None:
        """Return the cost matrix from the query to a member, or None if a bound puts the member beyond `radius`.

        `bins` holds the bin of each of the member's points. Two bounds are tried. The first computes only one distance
        for each bin. The second is tighter, but needs the whole cost matrix.
        """
        points, masses, duals = member.points, member.weights, self.duals
        if not self.count or radius == np.inf:
            return ground_distances(self.query.points, points, self.p)
        best = _best_dual(duals.estimates[: self.count], duals.query_sums, bins, masses)
        # An upper bound on the distance from a point to its anchor is enough: L2 if p is 2 or more, and otherwise L1.
        ceiling = _potential_ceiling(
            points, bins, masses, duals.anchors[best], duals.anchor_prices[best], self.unit, self.p >= 2
        )
        if duals.query_sums[best] - ceiling > radius:
            return None
        costs = ground_distances(self.query.points, points, self.p)
        return None if _feasible_dual(costs, self.query.weights, masses, duals.source_prices[best]) > radius else costs
