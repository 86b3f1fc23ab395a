"""Each channel's level (a trimmed mean) in one sample. A reference compares these levels to detect drift."""

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import kernel
from cytodist.numeric.statistics import quantile
from cytodist.numeric.weighted_events import WeightedEvents

TRIMMED = 0.1
"""A channel's level is its mean after this share of the events is dropped at each end. The plain mean would be moved by
debris, and the median of a channel with two peaks can jump from one peak to the other."""


class ChannelLevels(Struct):
    values: Floats
    errors: Floats
    """The standard error of each level that is due to counting noise."""


@kernel
def _trimmed_means(points: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return each channel's trimmed mean, and the standard error that this mean would have with only one event."""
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
    """Return each channel's trimmed mean, with its standard error."""
    levels, errors = _trimmed_means(events.points, events.shares)
    return ChannelLevels(levels, errors / np.sqrt(events.effective_events))
