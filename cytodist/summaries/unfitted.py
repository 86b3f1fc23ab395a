"""The summaries that need nothing from the rest of the cohort: moments, Boolean patterns, marginals and events."""

import numpy as np

from cytodist.errors import MeasureError
from cytodist.numeric.arrays import Floats, Ints, sums_by
from cytodist.numeric.weighted_events import WeightedEvents, distinct, draw
from cytodist.specs.summaries import PureEvents
from cytodist.summaries.types import Histogram, Moments, PointSet, SortedChannels

FLOAT64_BITS = 52


def first_moment(events: WeightedEvents) -> Moments:
    return Moments(events.shares @ events.points)


def second_moment(events: WeightedEvents) -> Moments:
    """Return the mean of x x', which is the outer product of the mean plus the maximum-likelihood covariance."""
    points, weights, _ = events
    if weights.min() == weights.max():
        return Moments((points.T @ points).ravel() / len(points))
    return Moments(((points.T * events.shares) @ points).ravel())


def boolean_histogram(events: WeightedEvents) -> Histogram:
    """Count the patterns of 0s and 1s. A pattern, read as a binary number, is its bin's index, so nothing is fitted."""
    if np.count_nonzero(events.points) != np.count_nonzero(events.points == 1):
        raise MeasureError("The summary boolean needs values of 0 and 1. Make them with prepare.thresholds.")
    bits = np.arange(events.points.shape[1])
    if len(bits) <= FLOAT64_BITS:  # A product of floats is faster, and is exact up to this many bits.
        codes = (events.points @ 2.0**bits).astype(np.int64)
    else:
        codes = events.points.astype(np.int64) @ (1 << bits)
    if 1 << len(bits) <= 4 * len(codes):
        masses = sums_by(codes, events.weights)
        bins = np.flatnonzero(masses)
        masses = masses[bins]
    else:
        bins, positions = np.unique(codes, return_inverse=True)
        masses = sums_by(positions, events.weights)
    return Histogram(bins, masses / masses.sum(), points=(bins[:, None] >> bits & 1).astype(np.float64))


def sorted_channels(events: WeightedEvents) -> SortedChannels:
    """Return the summary `marginals`: each channel's values in ascending order, with their cumulative weights."""
    values, (count, channels) = events.points.T.copy(), events.points.shape
    if events.weights.min() == events.weights.max():
        values.sort()
        return SortedChannels(values, np.tile(np.arange(1, count + 1) / count, (channels, 1)))
    order = np.argsort(values)
    cumulative = np.cumsum(events.weights[order], axis=1)
    return SortedChannels(np.take_along_axis(values, order, 1), cumulative / cumulative[:, -1:])


def _shares_by(groups: Ints, weights: Floats) -> Floats:
    sums = sums_by(groups, weights)
    return sums / float(sums.sum())


def distinct_events(events: WeightedEvents) -> PointSet:
    """Merge equal events into one weighted point."""
    points, groups = distinct(events.points)
    return PointSet(points, _shares_by(groups, events.weights))


def chosen_events(spec: PureEvents, events: WeightedEvents) -> PointSet:
    """Return all the events, a random draw of them, or the first ones."""
    if spec.count == "all":
        return distinct_events(events)
    if spec.pick == "random":
        return distinct_events(draw(events, spec.count, spec.seed))
    (points, groups), weights = distinct(events.points[: spec.count]), events.weights[: spec.count]
    # For EMD, the thesis repeats a small sample's events until there are `count`. For diversity, it repeats none.
    repeats = np.full(len(weights), spec.count // len(weights), np.float64)
    repeats[: spec.count % len(weights)] += 1
    repeated = repeats if (weights == 1).all() else weights
    return PointSet(points, _shares_by(groups, weights), _shares_by(groups, repeated))
