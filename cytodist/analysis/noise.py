"""How far apart samples would be by counting noise alone."""

from collections.abc import Sequence

import numpy as np

from cytodist import metrics, summaries
from cytodist.metrics.pairs import Pairs
from cytodist.numeric.arrays import Floats
from cytodist.numeric.weighted_events import WeightedEvents, thin
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.summaries import SummarySpec
from cytodist.summaries.types import Model

NOISE_DECAY = 1 / 3
"""The noise floor of a binned EMD is roughly proportional to the event count raised to minus this power."""
NOISE_SHARE = 0.7
"""A sample's distance from an infinitely large sample of the same tube is up to about this share of its noise floor."""


def distance_between(
    summary: SummarySpec, metric: MetricSpec, model: Model, first: WeightedEvents, second: WeightedEvents
) -> float:
    """Summarise two sets of events, and compare them."""
    both = [summaries.summarise(summary, model, events) for events in (first, second)]
    pair = Pairs(summary, model, first.points.shape[1], both, np.array([0]), np.array([1]))
    return float(metrics.compare(metric, pair).values[0])


def split_distance(
    summary: SummarySpec, metric: MetricSpec, model: Model, events: WeightedEvents, count: int, seed: Sequence[int]
) -> float:
    """Return the distance between `count` events picked at random and the rest of the events.

    The result is NaN if the weights are shares and not counts, or if either part would be empty.
    """
    if not events.counts_events or not 0 < count < events.weights.sum():
        return np.nan
    return distance_between(summary, metric, model, *thin(events, count, np.random.default_rng(seed)))


def noise_floor(summary: SummarySpec, metric: MetricSpec, model: Model, events: WeightedEvents, seed: int) -> float:
    """Return the distance between two random halves of a sample."""
    return split_distance(summary, metric, model, events, int(events.weights.sum() // 2), [seed])


def without_count_effect(matrix: Floats, events: Floats, floors: Floats) -> Floats:
    """Reduce each distance by the most that the difference in its two samples' event counts could have added.

    All small samples lie far from all large ones, so the small ones can look like a group. Noise adds to the square of
    a distance, so the difference between the two samples' squared noise is subtracted from their squared distance.

    The scale of the noise is estimated from the noise floors. If there are no floors, it is estimated from the
    distances between the smaller samples and their nearest neighbours, which are at least as large as the floors.
    """
    decay, unit = events**-NOISE_DECAY, matrix.max() or 1.0
    if np.isfinite(floors).any():
        scale = np.nanmedian(floors / decay)
    else:
        nearest = np.where(matrix > 0, matrix, unit).min(axis=1)
        scale = np.median((nearest / decay)[decay >= decay.mean() * (1 - 1e-9)])
    noise = (NOISE_SHARE * scale / unit * decay) ** 2
    return np.asarray(unit * np.sqrt(np.maximum((matrix / unit) ** 2 - np.abs(noise - noise[:, None]), 0)))
