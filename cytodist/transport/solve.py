"""Certified transport: solve, check the duality gap, and solve again on refined costs if rounding makes it too wide."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from cytodist.errors import LimitError, SolverError
from cytodist.limits import MAX_COST_CELLS, MAX_EMD_POINTS
from cytodist.numeric.arrays import Floats, sums_by
from cytodist.numeric.minkowski import ground_distances, step_lengths
from cytodist.transport.certificate import MASS_ROUNDING, TOLERANCE, Plan, arc_costs, cost_and_gap
from cytodist.transport.reference import hungarian_or_pot, lazy_pot, pot
from cytodist.transport.shared import cancel
from cytodist.transport.simplex import simplex

Solver = Literal["tuned", "reference"]
Method = Callable[[Floats, Floats, Floats], Plan]
"""A function that makes a plan from the costs, the supply and the demand."""

MAX_REFINEMENTS = 24
UNPROVEN = (
    "An earth mover's distance could not be proved optimal in float64: its distances or weights span too many "
    "orders of magnitude. Transform the channels, or gate out the extreme events."
)


def _refined(method: Method, costs: Floats, supply: Floats, demand: Floats) -> tuple[float, Plan] | None:
    """Solve on equivalent costs that span a narrower range, for problems with far outliers.

    Subtracting each row's and each column's minimum changes every plan's cost by the same amount. Capping the costs
    that are left keeps the dual feasible, and does not change the cost of a plan that uses no capped arc. The cap is
    lowered until a plan is proved optimal. Return that plan's cost and the plan, or None if no plan could be proved
    optimal.
    """
    by_row = costs.min(axis=1)
    reduced = costs - by_row[:, None]
    by_column = reduced.min(axis=0)
    reduced -= by_column
    offset = by_row @ supply + by_column @ demand
    cap = np.inf
    for _ in range(MAX_REFINEMENTS):
        capped = np.minimum(reduced, cap)
        plan = method(capped, supply, demand)
        uncapped = arc_costs(plan, reduced)
        carries_mass = plan.flows > MASS_ROUNDING
        if (uncapped[carries_mass] > cap).any():
            return None
        plan = plan._replace(flows=np.where(uncapped > cap, 0.0, plan.flows))
        cost, gap = cost_and_gap(plan, uncapped, supply, demand)
        if gap <= TOLERANCE * (cost + offset):
            prices = {"source_prices": plan.source_prices + by_row, "sink_prices": plan.sink_prices - by_column}
            return cost + offset, plan._replace(**prices)
        tighter = sum(costs.shape) * max(uncapped[carries_mass].max(), cost, offset)
        if tighter >= min(cap, reduced.max()):
            return None
        cap = tighter
    return None


def transport(costs: Floats, supply: Floats, demand: Floats, solver: Solver = "tuned") -> tuple[float, Plan]:
    """Return the least cost of moving `supply` onto `demand`, and its plan. Masses are positive and sum to 1."""
    methods: tuple[Method, Method] = (simplex, pot) if solver == "tuned" else (hungarian_or_pot, pot)
    plan = methods[0](costs, supply, demand)
    cost, gap = cost_and_gap(plan, arc_costs(plan, costs), supply, demand)
    if gap <= TOLERANCE * cost:
        return cost, plan
    for method in methods:
        if solved := _refined(method, costs, supply, demand):
            return solved
    raise SolverError(UNPROVEN)


def check_size(n: int, m: int, p: float) -> None:
    """Refuse a problem between `n` and `m` points that cannot be solved in bounded memory and time."""
    if n * m > MAX_COST_CELLS and (max(n, m) > MAX_EMD_POINTS or p not in (1, 2)):
        raise LimitError(
            f"An exact EMD between {n:,} and {m:,} points is past the limit of {MAX_COST_CELLS:,} pairs of points "
            f"({MAX_EMD_POINTS:,} points a side with ground_p 1 or 2). Use bins, or a smaller summary.count."
        )


class Moves(NamedTuple):
    """An earth mover's distance, and the mass that goes from each start to each end."""

    distance: float
    starts: Floats
    ends: Floats
    masses: Floats


def _between(a: Floats, b: Floats, supply: Floats, demand: Floats, p: float, solver: Solver) -> Moves:
    """Solve between two weighted point sets, with a cost matrix if it fits in memory and otherwise without."""
    check_size(len(a), len(b), p)
    if len(a) * len(b) <= MAX_COST_CELLS:
        cost, plan = transport(ground_distances(a, b, p), supply, demand, solver)
    else:
        plan = lazy_pot(a, b, supply, demand, p)
        cost, gap = cost_and_gap(plan, step_lengths(b[plan.sinks] - a[plan.sources], p), supply, demand)
        if not gap <= TOLERANCE * cost:
            raise SolverError(UNPROVEN)
    used = plan.flows > 0
    return Moves(cost, a[plan.sources[used]], b[plan.sinks[used]], plan.flows[used])


def move_on_bins(bins: Floats, first: Floats, second: Floats, p: float, solver: Solver = "tuned") -> Moves:
    """Solve between two mass functions on the same points, under the Minkowski distance of order `p`."""
    givers, takers, supply, demand, moved = cancel(first, second)
    if moved == 0:
        return Moves(0.0, bins[:0], bins[:0], first[:0])
    moves = _between(bins[givers], bins[takers], supply, demand, p, solver)
    return moves._replace(distance=moved * moves.distance, masses=moved * moves.masses)


def move_points(a: Floats, b: Floats, supply: Floats, demand: Floats, p: float, solver: Solver = "tuned") -> Moves:
    """Solve between two weighted point sets, under the Minkowski distance of order `p`."""
    try:
        return _between(a, b, supply, demand, p, solver)
    except SolverError:
        # If nearly all the mass stays where it is, its rounding error swamps the cost. So cancel that mass first.
        bins, bin_of_point = np.unique(np.vstack([a, b]), axis=0, return_inverse=True)
        first = sums_by(bin_of_point[: len(a)], supply, len(bins))
        second = sums_by(bin_of_point[len(a) :], demand, len(bins))
        return move_on_bins(bins, first, second, p, solver)
