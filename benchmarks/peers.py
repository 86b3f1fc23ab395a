"""What a lab would write with FlowIO, NumPy, SciPy and POT."""

import multiprocessing
from itertools import combinations

import flowio
import numpy as np
import ot
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, squareform

from cytodist.pipeline.threads import cores

_inherited = None


def _call(item):
    return _inherited(item)


def on_every_core(function, items):
    """Map over forked processes, which inherit the function and its data."""
    global _inherited
    _inherited = function
    with multiprocessing.get_context("fork").Pool(cores()) as pool:
        return pool.map(_call, items)


def pot(p, q, ground):
    return ot.emd2(p, q, ground, numItermax=10**9)


def pot_after_cancelling(p, q, ground):
    excess = p - q
    return pot(excess[excess > 0], -excess[excess < 0], ground[np.ix_(excess > 0, excess < 0)])


def pot_on_summaries(first, second):
    return pot(first.weights, second.weights, cdist(first.points, second.points))


def pot_on_events(a, b):
    return pot([], [], cdist(a, b))


def hungarian(a, b):
    costs = cdist(a, b)
    return costs[linear_sum_assignment(costs)].mean()


def all_pairs(function, items):
    return squareform(
        on_every_core(lambda pair: function(items[pair[0]], items[pair[1]]), combinations(range(len(items)), 2))
    )


def prepare(file, columns=slice(None), cofactor=150, describe=False):
    """Choose channels, drop events that are not finite, compensate and transform."""
    values = file.as_array(preprocess=False)
    if describe:
        file.described = values.mean(axis=0), values.min(axis=0), values.max(axis=0)
    values = values[:, columns]
    if not (finite := np.isfinite(values).all(axis=1)).all():
        values = values[finite]
    if spill := file.text.get("spill"):
        n = values.shape[1]
        values = values @ np.linalg.inv(np.array(spill.split(",")[n + 1 :], float).reshape(n, n))
    return np.arcsinh(values / cofactor)


def split_bins(points, count, by_level=False):
    """Return the cuts, as (bin, channel, value), and the bins' centres."""
    bins, cuts = [points.T.copy()], []
    squares = [bins[0].var(axis=1) * len(points)]
    while len(bins) < count:
        old = len(bins) - 2 ** int(np.log2(len(bins))) if by_level else int(np.argmax([s.max() for s in squares]))
        channel = int(squares[old].argmax())
        cuts.append((old, channel, (np.median if by_level else np.mean)(bins[old][channel])))
        above = bins[old][channel] > cuts[-1][2]
        bins.append(bins[old].compress(above, axis=1))
        bins[old] = bins[old].compress(~above, axis=1)
        squares.append(bins[-1].var(axis=1) * bins[-1].shape[1])
        squares[old] = bins[old].var(axis=1) * bins[old].shape[1]
    return cuts, np.array([each.mean(axis=1) for each in bins])


def shares(points, cuts):
    rows, columns = [np.arange(len(points))], points.T.copy()
    for old, channel, value in cuts:
        above = columns[channel][rows[old]] > value
        rows.append(rows[old][above])
        rows[old] = rows[old][~above]
    return np.array([len(each) for each in rows]) / len(points)


def files_to_matrix(paths):
    """The whole job with pooled centres, and bins fitted on a draw as large as cytodist's."""

    def drawn(path):
        points = prepare(flowio.FlowData(path))
        return points[np.random.default_rng(0).choice(len(points), 2**18 // len(paths), replace=False)]

    cuts, centres = split_bins(np.vstack(on_every_core(drawn, paths)), 256)
    ground = cdist(centres, centres)
    return all_pairs(
        lambda p, q: pot(p, q, ground), on_every_core(lambda path: shares(prepare(flowio.FlowData(path)), cuts), paths)
    )
