"""Correlation after principal component pursuit has split off each sample's aberrant entries as a sparse part."""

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
"""An entry is unique to a sample if its sparse part is more than this many times the cohort's upper quartile. For a
bin, that is the quartile of the samples' shares. For a moment, it is the quartile of their deviations from the
median."""


def _shrunk_spectrum(matrix: Floats, amount: float) -> tuple[Floats, int]:
    """Lower each singular value by `amount`, but not below 0. Return the resulting matrix and its rank.

    The singular values are found from the smaller of the two Gram matrices.
    """
    wide = matrix.T if len(matrix) > matrix.shape[1] else matrix
    squares, vectors = np.linalg.eigh(wide @ wide.T)
    kept = squares > amount**2
    shrunk = (vectors[:, kept] * (1 - amount / np.sqrt(squares[kept]))) @ (vectors[:, kept].T @ wide)
    return (shrunk if wide is matrix else shrunk.T), int(np.count_nonzero(kept))


def pursue(matrix: Floats) -> tuple[Floats, Floats, int]:
    """Split a matrix by principal component pursuit. Return the low-rank part, the sparse part and the rank.

    NaN marks a missing entry. The over-relaxed alternating direction method of multipliers (ADMM) minimises the nuclear
    norm of the low-rank part plus lambda times the absolute sum of the sparse part. The step size adapts so that the
    primal and dual residuals fall together.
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
    """Return, for each sample, the absolute sum of the sparse entries that stand out from the cohort.

    In real data, ordinary variation between samples puts a third of the data into the sparse part, so the size of the
    whole sparse part says little.
    """
    if pairs.spec.form is Form.SHARED_BINS:
        events = np.array(pairs.event_counts)[:, None]
        # The usual share is at least that of one event, so that a single event in a bin never stands out.
        usual = np.maximum(np.quantile(pairs.vectors, 0.75, axis=0), 1 / events)
    else:
        usual = np.nanquantile(np.abs(pairs.vectors - np.nanmedian(pairs.vectors, axis=0)), 0.75, axis=0)
    return np.asarray(np.abs(sparse).sum(axis=1, where=np.abs(sparse) > STANDS_OUT * usual))


def compare(spec: RobustCorrelation, pairs: Pairs) -> PairDistances:
    """Return one minus the correlation of each pair's low-rank parts, joined to `gamma` times their sparse parts."""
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
