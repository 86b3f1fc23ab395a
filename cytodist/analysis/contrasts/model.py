"""Test every feature with a weighted linear model, whose variances are moderated as in limma.

A value varies between units and from counting. Units with few events therefore get less weight, in the measure that
counting matters for that feature.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from cytodist.analysis.contrasts.design import MIN_FREEDOM, ContrastDesign
from cytodist.analysis.design import means_by
from cytodist.numeric.arrays import Floats, Mask
from cytodist.numeric.moderation import prior_of, unbiased_logs

VALUES_AT_ONCE = 2**21
MAX_PRIOR_FREEDOM = 2
"""Other features count as at most this many units, so that one that truly varies more is not taken to be like them."""
MIN_MODERATED = 5
POWER = 0.8


class Tests(NamedTuple):
    """`effects` and `errors` have a row for each comparison, and a column for each feature."""

    effects: Floats
    errors: Floats
    freedom: Floats

    def p_values(self, effects: Floats) -> Floats:
        return np.asarray(2 * stdtr(self.freedom, -np.abs(effects) / self.errors))

    def detectable(self, thresholds: Floats) -> Floats:
        """Return the effects that would reach these p-values with the probability `POWER`."""
        return np.asarray(self.errors * (stdtrit(self.freedom, POWER) - stdtrit(self.freedom, thresholds / 2)))


class _Fit(NamedTuple):
    effects: Floats
    unit_errors: Floats
    """The standard errors if the variance at a weight of 1 were 1."""
    robust_errors: Floats
    """The sandwich standard errors, which hold even if some groups or batches vary more than others."""
    robust_freedom: Floats
    """Satterthwaite's estimate of those errors' freedom. It is low if a few units hold most of the variation."""
    squares: Floats
    freedom: Floats


def _fit_some(design: ContrastDesign, values: Floats, weights: Floats) -> _Fit:
    blocks, columns, compared = (
        design.units.blocks,
        np.hstack([design.predictors, design.covariates]),
        len(design.compared),
    )
    block_weights = means_by(blocks, weights)
    table = np.concatenate([np.broadcast_to(columns[:, None], (*values.shape, columns.shape[1])), values[..., None]], 2)
    table -= (means_by(blocks, table * weights[..., None]) / np.maximum(block_weights, 1e-300)[..., None])[blocks]
    table *= np.sqrt(weights)[..., None]
    products = table.transpose(1, 2, 0) @ table.transpose(1, 0, 2)
    inverses = np.linalg.inv(products[:, :-1, :-1] + 1e-9 * np.eye(columns.shape[1]))
    effects = (inverses @ products[:, :-1, -1:])[..., 0]
    residuals = table[..., -1] - np.einsum("ufc,fc->uf", table[..., :-1], effects)
    freedom = (weights > 0).sum(axis=0) - (block_weights > 0).sum(axis=0) - columns.shape[1]
    unit_errors = np.sqrt(np.diagonal(inverses, axis1=1, axis2=2))
    parts = ((table[..., :-1].transpose(1, 0, 2) @ inverses[..., :compared]) * residuals.T[..., None]) ** 2
    return _Fit(
        effects=effects.T[:compared],
        unit_errors=unit_errors.T[:compared],
        robust_errors=np.sqrt(parts.sum(axis=1).T * (weights > 0).sum(axis=0) / np.maximum(freedom, 1)),
        robust_freedom=3 * (parts.sum(axis=1) ** 2 / np.maximum((parts**2).sum(axis=1), 1e-300)).min(axis=1),
        squares=(residuals**2).sum(axis=0),
        freedom=freedom.astype(np.float64),
    )


def _fit(design: ContrastDesign, values: Floats, weights: Floats) -> _Fit:
    """Fit a few features at a time. The blocks are taken out as weighted means, so many pairs cost no more than few."""
    step = max(1, VALUES_AT_ONCE // len(values) // (len(design.compared) + design.covariates.shape[1] + 1))
    parts = (slice(start, start + step) for start in range(0, values.shape[1], step))
    fits = [_fit_some(design, values[:, part], weights[:, part]) for part in parts]
    return _Fit(*(np.concatenate(same, axis=-1) for same in zip(*fits, strict=True)))


def _moderated(fit: _Fit, counting: Floats, families: Sequence[Mask]) -> tuple[Floats, Floats]:
    """Shrink each variance towards its family's trend with the counting variance, and never below the latter."""
    variances, freedom = fit.squares / np.maximum(fit.freedom, 1), np.maximum(fit.freedom, 1)
    for family in families:
        used = np.flatnonzero(family & (fit.freedom >= 1) & (variances > 1e-3 * counting) & (counting > 0))
        if len(used) >= MIN_MODERATED:
            logs, scale = unbiased_logs(variances[used], freedom[used]), np.log(counting[used])
            columns = np.column_stack([np.ones(len(used)), scale - scale.mean()])
            trend = columns @ np.linalg.lstsq(columns, logs)[0]
            prior, prior_freedom = prior_of(logs - trend, freedom[used], MAX_PRIOR_FREEDOM)
            freedom[used] += prior_freedom
            variances[used] = (prior_freedom * prior * np.exp(trend) + fit.squares[used]) / freedom[used]
    return np.maximum(variances, counting), freedom


def test_features(design: ContrastDesign, values: Floats, noise: Floats, families: Sequence[Mask]) -> Tests:
    """Test the columns of `values`, which has a row for each sample. `noise` holds their variances from counting."""
    values = design.units.of_units(values - values[0])
    noise = design.units.of_units(noise) / np.bincount(design.units.units)[:, None]
    is_varying = (np.ptp(values, axis=0) > 0) & (noise.min(axis=0) > 0)
    noise[:, ~is_varying] = np.inf
    usual = np.sort(noise, axis=0)[np.isfinite(noise).sum(axis=0) // 2, np.arange(noise.shape[1])]
    usual = np.where(np.isfinite(usual), usual, 1.0)
    # The weights need the variance between units, which a first fit estimates. It is kept above a quarter of the
    # counting variance, so that the unit with the most events cannot decide alone.
    between = usual
    for _ in range(2):
        fit = _fit(design, values, (between + usual) / (between + noise))
        variances, freedom = _moderated(fit, usual, families)
        between = np.maximum(variances - usual, usual / 4)
    is_testable = (fit.freedom >= MIN_FREEDOM) & (fit.unit_errors < 1e3)
    from_other_features = np.maximum(freedom - fit.freedom, 0)
    freedom = np.maximum(np.minimum(fit.freedom, fit.robust_freedom), 1) + from_other_features
    errors = np.maximum(fit.unit_errors * np.sqrt(variances), fit.robust_errors)
    return Tests(fit.effects * is_testable, np.where(is_testable, errors, np.inf), freedom)
