"""What all binnings share: fitting bins on pooled events, and counting a sample's events into them."""

from typing import assert_never

import numpy as np

from cytodist.numeric import cut_trees
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.cut_trees import CutTree
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.nearest import nearest
from cytodist.numeric.statistics import group_medians, group_moments
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs import summaries as specs
from cytodist.summaries import bumped_tree, equal_bins, kmeans, tree
from cytodist.summaries.own_centres import own_centres, regions_of
from cytodist.summaries.pool import PooledEvents, pool_of_one
from cytodist.summaries.types import BinModel, BinRule, Grid, Histogram, NearestMean, PointSet

RADIUS_DEVIATIONS = 6
"""An event is outside its bin if, in some channel, it is more than this many standard deviations from the centre."""


def _partition(spec: specs.BinningSpec, pool: PooledEvents) -> tuple[BinRule, Ints]:
    """Return the rule that assigns events to bins, and the bin of each pooled event.

    No bin is empty. The pool's events may be reordered in place.
    """
    match spec:
        case specs.SumOfSquares():
            return cut_trees.grow(pool.events.points, pool.events.weights, spec.bins, by_level=False)
        case specs.ProbabilityBins():
            return cut_trees.grow(pool.events.points, pool.events.weights, spec.bins, by_level=True)
        case specs.EqualBins():
            return equal_bins.partition(spec, pool)
        case specs.KMeans():
            return kmeans.partition(spec, pool)
        case specs.Tree():
            return tree.partition(spec, pool)
        case specs.BumpedTree():
            return bumped_tree.partition(spec, pool)
        case _:
            assert_never(spec)


def _assign(model: BinModel, points: Floats) -> Ints:
    """Return each point's bin."""
    match model.rule:
        case CutTree():
            return cut_trees.assign(model.rule, points)
        case Grid():
            return equal_bins.assign(model.rule, model.centres, points)
        case NearestMean():
            return nearest(points, model.rule.means)
        case _:
            assert_never(model.rule)


def fit_bins(spec: specs.BinningSpec, pool: PooledEvents) -> BinModel:
    """Fit the bins, and measure their centres and sizes."""
    rule, bins = _partition(spec, pool)
    points, weights, _ = pool.events
    shares, centres, variances = group_moments(points, weights, bins, int(bins.max()) + 1)
    shares /= shares.sum()
    # A bin's standard deviation is taken to be at least that of the average bin, and at least a tenth of the cohort's.
    overall = shares @ (variances + (centres - shares @ centres) ** 2)
    radii = RADIUS_DEVIATIONS * np.sqrt(np.maximum(variances, np.maximum(shares @ variances, overall / 100)))
    if spec.center == "median":
        centres = group_medians(points, weights, bins, len(shares))
    return BinModel(rule, centres, radii, shares, regions_of(centres, shares) if spec.has_own_centres else None)


@kernel
def _count(points: Floats, weights: Floats, bins: Ints, centres: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Return the weight in each bin, and the weight of the events that lie outside their bin.

    The second array has an entry for each channel, and a last entry for the events that are outside in any channel.
    """
    d = points.shape[1]
    masses, outside = np.zeros(len(centres)), np.zeros(d + 1)
    for i in range(len(points)):
        b, is_far = at(bins[i]), False
        masses[b] += weights[i]
        for c in range(d):
            is_far |= abs(points[i, c] - centres[b, c]) > radii[b, c]
        if is_far:
            outside[d] += weights[i]
            for c in range(d):
                outside[c] += weights[i] if abs(points[i, c] - centres[b, c]) > radii[b, c] else 0.0
    return masses, outside


def histogram(model: BinModel, events: WeightedEvents) -> Histogram:
    """Count every event of a sample into fitted bins."""
    bins = _assign(model, events.points)
    masses, outside = _count(events.points, events.weights, bins, model.centres, model.radii)
    filled, total = np.flatnonzero(masses), masses.sum()
    points = None if model.regions is None else own_centres(events, bins, masses, model.centres, model.regions)
    return Histogram(filled, masses[filled] / total, points, outside / total)


def own_bins(spec: specs.BinningSpec, events: WeightedEvents) -> PointSet:
    """Fit bins on one sample alone, and return their centres and shares."""
    pool = pool_of_one(events, spec, spec.seed)
    model = fit_bins(spec, pool)
    if len(pool.owners) == len(events.weights):  # The bins were fitted on all the events, and not on a draw.
        return PointSet(model.centres, model.shares)
    counted = histogram(model, events)
    return PointSet(model.centres[counted.bins], counted.weights)


def uncut_channels(model: BinModel) -> list[int]:
    """Return the channels in which an event can take any value without changing its bin."""
    if not isinstance(model.rule, CutTree):  # A grid or k-means divides every channel.
        return []
    cut = set(model.rule.channel[np.isfinite(model.rule.cut)].tolist())
    return [channel for channel in range(model.centres.shape[1]) if channel not in cut]
