"""The exact earth mover's distance between summaries."""

import numpy as np

from cytodist.metrics.pairs import PairDistances, Pairs, dense_weights
from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import ground_distances
from cytodist.numeric.weighted_events import WeightedEvents, row_keys
from cytodist.specs.base import Form
from cytodist.specs.metrics import Emd
from cytodist.specs.summaries import Density, SummarySpec, SumOfSquares
from cytodist.summaries import binning, density
from cytodist.summaries.types import (
    Bandwidths,
    BinModel,
    Histogram,
    Model,
    PointSet,
    SortedChannels,
    Summary,
    as_point_set,
    expect,
)
from cytodist.transport.line import line_distances, reference_line_distances
from cytodist.transport.shared import solve_pairs
from cytodist.transport.solve import Moves, move_on_bins, move_points

MAX_TABLED_BINS = 2048
"""With up to this many pooled centres, the distances between the centres are computed once and used for every pair."""
DENSITY_DRAWS = 16_384


def _binned_density(spec: Density, bandwidths: Bandwidths, kernels: PointSet) -> PointSet:
    """Draw many points from a density, and put them into 256 bins of their own."""
    many = spec.model_copy(update={"draws": max(spec.draws, DENSITY_DRAWS)})
    points = density.sampled(many, kernels, bandwidths.values)
    drawn = WeightedEvents(points, np.ones(len(points)), row_keys(points, 0))
    return binning.own_bins(SumOfSquares(scope="per_sample"), drawn)


def movable(spec: SummarySpec, model: Model, summary: Summary) -> Histogram | PointSet:
    """Convert a summary to the form that the function `moves` takes.

    A histogram stays a histogram only if all samples have the same point in each bin. Any other summary becomes a point
    set.
    """
    if isinstance(spec, Density):
        return _binned_density(spec, expect(model, Bandwidths), expect(summary, PointSet))
    if isinstance(summary, Histogram) and not spec.has_own_centres:
        return summary
    return as_point_set(summary, model)


def moves(spec: Emd, model: Model, first: Histogram | PointSet, second: Histogram | PointSet) -> Moves:
    """Solve one pair, and return the distance with the moves that make it up."""
    p, a, b = float(spec.ground_p), as_point_set(first, model), as_point_set(second, model)
    if isinstance(first, Histogram) and isinstance(second, Histogram):  # Weight that they share in a bin need not move.
        bins, rows = np.unique(np.concatenate([first.bins, second.bins]), return_index=True)
        supply, demand = dense_weights([first, second], bins)
        return move_on_bins(np.vstack([a.points, b.points])[rows], supply, demand, p, spec.solver)
    return move_points(a.points, b.points, a.emd_weights, b.emd_weights, p, spec.solver)


def _shared_points(pairs: Pairs) -> Floats:
    """Return the position of each bin in `pairs.bins`.

    Boolean patterns have no model with centres, so their positions are read from the histograms.
    """
    if isinstance(pairs.model, BinModel):
        return pairs.model.centres[pairs.bins]
    points = np.zeros((len(pairs.bins), pairs.channels))
    for histogram in pairs.summaries_as(Histogram):
        points[np.searchsorted(pairs.bins, histogram.bins)] = histogram.points
    return points


def _by_channel(spec: Emd, pairs: Pairs) -> PairDistances:
    """Return each pair's one-dimensional EMD in every channel, and the sum over the channels."""
    solve = line_distances if spec.solver == "tuned" else reference_line_distances
    by_channel = pairs.map(
        lambda a, b: solve(a.values, a.cumulative_weights, b.values, b.cumulative_weights),
        pairs.summaries_as(SortedChannels),
    )
    return PairDistances(by_channel.sum(axis=1), by_channel=by_channel)


def compare(spec: Emd, pairs: Pairs) -> PairDistances:
    """Return each pair's EMD.

    Histograms on the same points take a fast path. All other pairs, and those whose fast plan could not be proved
    optimal, are solved one at a time.
    """
    if pairs.spec.form is Form.MARGINALS:
        return _by_channel(spec, pairs)
    values = np.full(len(pairs.firsts), np.nan)
    shares_points = pairs.spec.form is Form.SHARED_BINS and not pairs.spec.has_own_centres
    if shares_points and spec.solver == "tuned" and len(pairs.bins) <= MAX_TABLED_BINS:
        points = _shared_points(pairs)
        ground = ground_distances(points, points, float(spec.ground_p))
        values = solve_pairs(ground, pairs.vectors, pairs.firsts, pairs.seconds)  # NaN if not proved optimal.
    if len(unsolved := np.flatnonzero(np.isnan(values))):
        summaries = [movable(pairs.spec, pairs.model, summary) for summary in pairs.summaries]
        for k in unsolved:
            values[k] = moves(spec, pairs.model, summaries[pairs.firsts[k]], summaries[pairs.seconds[k]]).distance
    return PairDistances(values)
