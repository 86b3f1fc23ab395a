"""Each channel's level in one sample, by which a reference tells drift."""

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import kernel
from cytodist.numeric.statistics import quantile
from cytodist.numeric.weighted_events import WeightedEvents

TRIMMED = 0.1
"""A channel's level is its mean without this share of the events at each end. Debris moves the plain mean, and the
median of a channel with two peaks jumps from one to the other."""


class ChannelLevels(Struct):
    values: Floats
    errors: Floats
    """Each level's standard error from counting."""


@kernel
def _trimmed_means(points: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return each channel's trimmed mean, and that mean's standard error for a single event."""
    means, errors = np.empty(points.shape[1]), np.empty(points.shape[1])
    for c in range(points.shape[1]):
        values = points[:, c].copy()
        low, high = quantile(values.copy(), shares.copy(), TRIMMED), quantile(values.copy(), shares.copy(), 1 - TRIMMED)
        clipped = np.minimum(np.maximum(values, low), high) - low
        clipped_mean = (shares * clipped).sum()
        means[c] = low + (clipped_mean - TRIMMED * (high - low)) / (1 - 2 * TRIMMED)
        errors[c] = np.sqrt((shares * (clipped - clipped_mean) ** 2).sum()) / (1 - 2 * TRIMMED)
    return means, errors


def channel_levels(events: WeightedEvents) -> ChannelLevels:
    levels, errors = _trimmed_means(events.points, events.shares)
    return ChannelLevels(levels, errors / np.sqrt(events.effective_events))
