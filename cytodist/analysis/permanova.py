"""PERMANOVA: a permutation test, on a matrix of distances, of whether the centres of groups of samples differ.

The matrix is turned into Gower's matrix of inner products, on which a linear model works as it would on coordinates
(McArdle and Anderson, 2001).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cytodist.analysis.design import Design, PValue, sums_by_group
from cytodist.numeric.arrays import Floats, Ints, indicators
from cytodist.numeric.jit import at, vector_kernel

STRIP = 64
NEGLIGIBLE = 1e-12
"""A sum of squares below this is taken for rounding error. Distances are first scaled to at most 1."""


@vector_kernel
def _sums_between(products: Floats, labellings: Ints, groups: int) -> Floats:
    """For each labelling and each pair of groups, add up the entries of `products` between those two groups.

    The columns are taken in strips that are narrow enough to stay in the processor's cache.
    """
    n = len(products)
    sums, strip, totals = np.zeros((len(labellings), groups, groups)), np.zeros((n, STRIP)), np.empty((groups, STRIP))
    for start in range(0, n, STRIP):
        width = min(STRIP, n - start)
        for i in range(n):
            for j in range(width):
                strip[i, j] = products[i, at(start + j)]
        for k in range(len(labellings)):
            totals[:] = 0
            for i in range(n):
                group = at(labellings[k, i])
                for j in range(STRIP):
                    totals[group, j] += strip[i, j]
            for j in range(width):
                for g in range(groups):
                    sums[k, at(labellings[k, at(start + j)]), g] += totals[g, j]
    return sums


def _uncentred_products(matrix: Floats) -> Floats:
    """Return Gower's matrix before it is centred, from the distances scaled to at most 1."""
    return np.asarray(-0.5 * (matrix / (matrix.max() or 1)) ** 2)


def _residual_products(design: Design, products: Floats) -> Floats:
    """Return the inner products between units, after the design's blocks and covariates are regressed out."""
    return design.residuals(design.of_units(design.residuals(design.of_units(products)).T))


def _explained(design: Design, products: Floats) -> float:
    return float((design.contrasts * (products @ design.contrasts)).sum())


def share_explained(matrix: Floats, design: Design) -> float:
    """Return R squared: the share of all the variation that the groups explain once the blocks are allowed for."""
    products = _uncentred_products(matrix)
    total = -products.sum() / len(matrix)
    return _explained(design, products) / total if total else np.nan


def distances_from_centres(matrix: Floats, design: Design) -> Floats:
    """Return how far each sample lies from its group's centre, once the blocks are allowed for.

    A centre is pulled towards the samples that define it, and more so when they are few. The distances are corrected
    for that pull. A sample that alone defines its centre gets NaN.
    """
    unit, contrasts = matrix.max() or 1.0, design.contrasts
    products = _residual_products(design, _uncentred_products(matrix))
    along = products @ contrasts
    squares = products.diagonal() - ((2 * along - contrasts @ (contrasts.T @ along)) * contrasts).sum(axis=1)
    room = 1 - design.leverages
    return np.asarray(unit * np.sqrt(np.maximum(squares, 0) / np.where(room > 1e-9, room, np.nan)))


@dataclass
class Permanova:
    """The PERMANOVA test of one design on one distance matrix."""

    matrix: Floats
    design: Design
    permutations: int
    seed: int

    @cached_property
    def _products(self) -> Floats:
        return np.ascontiguousarray(_residual_products(self.design, _uncentred_products(self.matrix)))

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.design.labels)

    @property
    def f(self) -> float:
        """Anderson's pseudo-F, once the design's blocks and covariates are allowed for."""
        freedom, residual_freedom = self.design.contrasts.shape[1], self.design.residual_freedom
        between = _explained(self.design, self._products)
        within = float(np.trace(self._products)) - between
        if not freedom or not residual_freedom:
            return np.nan
        return between / freedom / (within / residual_freedom) if within > NEGLIGIBLE else np.inf

    def _variances(self, labellings: Ints, sums: Floats) -> Floats:
        """Return each group's variance about its own centre. A group of one gets the pooled variance."""
        squares = sums_by_group(labellings, self._products.diagonal()) - sums.diagonal(axis1=1, axis2=2) / self._sizes
        freedom = self._sizes - 1
        pooled = squares.sum(axis=1, keepdims=True) / max(freedom.sum(), 1)
        return np.maximum(np.where(freedom > 0, squares / np.maximum(freedom, 1), pooled), NEGLIGIBLE)

    def _weights(self, labels: Ints) -> Floats:
        """Return the weights that turn the output of `_sums_between` into the sum of squares that groups explain."""
        groups = indicators(labels)
        return np.asarray(np.linalg.pinv(groups.T @ self.design.residuals(groups), 1e-9, hermitian=True), np.float64)

    def p_value(self) -> PValue:
        """Test whether the groups' centres differ.

        The statistic's denominator uses each group's own variance, as in the Brown-Forsythe test, so that a small,
        widely spread group is not mistaken for a shifted one. For groups of equal size, the statistic ranks
        relabellings in the same order as the pseudo-F.
        """
        design, observed_weights = self.design, self._weights(self.design.labels)

        def statistic(labellings: Ints) -> Floats:
            sums = _sums_between(self._products, labellings, len(self._sizes))
            weights = np.array(list(map(self._weights, labellings))) if design.has_covariates else observed_weights
            between = (weights * sums).sum(axis=(1, 2))
            expected = self._variances(labellings, sums) @ (1 - self._sizes / len(design.labels))
            return np.asarray(between / expected)

        return design.p_value(statistic, self.permutations, self.seed)
