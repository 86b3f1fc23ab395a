"""Independent solvers with which a lab can check a distance: POT's simplex and SciPy's Hungarian matching."""

import os
import sys
from importlib import import_module
from types import ModuleType

import numpy as np

from cytodist.errors import SolverError
from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import ground_distances
from cytodist.transport.certificate import Plan, row_minima
from cytodist.transport.simplex import simplex

POT_OPTIMAL = 1
"""The result code with which POT says that it reached the optimum."""
BLOCK_ROWS = 256
"""The number of rows of the cost matrix that `lazy_pot` holds at a time."""


def load_pot() -> ModuleType:
    """Import POT without the deep-learning frameworks that it would otherwise load."""
    for backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    return import_module("ot")


def _require_optimal(result_code: int, warning: str | None) -> None:
    if result_code != POT_OPTIMAL:
        raise SolverError(f"POT stopped before the optimum: {warning}")


def pot(costs: Floats, supply: Floats, demand: Floats) -> Plan:
    """Solve with POT, on costs scaled to at most 1 because its tolerances are absolute."""
    scale = float(costs.max()) or 1.0
    _, log = load_pot().emd2(supply, demand, costs / scale, numItermax=sys.maxsize, log=True, return_matrix=True)
    _require_optimal(log["result_code"], log["warning"])
    sources, sinks = map(np.ascontiguousarray, np.nonzero(log["G"]))
    prices = -scale * log["v"]
    return Plan(sources, sinks, log["G"][sources, sinks], row_minima(costs, prices), prices)


def hungarian_or_pot(costs: Floats, supply: Floats, demand: Floats) -> Plan:
    """Solve with SciPy if both sides have the same number of equal masses, and otherwise with POT."""
    if len(supply) != len(demand) or np.ptp(supply) or np.ptp(demand):
        return pot(costs, supply, demand)
    from scipy.optimize import linear_sum_assignment

    sources, sinks = linear_sum_assignment(costs)
    # SciPy returns no prices, and the certificate needs them. Any feasible prices bound the optimum, so the prices
    # from our own simplex can prove that SciPy's plan is optimal.
    return simplex(costs, supply, demand)._replace(sources=sources, sinks=sinks, flows=supply.copy())


def lazy_pot(a: Floats, b: Floats, supply: Floats, demand: Floats, p: float) -> Plan:
    """Solve between two point sets without storing their cost matrix. The Minkowski order `p` is 1 or 2."""
    scale = float(max(np.abs(a).max(), np.abs(b).max()))
    metric = "cityblock" if p == 1 else "euclidean"
    _, log = load_pot().lp.emd2_lazy(a / scale, b / scale, supply, demand, metric, sys.maxsize, log=True)
    _require_optimal(log["result_code"], log["warning"])
    prices, flows = -scale * log["v"], log["G"]
    minima = [row_minima(ground_distances(a[i : i + BLOCK_ROWS], b, p), prices) for i in range(0, len(a), BLOCK_ROWS)]
    return Plan(flows.row.astype(np.int64), flows.col.astype(np.int64), flows.data, np.concatenate(minima), prices)
