"""Equal-sized bins: a grid over the cohort's bounding box."""

import numpy as np

from cytodist.errors import LimitError
from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import kernel
from cytodist.numeric.nearest import nearest
from cytodist.numeric.weighted_events import row_keys
from cytodist.specs.summaries import EqualBins
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.types import Grid

MAX_COMPARISONS = 10**10
BLOCK_ROWS = 4096


@kernel
def _coordinates(points: Floats, low: Floats, width: Floats, divisions: int) -> Floats:
    """Return the division that each value falls into. A value outside the box goes to the nearest division."""
    coordinates = np.empty_like(points)
    for i in range(len(points)):
        for c in range(points.shape[1]):
            coordinates[i, c] = min(max(np.floor(divisions * ((points[i, c] - low[c]) / width[c])), 0), divisions - 1)
    return coordinates


def _cells(points: Floats, low: Floats, width: Floats, divisions: int) -> Array:
    """Return the hash of each point's grid cell."""
    blocks = (points[start : start + BLOCK_ROWS] for start in range(0, len(points), BLOCK_ROWS))
    return np.concatenate([row_keys(_coordinates(block, low, width, divisions), 0) for block in blocks])


def partition(spec: EqualBins, pool: PooledEvents) -> tuple[Grid, Ints]:
    """Lay a grid over the cohort's bounding box. Return the grid, and the bin of each pooled event."""
    width = np.where(pool.high > pool.low, pool.high - pool.low, np.inf)
    cells, bins = np.unique(_cells(pool.events.points, pool.low, width, spec.divisions), return_inverse=True)
    return Grid(pool.low, width, spec.divisions, cells), bins.astype(np.int32)


def assign(grid: Grid, centres: Floats, points: Floats) -> Ints:
    """Return each point's bin. A point in a grid cell that the cohort left empty goes to the nearest bin."""
    cells, cell_of_point = np.unique(_cells(points, grid.low, grid.width, grid.divisions), return_inverse=True)
    bin_of_cell = np.minimum(np.searchsorted(grid.cells, cells), len(grid.cells) - 1)
    bins = bin_of_cell.astype(np.int32)[cell_of_point]
    strays = np.flatnonzero((grid.cells[bin_of_cell] != cells)[cell_of_point])
    if len(strays) * len(grid.cells) > MAX_COMPARISONS:
        raise LimitError(
            f"{len(strays):,} events fall outside the {len(grid.cells):,} occupied bins. Finding the nearest bin for "
            f"each is past the limit of {MAX_COMPARISONS:,} comparisons. Use fewer divisions, or sum_of_squares."
        )
    if len(strays):
        bins[strays] = nearest(points[strays], centres)
    return bins
