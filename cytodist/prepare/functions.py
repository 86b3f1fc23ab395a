"""The transforms as functions of values: arcsinh, log and logicle."""

from collections.abc import Sequence

import numpy as np
from flowutils.transforms import logicle

from cytodist.numeric.arrays import Floats
from cytodist.prepare.arcsinh import arcsinh
from cytodist.specs.prepare import Arcsinh, Log, Logicle, Transform


def transformed(values: Floats, transform: Transform) -> Floats:
    """Return finite values of any shape, transformed. Every parameter of the transform must be a number."""
    match transform:
        case Arcsinh(cofactor=cofactor):
            out = np.empty(values.shape)
            arcsinh(values.ravel(), float(cofactor), out.ravel())
            return out
        case Log(floor=floor):
            return np.log10(np.maximum(values, floor))
        case Logicle(t=t, m=m, w=w, a=a) if values.size:
            return np.reshape(logicle(values.reshape(-1, 1), [0], t=t, m=m, w=w, a=a), values.shape)
        case _:
            return values


def transformed_by_column(values: Floats, transforms: Sequence[Transform]) -> Floats:
    """Return the values with each column transformed by its own transform."""
    if transforms.count(transforms[0]) == len(transforms):
        return transformed(values, transforms[0])
    out = np.empty(values.shape)
    for transform in set(transforms):
        columns = [column for column, own in enumerate(transforms) if own == transform]
        out[:, columns] = transformed(values[:, columns], transform)
    return out
