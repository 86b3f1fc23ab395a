"""Scores of whether samples lie nearest to others with the same batch or outcome."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytodist.analysis.design import Design, sums_by_group
from cytodist.errors import InputError
from cytodist.metadata import as_groups, as_numbers, values_of
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.correlation import correlation
from cytodist.numeric.jit import kernel, vector_kernel
from cytodist.results.analysis import AssayVariation
from cytodist.sample import SampleLabel


class NeighborAgreement(NamedTuple):
    """How well each sample's outcome agrees with that of its nearest neighbour."""

    correlation: float = np.nan
    accuracy: float = np.nan
    """The share of samples whose neighbour is in the same category. NaN for a numeric outcome."""


@vector_kernel
def _sums_within(matrix: Floats, labellings: Ints) -> Floats:
    """For each labelling, sum each row of the matrix over the columns that are in the same group as that row."""
    sums = np.empty(labellings.shape)
    for i in range(len(matrix)):
        for k in range(len(labellings)):
            own, total = labellings[k, i], 0.0
            for j in range(len(matrix)):
                total += matrix[i, j] if labellings[k, j] == own else 0.0
            sums[k, i] = total
    return sums


def testable_groups(samples: Sequence[SampleLabel], key: str) -> Ints:
    """Number the samples' groups under a metadata key, and refuse a key that leaves nothing to test."""
    groups = as_groups(values_of(samples, key))
    if not 0 < groups.max() < len(groups) - 1:
        raise InputError(f"A test on '{key}' needs at least two groups, and two samples in some group.")
    return groups


@kernel
def _ranks(matrix: Floats, orders: Ints) -> Floats:
    """For each sample, rank the other samples by their distance from it, starting at 1.

    `orders` is the argsort of each row. Tied samples share their mean rank, and the sample itself gets 0.
    """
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


def assay_variation(matrix: Floats, batches: Design, permutations: int, seed: int) -> AssayVariation:
    """Return the thesis's score of how strongly samples cluster by batch, with its p-value.

    Each sample ranks the other samples by distance. It adds to the score the mean rank of those in its own batch, minus
    the mean rank of the rest. A sample that is alone in its batch adds nothing.
    """
    n = len(matrix)
    if np.isnan(matrix).any() or np.count_nonzero(np.isfinite(matrix)) == n:
        return AssayVariation(score=np.nan, p_value=np.nan)
    ranks = _ranks(matrix, np.argsort(matrix))

    def score(unit_labellings: Ints) -> Floats:
        labellings = unit_labellings.take(batches.units, axis=1)
        own, size = (
            _sums_within(ranks, labellings),
            np.take_along_axis(sums_by_group(labellings, np.ones(n)), labellings, 1),
        )
        gaps = own / np.maximum(size - 1, 1) - (n * (n - 1) / 2 - own) / (n - size)
        return np.asarray(np.where(size > 1, gaps, 0).sum(axis=1))

    p_value = batches.p_value(lambda labellings: -score(labellings), permutations, seed)
    return AssayVariation(score=float(score(batches.labels[None])[0]), p_value=p_value.value)


def outcome_numbers(outcomes: Sequence[object]) -> Floats:
    """Return outcomes as numbers. Two categories become 0 and 1. With more than two, every outcome becomes NaN."""
    numbers, groups = as_numbers(outcomes), as_groups(outcomes)
    return numbers if numbers is not None else np.where(groups.max() < 2, groups, np.nan)


def neighbor_agreement(matrix: Floats, outcomes: Sequence[object], subjects: Ints | None = None) -> NeighborAgreement:
    """Compare each sample's outcome with its nearest neighbour's.

    If `subjects` is given, the neighbour must come from another subject.
    """
    subjects = np.arange(len(matrix)) if subjects is None else subjects
    others = np.where(np.isnan(matrix) | np.equal.outer(subjects, subjects), np.inf, matrix)
    nearest, numbers, groups = others.argmin(axis=1), outcome_numbers(outcomes), as_groups(outcomes)
    if np.isinf(others.min(axis=1)).any():
        return NeighborAgreement()
    accuracy = (
        int(np.count_nonzero(groups == groups[nearest])) / len(groups) if as_numbers(outcomes) is None else np.nan
    )
    return NeighborAgreement(correlation(numbers, numbers[nearest]), accuracy)


def association(first: Ints, second: Ints) -> float:
    """Return Cramér's V between two groupings: 0 if they are balanced, and 1 if one determines the other."""
    cells, counts = np.unique(np.stack([first, second]), axis=1, return_counts=True)
    mean_square = (counts**2 / np.bincount(first)[cells[0]] / np.bincount(second)[cells[1]]).sum() - 1
    return float(np.sqrt(max(mean_square, 0) / max(min(first.max(), second.max()), 1)))
