"""The solvers that a lab can audit a figure with: POT's simplex and SciPy's Hungarian matching."""

import os
import sys
from typing import Any

import numpy as np

from cytodist.errors import SolverError
from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import ground_distances
from cytodist.transport.certificate import Plan, row_minima
from cytodist.transport.simplex import simplex


def load_pot() -> Any:
    """Import POT without the deep-learning frameworks that it would otherwise load."""
    for backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    import ot

    return ot


def _require_optimal(log: dict[str, Any]) -> None:
    if log["result_code"] != 1:
        raise SolverError(f"POT stopped before the optimum: {log['warning']}")


def pot(costs: Floats, supply: Floats, demand: Floats) -> Plan:
    """Solve with POT, on costs scaled to at most 1 because its tolerances are absolute."""
    scale = float(costs.max()) or 1.0
    _, log = load_pot().emd2(supply, demand, costs / scale, numItermax=sys.maxsize, log=True, return_matrix=True)
    _require_optimal(log)
    sources, sinks = map(np.ascontiguousarray, np.nonzero(log["G"]))
    prices = -scale * log["v"]
    return Plan(sources, sinks, log["G"][sources, sinks], row_minima(costs, prices), prices)


def hungarian_or_pot(costs: Floats, supply: Floats, demand: Floats) -> Plan:
    """Match equal counts of equal masses with SciPy, and give any other problem to POT."""
    if len(supply) != len(demand) or np.ptp(supply) or np.ptp(demand):
        return pot(costs, supply, demand)
    from scipy.optimize import linear_sum_assignment

    sources, sinks = linear_sum_assignment(costs)
    # SciPy returns no dual. Any feasible one bounds the optimum, so the simplex's can prove it.
    return simplex(costs, supply, demand)._replace(sources=sources, sinks=sinks, flows=supply.copy())


def lazy_pot(a: Floats, b: Floats, supply: Floats, demand: Floats, p: float) -> Plan:
    """Solve between two point sets without storing their cost matrix. `p` is 1 or 2."""
    scale = float(max(np.abs(a).max(), np.abs(b).max()))
    metric = "cityblock" if p == 1 else "euclidean"
    _, log = load_pot().lp.emd2_lazy(a / scale, b / scale, supply, demand, metric, sys.maxsize, log=True)
    _require_optimal(log)
    prices, flows = -scale * log["v"], log["G"]
    minima = [row_minima(ground_distances(a[i : i + 256], b, p), prices) for i in range(0, len(a), 256)]
    return Plan(flows.row.astype(np.int64), flows.col.astype(np.int64), flows.data, np.concatenate(minima), prices)
