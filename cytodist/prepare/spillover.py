"""A spillover matrix that has been matched to a sample's columns."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from cytodist.numeric.arrays import Array, Floats
from cytodist.prepare.double_compensation import is_compensated_already


class ColumnSpillover(BaseModel, frozen=True):
    """A spillover matrix, matched to the columns of a sample."""

    columns: list[int]
    matrix: list[list[float]]
    is_checked: bool = False
    """Whether to check the events for signs of earlier compensation before the matrix is applied."""

    @cached_property
    def inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.matrix), np.float64)

    def is_needed_by(self, values: Array) -> bool:
        """Tell whether a sample's events are still to be compensated."""
        return not (self.is_checked and is_compensated_already(values, np.array(self.columns), self.inverse))
