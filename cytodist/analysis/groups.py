"""Do samples' nearest neighbours follow their batches or outcomes?"""

from collections.abc import Sequence

import numpy as np

from cytodist.analysis.design import Design, sums_by_group
from cytodist.metadata import as_groups, as_numbers
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import kernel, vector_kernel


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


def is_testable(groups: Ints) -> bool:
    """Tell whether there are two groups or more, and two samples in some group."""
    return 0 < int(groups.max()) < len(groups) - 1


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


def assay_variation(matrix: Floats, batches: Design, permutations: int, seed: int) -> dict[str, float]:
    """Sum, over samples, the mean rank of its own batch less that of the others. A lone sample adds nothing."""
    n = len(matrix)
    if np.isnan(matrix).any() or np.isfinite(matrix).sum() == n:
        return {"score": np.nan, "p_value": np.nan}
    ranks = _ranks(matrix, np.argsort(matrix))

    def score(unit_labellings: Ints) -> Floats:
        labellings = unit_labellings.take(batches.units, axis=1)
        own, size = (
            _sums_within(ranks, labellings),
            np.take_along_axis(sums_by_group(labellings, np.ones(n)), labellings, 1),
        )
        gaps = own / np.maximum(size - 1, 1) - (n * (n - 1) / 2 - own) / (n - size)
        return np.asarray((gaps * (size > 1)).sum(axis=1))

    p_value = batches.p_value(lambda labellings: -score(labellings), permutations, seed)
    return {"score": float(score(batches.labels[None])[0]), "p_value": p_value.value}


def correlation(x: Floats, y: Floats) -> float:
    """Pearson's correlation, or NaN if either side is constant or not finite."""
    if len(x) < 2 or not (np.isfinite(x).all() and np.isfinite(y).all() and np.ptp(x) and np.ptp(y)):
        return np.nan
    return float(np.corrcoef(x / np.abs(x).max(), y / np.abs(y).max())[0, 1])


def outcome_numbers(outcomes: Sequence[object]) -> Floats:
    """Return outcomes as numbers: two categories as 0 and 1, and more than two as NaN."""
    numbers, groups = as_numbers(outcomes), as_groups(outcomes)
    return numbers if numbers is not None else np.where(groups.max() < 2, groups, np.nan)


def neighbor_agreement(matrix: Floats, outcomes: Sequence[object], subjects: Ints | None = None) -> dict[str, float]:
    """Compare each sample's outcome with its nearest neighbour's: correlation, and for categories the share equal.

    With `subjects`, the neighbour is of another subject.
    """
    subjects = np.arange(len(matrix)) if subjects is None else subjects
    others = np.where(np.isnan(matrix) | np.equal.outer(subjects, subjects), np.inf, matrix)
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
