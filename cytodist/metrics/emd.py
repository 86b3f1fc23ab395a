"""The exact earth mover's distance."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs, densely
from cytodist.numeric.arrays import Floats
from cytodist.numeric.minkowski import ground_distances
from cytodist.numeric.weighted_events import WeightedEvents, row_keys
from cytodist.specs.metrics import Emd
from cytodist.specs.summaries import Density, SumOfSquares
from cytodist.summaries import binning, density
from cytodist.transport.line import line_distances, reference_line_distances
from cytodist.transport.shared import solve_pairs
from cytodist.transport.solve import Moves, move_on_bins, move_points

MAX_TABLED_BINS = 2048
"""Up to this many bins, the distances between all of them are worked out once."""
DENSITY_DRAWS = 16_384


def _centres(pairs: Pairs) -> Floats:
    if pairs.model:
        return np.asarray(pairs.model["centres"][pairs.bins])
    centres = np.zeros((len(pairs.bins), pairs.channels))
    for summary in pairs.summaries:
        centres[np.searchsorted(pairs.bins, summary["bins"])] = summary["points"]
    return centres


def _binned(spec: Density, model: Bundle, summary: Bundle) -> Bundle:
    """Put a density into 256 bins of its own."""
    many = spec.model_copy(update={"draws": max(spec.draws, DENSITY_DRAWS)})
    points = density.sampled(many, summary, model["bandwidth"])
    return binning.summarise(
        SumOfSquares(scope="per_sample"), {}, WeightedEvents(points, np.ones(len(points)), row_keys(points, 0))
    )


def point_sets(pairs: Pairs) -> list[Bundle]:
    """Return the summaries in the form between which `moves` works."""
    if isinstance(pairs.spec, Density):
        return [_binned(pairs.spec, pairs.model, summary) for summary in pairs.summaries]
    if pairs.spec.has_own_centres:  # The same bin is another point in each sample, so no mass cancels.
        return [{"points": summary["points"], "weights": summary["weights"]} for summary in pairs.summaries]
    return list(pairs.summaries)


def masses_of(summary: Bundle) -> Floats:
    """Return what is moved: the weights, unless a short sample was repeated up to a count."""
    return np.asarray(summary["repeated" if "repeated" in summary else "weights"])


def moves(spec: Emd, model: Bundle, first: Bundle, second: Bundle) -> Moves:
    """Solve one pair, and keep its plan."""
    p, a, b = float(spec.ground_p), binning.points_of(model, first), binning.points_of(model, second)
    if "bins" not in first:
        return move_points(a, b, masses_of(first), masses_of(second), p, spec.solver)
    bins, places = np.unique(np.concatenate([first["bins"], second["bins"]]), return_index=True)
    supply, demand = densely([first, second], bins)
    return move_on_bins(np.vstack([a, b])[places], supply, demand, p, spec.solver)


def compare(spec: Emd, pairs: Pairs) -> Bundle:
    if pairs.spec.form == "marginals":
        solve = line_distances if spec.solver == "tuned" else reference_line_distances
        lines = [tuple(s[name].reshape(pairs.channels, -1) for name in ("values", "reach")) for s in pairs.summaries]
        by_channel = pairs.each(lambda first, second: solve(*first, *second), lines)
        return {"values": by_channel.sum(axis=1), "by_channel": by_channel}
    values = np.full(len(pairs.firsts), np.nan)
    shares_points = pairs.spec.form == "shared_bins" and not pairs.spec.has_own_centres
    if shares_points and spec.solver == "tuned" and len(pairs.bins) <= MAX_TABLED_BINS:
        centres = _centres(pairs)
        ground = ground_distances(centres, centres, float(spec.ground_p))
        values = solve_pairs(ground, pairs.vectors, pairs.firsts, pairs.seconds)
    sets = point_sets(pairs)
    for k in np.flatnonzero(np.isnan(values)):
        values[k] = moves(spec, pairs.model, sets[pairs.firsts[k]], sets[pairs.seconds[k]]).distance
    return {"values": values}
