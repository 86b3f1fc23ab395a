"""Equal-sized bins. Only the cells that the reference occupies exist, each known by a hash of its place."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.errors import LimitError
from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import kernel
from cytodist.numeric.weighted_events import row_keys
from cytodist.specs.summaries import EqualBins
from cytodist.summaries.binning import nearest
from cytodist.summaries.pool import PooledEvents

MAX_COMPARISONS = 10**10
BLOCK = 4096


@kernel
def _places(points: Floats, low: Floats, width: Floats, divisions: int) -> Floats:
    places = np.empty_like(points)
    for i in range(len(points)):
        for c in range(points.shape[1]):
            places[i, c] = min(max(np.floor(divisions * ((points[i, c] - low[c]) / width[c])), 0), divisions - 1)
    return places


def _cells(rule: Bundle, points: Floats) -> Array:
    blocks = (points[start : start + BLOCK] for start in range(0, len(points), BLOCK))
    return np.concatenate([row_keys(_places(b, rule["low"], rule["width"], rule["divisions"]), 0) for b in blocks])


def partition(spec: EqualBins, pool: PooledEvents) -> tuple[Bundle, Ints]:
    width = np.where(pool.high > pool.low, pool.high - pool.low, np.inf)
    rule = {"low": pool.low, "width": width, "divisions": spec.divisions}
    cells, bins = np.unique(_cells(rule, pool.cloud.points), return_inverse=True)
    return rule | {"cells": cells}, bins.astype(np.int32)


def assign(model: Bundle, points: Floats) -> Ints:
    known, (cells, where) = model["cells"], np.unique(_cells(model, points), return_inverse=True)
    places = np.minimum(np.searchsorted(known, cells), len(known) - 1)
    bins, strays = places.astype(np.int32)[where], np.flatnonzero((known[places] != cells)[where])
    if len(strays) * len(known) > MAX_COMPARISONS:
        raise LimitError(
            f"{len(strays):,} events fall outside the {len(known):,} occupied bins, past the limit of "
            f"{MAX_COMPARISONS:,} comparisons to find their nearest. Use fewer divisions, or sum_of_squares."
        )
    if len(strays):
        bins[strays] = nearest(points[strays], model["centres"])
    return bins
