"""Names for the array types that the package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def sums_by(groups: Ints, weights: Floats, count: int = 0) -> Floats:
    """Return the sum of the weights in each group. The result has at least `count` entries."""
    return np.bincount(groups, weights, count).astype(np.float64, copy=False)


def indicators(labels: Ints) -> Floats:
    """One-hot encode the labels: return a matrix with a column for each label, which is 1 in that label's rows."""
    return np.equal.outer(labels, np.arange(labels.max() + 1)).astype(np.float64)
