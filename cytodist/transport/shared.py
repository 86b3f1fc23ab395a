"""Transport between two mass functions on the same bins.

The ground distance is a metric, so the mass that both functions have in a bin need not move. Cancelling that mass first
leaves about a quarter of the arcs.
"""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, kernel
from cytodist.transport.certificate import TOLERANCE, arc_costs, cost_and_gap
from cytodist.transport.simplex import simplex

BIN_ROUNDING = 2.0**-48
"""Two masses in a bin are taken as equal if they differ by no more than this share."""


@kernel
def cancel(p: Floats, q: Floats) -> tuple[Ints, Ints, Floats, Floats, float]:
    """Cancel the mass that `p` and `q` share in each bin, and return the transport problem that is left.

    That is: the bins that give mass, the bins that take it, the supply and the demand in those bins (each scaled to
    sum to 1), and the total mass that moves.
    """
    givers, takers = np.empty(len(p), np.int64), np.empty(len(p), np.int64)
    supply, demand = np.empty(len(p)), np.empty(len(p))
    n = m = 0
    for k in range(len(p)):
        excess, rounding = p[k] - q[k], BIN_ROUNDING * p[k]
        # To avoid a branch, each bin is written to both lists, and is kept only if that list's count goes up.
        givers[at(n)], supply[at(n)], takers[at(m)], demand[at(m)] = k, excess, k, -excess
        n += 1 if excess > rounding else 0
        m += 1 if -excess > rounding else 0
    given, taken = supply[:n].sum(), demand[:m].sum()
    return givers[:n], takers[:m], supply[:n] / given, demand[:m] / taken, min(given, taken)


@kernel
def submatrix(ground: Floats, rows: Ints, columns: Ints) -> Floats:
    """Return `ground[rows][:, columns]`."""
    costs = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        row = at(rows[i])
        for j in range(len(columns)):
            costs[i, j] = ground[row, at(columns[j])]
    return costs


@kernel
def solve_pair(ground: Floats, p: Floats, q: Floats) -> tuple[float, Ints, Floats]:
    """Return the EMD from `p` to `q`, the bins that take mass, and the prices of those bins.

    `ground` holds the distances between bins. The EMD is NaN if the simplex's plan cannot be proved optimal. The caller
    should then use `solve.transport`, which retries on refined costs and with POT.
    """
    givers, takers, supply, demand, moved = cancel(p, q)
    if moved == 0:
        return 0.0, takers, demand
    costs = submatrix(ground, givers, takers)
    plan = simplex(costs, supply, demand)
    cost, gap = cost_and_gap(plan, arc_costs(plan, costs), supply, demand)
    return moved * cost if gap <= TOLERANCE * cost else np.nan, takers, plan.sink_prices


@kernel
def solve_pairs(ground: Floats, masses: Floats, firsts: Ints, seconds: Ints) -> Floats:
    """Return `solve_pair`'s EMD between the rows `firsts[k]` and `seconds[k]` of `masses`, for each k."""
    values = np.empty(len(firsts))
    for k in range(len(firsts)):
        values[k] = solve_pair(ground, masses[firsts[k]], masses[seconds[k]])[0]
    return values
