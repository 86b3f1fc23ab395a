"""The proof that a plan is optimal: its float64 duality gap."""

from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, kernel, vector_kernel

TOLERANCE = 5e-10
"""The widest duality gap that is accepted, as a share of the plan's cost."""
MASS_ROUNDING = 2.0**-46
"""The rounding error in the masses themselves. A plan may miss a node's mass by this much times sqrt(nodes)."""
FLOAT64_EPSILON = 2.0**-52


class Plan(NamedTuple):
    """A transport plan, whose arc k carries `flows[k]` from `sources[k]` to `sinks[k]`.

    The prices are a feasible dual solution: source price - sink price <= cost, for every source and sink.
    """

    sources: Ints
    sinks: Ints
    flows: Floats
    source_prices: Floats
    sink_prices: Floats


@vector_kernel
def row_minima(costs: Floats, sink_prices: Floats) -> Floats:
    """Return the highest source prices that are feasible with these sink prices."""
    minima = np.empty(len(costs))
    for i in range(costs.shape[0]):
        lowest = 1e308
        for j in range(costs.shape[1]):
            value = costs[i, j] + sink_prices[j]
            lowest = value if value < lowest else lowest
        minima[i] = lowest
    return minima


@kernel
def arc_costs(plan: Plan, costs: Floats) -> Floats:
    """Look up the cost of each of the plan's arcs."""
    found = np.empty(len(plan.flows))
    for k in range(len(found)):
        found[k] = costs[at(plan.sources[k]), at(plan.sinks[k])]
    return found


@kernel
def cost_and_gap(plan: Plan, costs: Floats, supply: Floats, demand: Floats) -> tuple[float, float]:
    """Return the plan's cost and its duality gap, which bounds how far that cost can be from the optimum.

    `costs` has one entry for each arc of the plan. The gap is infinite if the plan does not move `supply` onto
    `demand`. The gap includes the rounding error of the dual sum, so prices that are far larger than the cost give a
    wide gap and prove nothing.
    """
    unsent, unmet = supply.copy(), demand.copy()
    cost = 0.0
    for k in range(len(costs)):
        flow = max(plan.flows[k], 0.0)
        cost += flow * costs[k]
        unsent[at(plan.sources[k])] -= flow
        unmet[at(plan.sinks[k])] -= flow
    bound = magnitude = missed = 0.0
    for i in range(len(supply)):
        bound += supply[i] * plan.source_prices[i]
        magnitude += supply[i] * abs(plan.source_prices[i])
        missed = max(missed, abs(unsent[i]))
    for j in range(len(demand)):
        bound -= demand[j] * plan.sink_prices[j]
        magnitude += demand[j] * abs(plan.sink_prices[j])
        missed = max(missed, abs(unmet[j]))
    if missed > MASS_ROUNDING * np.sqrt(len(supply) + len(demand)):
        return cost, np.inf
    return cost, 0.0 if cost == 0 else abs(cost - bound) + FLOAT64_EPSILON * magnitude
