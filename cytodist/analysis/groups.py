"""Do the distances follow the samples' groups, batches or outcomes?"""

from collections.abc import Callable, Sequence

import numpy as np

from cytodist.arrays import Floats, Ints
from cytodist.jit import kernel, vector_kernel
from cytodist.metadata import as_groups, as_numbers

PERMUTATIONS_AT_ONCE = 256


@vector_kernel
def _sums_within(matrix: Floats, labellings: Ints) -> Floats:
    """For each labelling, sum each row over the columns of its own group."""
    sums = np.empty(labellings.shape)
    for i in range(len(matrix)):
        for k in range(len(labellings)):
            own, total = labellings[k, i], 0.0
            for j in range(len(matrix)):
                total += matrix[i, j] if labellings[k, j] == own else 0.0
            sums[k, i] = total
    return sums


def _test(
    statistic: Callable[[Ints], Floats], groups: Ints, strata: Ints | None, permutations: int, seed: int
) -> tuple[float, float]:
    """Return a statistic, and the share of relabellings within strata that make it as low or lower."""
    groups = groups.astype(np.int32)
    strata = np.zeros(len(groups), np.int64) if strata is None else strata
    observed, rng, as_low = float(statistic(groups[None])[0]), np.random.default_rng(seed), 0
    if not permutations or len(set(zip(strata, groups, strict=True))) == len(set(strata)):
        return observed, np.nan
    slots = np.argsort(strata, kind="stable")
    for start in range(0, permutations, PERMUTATIONS_AT_ONCE):
        labellings = np.empty((min(PERMUTATIONS_AT_ONCE, permutations - start), len(groups)), np.int32)
        labellings[:, slots] = groups[np.argsort(rng.random(labellings.shape) + strata)]
        as_low += int((statistic(labellings) <= observed + 1e-9 * abs(observed) + 1e-12).sum())
    return observed, (1 + as_low) / (1 + permutations)


def is_testable(groups: Ints) -> bool:
    """Tell whether there are two groups or more, and two samples in some group."""
    return 0 < int(groups.max()) < len(groups) - 1


def permanova(matrix: Floats, groups: Ints, strata: Ints | None, permutations: int, seed: int) -> dict[str, float]:
    """Anderson's pseudo-F, the share of variance that the groups explain, and a permutation p-value."""
    n, sizes = len(groups), np.bincount(groups)
    squares = (matrix / (matrix.max() or 1)) ** 2
    total = squares.sum() / (2 * n)
    within, p_value = _test(
        lambda g: (_sums_within(squares, g) / (2 * sizes[g])).sum(axis=1), groups, strata, permutations, seed
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        f = (total - within) / (len(sizes) - 1) / np.float64(within / (n - len(sizes)))
        return {"f": float(f), "r_squared": float(1 - within / total), "p_value": p_value}


@kernel
def _ranks(matrix: Floats, orders: Ints) -> Floats:
    """Rank the others from each sample, ties sharing their mean rank. The sample itself gets 0."""
    n = len(matrix)
    ranks = np.zeros((n, n))
    for i in range(n):
        others = orders[i][orders[i] != i]
        start = 0
        for stop in range(1, n):
            if stop == n - 1 or matrix[i, others[stop]] != matrix[i, others[start]]:
                for k in range(start, stop):
                    ranks[i, others[k]] = (start + 1 + stop) / 2
                start = stop
    return ranks


def assay_variation(
    matrix: Floats, batches: Ints, strata: Ints | None, permutations: int, seed: int
) -> dict[str, float]:
    """Sum, over samples, the mean rank of its own batch less that of the others. A lone sample adds nothing."""
    n, sizes = len(batches), np.bincount(batches)
    if np.isnan(matrix).any() or np.isfinite(matrix).sum() == n:
        return {"score": np.nan, "p_value": np.nan}
    ranks = _ranks(matrix, np.argsort(matrix))

    def score(labellings: Ints) -> Floats:
        own, size = _sums_within(ranks, labellings), sizes[labellings]
        gaps = own / np.maximum(size - 1, 1) - (n * (n - 1) / 2 - own) / (n - size)
        return np.asarray((gaps * (size > 1)).sum(axis=1))

    return dict(zip(("score", "p_value"), _test(score, batches, strata, permutations, seed), strict=True))


def correlation(x: Floats, y: Floats) -> float:
    """Pearson's correlation, or NaN if either side is constant or not finite."""
    if len(x) < 2 or not (np.isfinite(x).all() and np.isfinite(y).all() and np.ptp(x) and np.ptp(y)):
        return np.nan
    return float(np.corrcoef(x / np.abs(x).max(), y / np.abs(y).max())[0, 1])


def outcome_numbers(outcomes: Sequence[object]) -> Floats:
    """Return outcomes as numbers: two categories as 0 and 1, and more than two as NaN."""
    numbers, groups = as_numbers(outcomes), as_groups(outcomes)
    return numbers if numbers is not None else np.where(groups.max() < 2, groups, np.nan)


def neighbor_agreement(matrix: Floats, outcomes: Sequence[object]) -> dict[str, float]:
    """Compare each sample's outcome with its nearest neighbour's: correlation, and for categories the share equal."""
    others = np.where(np.isnan(matrix) | np.eye(len(matrix), dtype=bool), np.inf, matrix)
    nearest, numbers, groups = others.argmin(axis=1), outcome_numbers(outcomes), as_groups(outcomes)
    if np.isinf(others.min(axis=1)).any():
        return {"neighbor_correlation": np.nan, "neighbor_accuracy": np.nan}
    accuracy = float((groups == groups[nearest]).mean()) if as_numbers(outcomes) is None else np.nan
    return {"neighbor_correlation": correlation(numbers, numbers[nearest]), "neighbor_accuracy": accuracy}


def association(first: Ints, second: Ints) -> float:
    """Cramér's V between two groupings: 0 if they are balanced, 1 if one gives the other away."""
    cells, counts = np.unique(np.stack([first, second]), axis=1, return_counts=True)
    mean_square = (counts**2 / np.bincount(first)[cells[0]] / np.bincount(second)[cells[1]]).sum() - 1
    return float(np.sqrt(max(mean_square, 0) / max(min(first.max(), second.max()), 1)))
