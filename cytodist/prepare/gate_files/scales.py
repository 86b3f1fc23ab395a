"""The scales on which gates are drawn. FlowKit computes them, and no other module imports it."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from cytodist.errors import PreparationError, needs_extra
from cytodist.numeric.arrays import Floats


class FlowKitClass(NamedTuple):
    """A class in `flowkit.transforms`, and the XML attributes that are its arguments, in order."""

    name: str
    attributes: tuple[str, ...]


FLOWKIT_TRANSFORMS = {
    "flin": FlowKitClass("LinearTransform", ("T", "A")),
    "flog": FlowKitClass("LogTransform", ("T", "M")),
    "fasinh": FlowKitClass("AsinhTransform", ("T", "M", "A")),
    "logicle": FlowKitClass("LogicleTransform", ("T", "W", "M", "A")),
    "hyperlog": FlowKitClass("HyperlogTransform", ("T", "W", "M", "A")),
    "log": FlowKitClass("WSPLogTransform", ("offset", "decades")),
    "biex": FlowKitClass("WSPBiexTransform", ("neg", "width", "pos", "maxRange")),
}
"""The class for each XML tag that defines a scale."""
BIEX_CHANNELS = 4096
"""FlowKit's biexponential runs from 0 to this, while the other transforms run from 0 to 1."""
MAX_MAGNITUDE = 1e15
"""Values are clipped to this magnitude, which is far beyond the end of any axis.

The limit is needed because the logicle and hyperlog transforms find each result by iteration.
"""


class Transform(Protocol):
    def apply(self, events: Floats) -> Floats: ...


@lru_cache(maxsize=256)
def _transform(kind: str, parameters: tuple[float, ...]) -> Transform:
    """Make one of FlowKit's transforms, and check that it is increasing. It is stateless, so it can be cached."""
    with needs_extra("gates", "This gate file"):
        import flowkit  # FlowKit is optional, and slow to import.
    impossible = PreparationError(f"its '{kind}' scale has impossible parameters")
    try:
        with np.errstate(all="ignore"):
            transform: Transform = getattr(flowkit.transforms, FLOWKIT_TRANSFORMS[kind].name)(*parameters)
            steps = np.diff(transform.apply(np.geomspace(1e-3, 1e7, 11)))
    except (ArithmeticError, LookupError, ValueError):
        raise impossible from None
    if not (np.isfinite(steps).all() and steps.min() >= 0 and steps.max() > 0):
        raise impossible
    return transform


@dataclass(frozen=True)
class Scale:
    """A transform that maps an axis to about 0 to 1. An event beyond one of the `bounds` is moved onto that bound."""

    kind: str
    parameters: tuple[float, ...]
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        _transform(self.kind, self.parameters)  # Impossible parameters are refused as the file is read.

    def of_coordinates(self, values: Floats) -> Floats:
        """Transform a gate's coordinates, to which the bounds do not apply."""
        with np.errstate(all="ignore"):
            scaled = _transform(self.kind, self.parameters).apply(np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE))
        return scaled / BIEX_CHANNELS if self.kind == "biex" else scaled

    def of_events(self, values: Floats) -> Floats:
        """Transform events. A missing value stays missing."""
        if self.kind == "flog" and self.bounds[0] > -math.inf:
            values = np.maximum(values, 0)  # Negative events have no logarithm, and belong on the lower bound.
        scaled = np.clip(self.of_coordinates(values), *self.bounds)
        return np.where(np.isnan(values), np.nan, scaled)
