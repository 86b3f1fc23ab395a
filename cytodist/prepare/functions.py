"""The transforms as functions of values: arcsinh, log and logicle."""

from collections.abc import Callable, Sequence

import numpy as np
from flowutils.transforms import logicle, logicle_inverse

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


def _untransformed(values: Floats, transform: Transform) -> Floats:
    match transform:
        case Arcsinh(cofactor=cofactor):
            return float(cofactor) * np.sinh(values)
        case Log():
            return 10.0**values
        case Logicle(t=t, m=m, w=w, a=a) if values.size:
            return np.reshape(logicle_inverse(values.reshape(-1, 1), [0], t=t, m=m, w=w, a=a), values.shape)
        case _:
            return values


def _by_column(
    function: Callable[[Floats, Transform], Floats], values: Floats, transforms: Sequence[Transform]
) -> Floats:
    if transforms.count(transforms[0]) == len(transforms):
        return function(values, transforms[0])
    out = np.empty(values.shape)
    for transform in set(transforms):
        columns = [column for column, own in enumerate(transforms) if own == transform]
        out[:, columns] = function(values[:, columns], transform)
    return out


def transformed_by_column(values: Floats, transforms: Sequence[Transform]) -> Floats:
    """Return the values with each column transformed by its own transform."""
    return _by_column(transformed, values, transforms)


def untransformed_by_column(values: Floats, transforms: Sequence[Transform]) -> Floats:
    """Undo `transformed_by_column`."""
    return _by_column(_untransformed, values, transforms)
