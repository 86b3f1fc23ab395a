"""Split the earth mover's distance between two groups among the markers and the populations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytodist.analysis.contrasts.populations import PopulationTree
from cytodist.analysis.contrasts.signatures import Side
from cytodist.analysis.explanation import marker_shares
from cytodist.numeric.arrays import sums_by
from cytodist.numeric.minkowski import step_lengths
from cytodist.numeric.nearest import nearest
from cytodist.results.contrast import PopulationShare
from cytodist.results.explanation import MarkerShare
from cytodist.transport.solve import move_points


class Attribution(NamedTuple):
    distance: float
    markers: list[MarkerShare]
    populations: list[PopulationShare]


def attribute(
    tree: PopulationTree, baseline: Side, group: Side, channels: Sequence[str], markers: Sequence[str | None]
) -> Attribution:
    """Each side's cells sit at its own centre in each leaf. Half of a move's cost goes to each of its ends."""
    leaves = [np.flatnonzero(side.shares > 1e-12) for side in (baseline, group)]
    shares = [side.shares[own] for side, own in zip((baseline, group), leaves, strict=True)]
    starts, ends = baseline.sums[leaves[0]] / shares[0][:, None], group.sums[leaves[1]] / shares[1][:, None]
    moves = move_points(starts, ends, shares[0] / shares[0].sum(), shares[1] / shares[1].sum(), 2.0)
    costs = moves.masses * step_lengths(moves.ends - moves.starts, 2.0)
    touched = np.concatenate([leaves[0][nearest(moves.starts, starts)], leaves[1][nearest(moves.ends, ends)]])
    of_populations = tree.membership @ sums_by(touched, np.tile(costs, 2), len(tree.centres)) / (2 * costs.sum() or 1)
    main = sorted(np.flatnonzero(tree.is_main).tolist(), key=lambda k: -of_populations[k])
    populations = [PopulationShare(population=k, share=float(of_populations[k])) for k in main]
    return Attribution(moves.distance, marker_shares(moves, 2.0, channels, markers), populations)
