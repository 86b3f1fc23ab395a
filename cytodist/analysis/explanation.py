"""Explain a transport plan: which markers make up the distance, and which groups of cells move."""

from collections.abc import Sequence

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import step_lengths
from cytodist.numeric.weighted_events import distinct
from cytodist.results.explanation import Direction, MarkerShare, Move
from cytodist.transport.solve import Moves

MAX_MARKERS_IN_A_MOVE = 3
LEADING_SHARE = 0.7
"""A marker is named in a move if it changes by at least this share of the move's largest change."""


def _marker_costs(moves: Moves, p: float) -> Floats:
    """Split each move's cost among the markers: mass x |step in the marker|^p / |step|^(p - 1)."""
    steps = np.abs(moves.ends - moves.starts)
    if not len(steps):
        return steps
    parts = (steps / np.maximum(steps.max(axis=1, keepdims=True), 1e-300)) ** p
    parts /= np.maximum(parts.sum(axis=1, keepdims=True), 1)
    return np.asarray(parts * (moves.masses * step_lengths(steps, p))[:, None])


def _direction(net_shift: float, total_movement: float) -> Direction:
    if not total_movement:
        return "none"
    if abs(net_shift) < total_movement / 3:
        return "both"
    return "up" if net_shift > 0 else "down"


def marker_shares(moves: Moves, p: float, names: Sequence[str], markers: Sequence[str | None]) -> list[MarkerShare]:
    """Return each marker's share of the distance and its net shift, the largest share first."""
    costs, steps = _marker_costs(moves, p).sum(axis=0), moves.ends - moves.starts
    shifts, movements = moves.masses @ steps, moves.masses @ np.abs(steps)
    return [
        MarkerShare(
            name=names[c],
            marker=markers[c],
            share=costs[c] / (costs.sum() or 1),
            shift=shifts[c],
            direction=_direction(shifts[c], movements[c]),
        )
        for c in np.argsort(-costs, kind="stable").tolist()
    ]


def largest_moves(moves: Moves, p: float, names: Sequence[str], count: int) -> list[Move]:
    """Group the plan's arcs by the markers that change most, and return the `count` groups that cost most.

    Arcs are grouped because a single arc moves only a fraction of a percent of the cells, which is too little to be
    worth describing.
    """
    steps, costs = moves.ends - moves.starts, _marker_costs(moves, p).sum(axis=1)
    if not costs.any():
        return []
    sizes = np.abs(steps)
    least_named = np.maximum(LEADING_SHARE * sizes.max(axis=1), np.sort(sizes)[:, -MAX_MARKERS_IN_A_MOVE:][:, 0])
    patterns, pattern_of_arc = distinct(np.where(sizes >= least_named[:, None], np.sign(steps), 0.0))
    totals = np.bincount(pattern_of_arc, costs)
    found: list[Move] = []
    for pattern in np.argsort(-totals)[: min(count, np.count_nonzero(totals))]:
        masses = np.where(pattern_of_arc == pattern, moves.masses, 0.0)
        start, end = masses @ moves.starts / masses.sum(), masses @ moves.ends / masses.sum()
        changes = [
            f"{names[c]} {'up' if patterns[pattern, c] > 0 else 'down'} ({start[c]:.3g} to {end[c]:.3g})"
            for c in np.flatnonzero(patterns[pattern]).tolist()
        ]
        found.append(
            {
                "description": f"{masses.sum():.1%} of cells: {', '.join(changes)}",
                "mass": masses.sum(),
                "share": totals[pattern] / totals.sum(),
                "from": dict(zip(names, start.tolist(), strict=True)),
                "to": dict(zip(names, end.tolist(), strict=True)),
            }
        )
    return found
