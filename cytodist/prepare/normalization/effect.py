"""Measure how much of the variation between samples their batch explains."""

from collections.abc import Sequence

import numpy as np

from cytodist.metadata import as_groups
from cytodist.numeric.arrays import Floats, indicators
from cytodist.results.preparation import BatchEffect, ChannelBatchEffect, Normalization

QUANTILES = (np.arange(32) + 0.5) / 32


def _residual_squares(quantiles: Floats, *factors: Sequence[str]) -> Floats:
    """Return each channel's sum of squares that is left after a linear model of the factors."""
    design, values = np.hstack([indicators(as_groups(own)) for own in factors]), quantiles.reshape(len(quantiles), -1)
    values = values - values[0]
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    return np.asarray((residuals.reshape(quantiles.shape) ** 2).sum(axis=(0, 1)))


def _explained(quantiles: Floats, batches: Sequence[str], groups: Sequence[str]) -> list[float | None]:
    """Return the batch's R squared after the groups, first over all channels and then for each."""
    of_batch = _residual_squares(quantiles, groups) - _residual_squares(quantiles, groups, batches)
    total = _residual_squares(quantiles, [""] * len(batches))
    pairs = [(of_batch.sum(), total.sum()), *zip(of_batch, total, strict=True)]
    return [max(0.0, float(part / whole)) if whole and len(set(batches)) > 1 else None for part, whole in pairs]


def batch_effect(
    before: Floats,
    after: Floats,
    batches: Sequence[str],
    groups: Sequence[str],
    channels: Sequence[tuple[str, str | None]],
) -> Normalization:
    """Compare the samples' quantiles, which are indexed by sample, quantile and channel, before and after."""
    shifts = np.abs(after - before).mean(axis=(0, 1)).tolist()
    rows = zip(
        _explained(before, batches, groups), _explained(after, batches, groups), [np.mean(shifts), *shifts], strict=True
    )
    overall, *by_channel = (BatchEffect(before=old, after=new, shift=float(shift)) for old, new, shift in rows)
    return Normalization(
        **overall,
        batches=sorted(set(batches)),
        channels=[
            ChannelBatchEffect(name=name, marker=marker, **effect)
            for (name, marker), effect in zip(channels, by_channel, strict=True)
        ],
    )
