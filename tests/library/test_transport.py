import numpy as np
import ot
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import cytodist
from cytodist.errors import InputError, LimitError, SolverError
from cytodist.numeric.minkowski import ground_distances
from cytodist.transport import solve
from cytodist.transport.certificate import arc_costs, cost_and_gap
from cytodist.transport.shared import solve_pairs
from cytodist.transport.simplex import simplex
from tests.samples import cohort

ORDERS = [1, 2, 3, 2.5, np.inf]


def awkward(kind, rng):
    (n, m), d = rng.integers(1, 50, 2), rng.integers(1, 6)
    m = n if rng.random() < 0.4 or kind in ("shared outlier", "nearly equal", "equal", "nearly equal masses") else m
    a, b, supply, demand = rng.normal(size=(n, d)), rng.normal(size=(m, d)), np.ones(n), np.ones(m)
    far = 10.0 ** rng.integers(3, 15)
    match kind:
        case "ties":
            a, b = a.round(), b.round()
        case "duplicates":
            a, b = a[rng.integers(n, size=n) // 3], b[rng.integers(m, size=m) // 3]
        case "one event":
            a, supply = a[:1], supply[:1]
        case "equal":
            b = a[::-1].copy()
        case "nearly equal":
            b = a[::-1] + b / far / 100
        case "nearly equal masses":
            b, supply = a, rng.random(n)
            demand = supply * (1 + rng.normal(size=n) / far / 10)
        case "unequal masses":
            supply, demand = 10 ** rng.uniform(-18, 0, n), 10 ** rng.uniform(-18, 0, m)
        case "outlier":
            a[0] *= far
        case "light outlier":
            a[0], supply[0] = a[0] * 1e12, 1e-12
        case "shared outlier":
            a[0], b[-1] = a[0] + far, b[-1] + far
        case "scale":
            a, b = (points * 10.0 ** (int(np.log10(far)) * 35 - 355) for points in (a, b))
    return a, b, supply / supply.sum(), demand / demand.sum()


@pytest.mark.parametrize(
    "kind",
    ["plain", "ties", "duplicates", "one event", "equal", "nearly equal", "nearly equal masses", "unequal masses",
     "outlier", "light outlier", "shared outlier", "scale"],
)  # fmt: skip
@given(seed=st.integers(0, 2**32), p=st.sampled_from(ORDERS))
@settings(max_examples=60)
def test_the_tuned_solver_agrees_with_the_reference(kind, seed, p):
    problem = awkward(kind, np.random.default_rng(seed))
    tuned, reference = (solve.move_points(*problem, p, solver).distance for solver in ("tuned", "reference"))
    assert tuned == pytest.approx(reference, rel=1e-9, abs=0)
    assert kind != "equal" or tuned == 0


@given(seed=st.integers(0, 2**32), bins=st.integers(1, 300), events=st.integers(1, 3000))
@settings(max_examples=60)
def test_shared_bins_with_empty_ones_agree_with_pot(seed, bins, events):
    rng = np.random.default_rng(seed)
    ground = cdist(*[rng.normal(size=(bins, 4))] * 2)
    masses = rng.multinomial(events, rng.dirichlet(np.ones(bins)), 2) / events
    values = solve_pairs(ground, masses, np.array([0, 0]), np.array([1, 0]))
    assert values == pytest.approx([ot.emd2(*masses, ground, numItermax=10**9), 0], rel=1e-9)


def test_any_costs_agree_with_linear_programming(rng):
    costs, supply, demand = rng.random((7, 9)), rng.dirichlet(np.ones(7)), rng.dirichlet(np.ones(9))
    rules = np.vstack([np.kron(np.eye(7), np.ones(9)), np.kron(np.ones(7), np.eye(9))])
    best = linprog(costs.ravel(), A_eq=rules, b_eq=np.concatenate([supply, demand])).fun
    assert solve.transport(costs, supply, demand)[0] == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize(
    ("sizes", "rounded"), [((1500, 1500), False), ((2000, 700), False), ((1200, 1200), True), ((3, 5000), False)]
)
def test_large_problems_agree_with_pot(sizes, rounded):
    a, b = (
        points[:size].round(0 if rounded else 12) for points, size in zip(cohort(1, 2, 5000, 3), sizes, strict=True)
    )
    assert cytodist.emd(a, b) == pytest.approx(ot.emd2([], [], cdist(a, b), numItermax=10**9), rel=1e-9)


def test_an_outlier_in_both_samples_does_not_blur_the_rest(rng):
    a, b = rng.normal(size=(2, 99, 3))
    with_outlier = cytodist.emd(np.vstack([a, [1e13, 0, 0]]), np.vstack([b, [1e13, 1, 0]]))
    assert with_outlier == pytest.approx(0.99 * cytodist.emd(a, b) + 0.01, rel=1e-9)


def test_known_values(rng):
    points = rng.normal(size=(200, 5))
    assert cytodist.emd(points, points + np.eye(5)[2]) == pytest.approx(1, rel=1e-9)
    assert [cytodist.emd([[0, 0]], [[3, 4]], ground_p=p) for p in (2, 1, "inf")] == [5, 7, 4]
    assert cytodist.emd([0, 1], [0, 1], [3, 1], [1, 3]) == 0.5


@pytest.mark.parametrize("p", [*ORDERS, 200])
def test_ground_distances_agree_with_scipy_at_any_scale(rng, p):
    a, b = rng.normal(size=(9, 7)), rng.normal(size=(40, 7))
    for scale in (1, 1e-200, 1e140):
        assert ground_distances(a * scale, b * scale, p) / scale == pytest.approx(
            cdist(a, b, "minkowski", p=p), rel=1e-12
        )


def test_a_plan_that_is_not_optimal_or_not_feasible_has_a_gap(rng):
    costs, masses = rng.random((8, 8)), np.full(8, 1 / 8)
    plan = simplex(costs, masses, masses)
    for wrong in (plan._replace(sinks=(plan.sinks + 1) % 8), plan._replace(flows=plan.flows * 0.999)):
        assert cost_and_gap(wrong, arc_costs(wrong, costs), masses, masses)[1] > 1e-3


def test_an_unproven_solve_goes_to_pot_and_then_fails(rng, monkeypatch):
    def poor(costs, supply, demand):
        plan = simplex(costs, supply, demand)
        return plan._replace(sinks=(plan.sinks + 1) % 8)

    costs, masses = rng.random((8, 8)), np.full(8, 1 / 8)
    monkeypatch.setattr(solve, "simplex", poor)
    assert solve.transport(costs, masses, masses)[0] == pytest.approx(ot.emd2(masses, masses, costs))
    monkeypatch.setattr(solve, "pot", poor)
    with pytest.raises(SolverError):
        solve.transport(costs, masses, masses)


@pytest.mark.parametrize("p", [1, 2])
def test_the_lazy_solver_takes_what_would_not_fit(rng, monkeypatch, p):
    a, b = rng.normal(size=(300, 3)), rng.normal(size=(200, 3))
    stored = cytodist.emd(a, b, ground_p=p)
    monkeypatch.setattr(solve, "MAX_COST_CELLS", 100)
    assert cytodist.emd(a, b, ground_p=p) == pytest.approx(stored, rel=1e-9)


def test_a_problem_past_the_limit_is_refused_by_name(rng):
    with pytest.raises(LimitError, match=r"60,000 and 60,000 points is past the limit"):
        cytodist.emd(*rng.normal(size=(2, 60_000, 2)))


def test_emd_takes_every_column_of_a_data_frame_as_it_is(rng):
    cells = pd.DataFrame(rng.normal(size=(40, 4)), columns=["FSC-A", "Time", "CD3", "cd3"])
    moved = cells.assign(**{"FSC-A": cells["FSC-A"] + 100})
    for other in (moved, moved.iloc[:, ::-1], moved.to_numpy()):
        assert cytodist.emd(cells, other) == pytest.approx(100)
    with pytest.raises(InputError, match="The columns differ"):
        cytodist.emd(cells, moved.rename(columns={"CD3": "CD4"}))
    with pytest.raises(InputError, match="have 4 columns, and those of 'b' have 2"):
        cytodist.emd(cells, [[0, 1]])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_emd_refuses_a_row_that_is_not_finite(value):
    with pytest.raises(InputError, match="'b' has a missing or infinite value in the rows at index 1"):
        cytodist.emd([[0, 0]], [[1, 1], [value, 2]])
