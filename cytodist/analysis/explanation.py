"""Read a transport plan in terms of markers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import step_lengths
from cytodist.numeric.weighted_events import distinct
from cytodist.transport.solve import Moves

MAX_MARKERS_IN_A_MOVE = 3


def _costs(moves: Moves, p: float) -> Floats:
    """Split each move's cost among the markers: mass x |step in the marker|^p / |step|^(p - 1)."""
    steps = np.abs(moves.ends - moves.starts)
    if not len(steps):
        return steps
    parts = (steps / np.maximum(steps.max(axis=1, keepdims=True), 1e-300)) ** p
    parts /= np.maximum(parts.sum(axis=1, keepdims=True), 1)
    return np.asarray(parts * (moves.masses * step_lengths(steps, p))[:, None])


def marker_shares(moves: Moves, p: float, names: Sequence[str], markers: Sequence[str | None]) -> list[dict[str, Any]]:
    """Return each marker's share of the distance and its net shift, the largest share first."""
    costs = _costs(moves, p).sum(axis=0)
    steps = moves.ends - moves.starts
    shifts, traffic = moves.masses @ steps, moves.masses @ np.abs(steps)
    return [
        {
            "name": names[c],
            "marker": markers[c],
            "share": costs[c] / (costs.sum() or 1),
            "shift": shifts[c],
            "direction": "none"
            if not traffic[c]
            else "both"
            if abs(shifts[c]) < traffic[c] / 3
            else "up"
            if shifts[c] > 0
            else "down",
        }
        for c in np.argsort(-costs, kind="stable").tolist()
    ]


def largest_moves(moves: Moves, p: float, names: Sequence[str], count: int) -> list[dict[str, Any]]:
    """Group the plan's arcs by the markers that change most, and return the groups that cost most.

    One arc moves a fraction of a percent of the cells, so it is the groups that tell a story.
    """
    steps, costs = moves.ends - moves.starts, _costs(moves, p).sum(axis=1)
    if not costs.any():
        return []
    sizes = np.abs(steps)
    bar = np.maximum(0.7 * sizes.max(axis=1), np.sort(sizes)[:, -MAX_MARKERS_IN_A_MOVE:][:, 0])
    kinds, kind_of = distinct(np.sign(steps) * (sizes >= bar[:, None]) + 0.0)
    totals = np.bincount(kind_of, costs)
    found = []
    for kind in np.argsort(-totals)[: min(count, np.count_nonzero(totals))]:
        masses = moves.masses * (kind_of == kind)
        start, end = masses @ moves.starts / masses.sum(), masses @ moves.ends / masses.sum()
        changes = [
            f"{names[c]} {'up' if kinds[kind, c] > 0 else 'down'} ({start[c]:.3g} to {end[c]:.3g})"
            for c in np.flatnonzero(kinds[kind]).tolist()
        ]
        found.append(
            {
                "mass": masses.sum(),
                "share": totals[kind] / totals.sum(),
                "description": f"{masses.sum():.1%} of cells: {', '.join(changes)}",
                "from": dict(zip(names, start.tolist(), strict=True)),
                "to": dict(zip(names, end.tolist(), strict=True)),
            }
        )
    return found
