"""Correlation after principal component pursuit has set each sample's aberrant entries apart."""

import numpy as np

from cytodist.errors import LimitError, MeasureError
from cytodist.limits import MAX_ROBUST_CELLS
from cytodist.metrics.correlation import cosine_distances
from cytodist.metrics.pairs import PairDistances, Pairs, SparseParts
from cytodist.numeric.arrays import Floats
from cytodist.numeric.correlation import centred
from cytodist.specs.base import Form
from cytodist.specs.metrics import RobustCorrelation

PRECISION = 1e-7
OVERSHOOT = 1.7
MAX_ROUNDS = 20_000
STANDS_OUT = 10
"""An entry is one sample's own if its sparse part is this many times what other samples have in that bin, or
what their moments differ by."""


def _shrunk_spectrum(matrix: Floats, amount: float) -> tuple[Floats, int]:
    """Take an amount off each singular value, using the smaller Gram matrix. Return the result and its rank."""
    wide = matrix.T if len(matrix) > matrix.shape[1] else matrix
    squares, vectors = np.linalg.eigh(wide @ wide.T)
    kept = squares > amount**2
    shrunk = (vectors[:, kept] * (1 - amount / np.sqrt(squares[kept]))) @ (vectors[:, kept].T @ wide)
    return (shrunk if wide is matrix else shrunk.T), int(np.count_nonzero(kept))


def pursue(matrix: Floats) -> tuple[Floats, Floats, int]:
    """Split a matrix into a low-rank and a sparse part, and give the rank. NaN marks a missing entry.

    Over-relaxed alternating directions minimise the nuclear norm of one part plus lambda times the absolute sum
    of the other. The step size adapts so that the primal and dual residuals fall together.
    """
    is_known = ~np.isnan(matrix)
    unit = float(np.abs(matrix[is_known]).max()) or 1.0
    target = np.where(is_known, matrix / unit, 0)
    penalty, size = np.where(is_known, 1 / np.sqrt(max(matrix.shape)), 0), float(np.linalg.norm(target)) or 1.0
    sparse, dual, step = np.zeros_like(target), np.zeros_like(target), 2 / size
    for iteration in range(MAX_ROUNDS):
        low, rank = _shrunk_spectrum(target - sparse + dual / step, 1 / step)
        ahead = target - OVERSHOOT * low - (1 - OVERSHOOT) * (target - sparse)
        rest, before = ahead + dual / step, sparse
        sparse = rest - np.clip(rest, -penalty / step, penalty / step)
        dual = step * (rest - sparse)
        unmet = np.linalg.norm(target - low - sparse) / size
        moving = step * np.linalg.norm(sparse - before) / (np.linalg.norm(dual) or 1) / 100
        if max(unmet, moving) < PRECISION:
            return low * unit, np.where(is_known, sparse * unit, 0), rank
        if iteration < 100 or iteration % 20 == 0:
            step *= 1.5 if unmet > 3 * moving else 1 / 1.5 if moving > 3 * unmet else 1
    raise MeasureError("The low-rank and sparse split did not converge on these samples. Use correlation.")


def _unique_parts(pairs: Pairs, sparse: Floats) -> Floats:
    """Return each sample's sparse part where it stands out of the cohort.

    Ordinary variation between samples makes a third of real data sparse, so the whole sparse part says little.
    """
    if pairs.spec.form is Form.SHARED_BINS:
        events = np.array(pairs.event_counts)[:, None]
        usual = np.maximum(np.quantile(pairs.vectors, 0.75, axis=0), 1 / events)  # One event never stands out.
    else:
        usual = np.nanquantile(np.abs(pairs.vectors - np.nanmedian(pairs.vectors, axis=0)), 0.75, axis=0)
    return np.asarray(np.abs(sparse).sum(axis=1, where=np.abs(sparse) > STANDS_OUT * usual))


def compare(spec: RobustCorrelation, pairs: Pairs) -> PairDistances:
    columns = len(pairs.bins) if pairs.spec.form is Form.SHARED_BINS else pairs.vectors.shape[1]
    if columns * len(pairs.summaries) > MAX_ROBUST_CELLS:
        raise LimitError(f"Robust correlation is limited to {MAX_ROBUST_CELLS:,} values in all. Use fewer bins.")
    if np.isnan(pairs.vectors).all(axis=0).any():
        raise MeasureError("There are two channels that no sample has together, so their second moment is unknown.")
    low, sparse, rank = pursue(pairs.vectors)
    zeros, low = float(pairs.empty_bins), np.ascontiguousarray(low)
    sparse = np.ascontiguousarray(sparse)
    if spec.centering == "joint":
        joined = centred(np.hstack([low, spec.gamma * sparse]), 2 * zeros)
    else:
        joined = np.hstack([centred(low, zeros), spec.gamma * centred(sparse, zeros)])
    totals = np.abs(low).sum(axis=1) + np.abs(sparse).sum(axis=1)
    totals[totals == 0] = 1
    parts = SparseParts(rank, sparse, np.abs(sparse).sum(axis=1) / totals, _unique_parts(pairs, sparse) / totals)
    return PairDistances(cosine_distances(pairs, joined), sparse_parts=parts)
