"""Diversity as the distance between two of a sample's events, averaged over all ordered pairs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cytodist.errors import LimitError
from cytodist.limits import MAX_PAIRWISE_EVENTS
from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import ground_distances
from cytodist.summaries.types import PointSet

BLOCK_ROWS, BLOCK_COLUMNS = 256, 512


class DistanceBlock(NamedTuple):
    distances: Floats
    row_weights: Floats
    column_weights: Floats


def check_point_count(points: int) -> None:
    """Refuse a sample that has too many points for a measure that visits every pair of them."""
    if points > MAX_PAIRWISE_EVENTS:
        raise LimitError(
            f"A diversity over all pairs of {points:,} events is past the limit of {MAX_PAIRWISE_EVENTS:,} events. "
            "Use bins, a smaller summary.count, or mean_squared_distance."
        )


def distance_blocks(sample: PointSet, p: float) -> Iterator[DistanceBlock]:
    """Yield blocks of the distance matrix that together stand for all ordered pairs of points.

    A block off the diagonal has twice the weight, because its mirror image is not yielded.
    """
    points, weights = sample.points, sample.weights
    check_point_count(len(points))
    for first_column in range(0, len(points), BLOCK_COLUMNS):
        columns = slice(first_column, first_column + BLOCK_COLUMNS)
        for first_row in range(first_column, len(points), BLOCK_ROWS):
            rows = slice(first_row, first_row + BLOCK_ROWS)
            copies = 1 if first_row < columns.stop else 2
            distances = ground_distances(points[rows], points[columns], p)
            yield DistanceBlock(distances, copies * weights[rows], weights[columns])


def mean_distance(sample: PointSet, p: float) -> float:
    """Return the weighted mean distance over all ordered pairs of points, including each point with itself."""
    return sum(float(rows @ distances @ columns) for distances, rows, columns in distance_blocks(sample, p))


def mean_squared_distance(sample: PointSet) -> float:
    """Return the mean squared Euclidean distance, which is twice the trace of the covariance."""
    deviations = sample.points - sample.weights @ sample.points
    return 2 * float(sample.weights @ np.einsum("ij,ij->i", deviations, deviations))
