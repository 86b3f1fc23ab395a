"""Minkowski distances between vectors, histograms, densities and distribution functions."""

import numpy as np

from cytodist.metrics.pairs import PairDistances, Pairs
from cytodist.metrics.sampling import root_of_integral
from cytodist.numeric.arrays import Floats
from cytodist.specs.metrics import Lp
from cytodist.specs.summaries import Cdf, Density
from cytodist.summaries import cdf
from cytodist.summaries.density import log_overlap
from cytodist.summaries.types import Bandwidths, BoundingBox, PointSet, expect


def _l2_from_overlaps(pairs: Pairs, own: Floats, across: Floats) -> Floats:
    """Return each pair's L2 distance, from |f - g|^2 = <f, f> + <g, g> - 2 <f, g>.

    `own` holds the log of <f, f> for each summary, and `across` holds the log of <f, g> for each pair.
    """
    logs = np.stack([own[pairs.firsts], own[pairs.seconds], across])
    largest = np.maximum(logs.max(axis=0), -1e300)
    first, second, both = np.exp(logs - largest)
    return np.asarray(np.sqrt(np.maximum(first + second - 2 * both, 0)) * np.exp(largest / 2))


def _between_densities(spec: Density, pairs: Pairs, p: float) -> PairDistances:
    def log_integrand(log_mixture: Floats, log_gap: Floats) -> Floats:
        return np.asarray((p - 1) * log_mixture + p * np.log(2 * np.tanh(log_gap / 2)))

    if p != 2:
        return root_of_integral(spec, pairs, log_integrand, p)
    bandwidths, densities = expect(pairs.model, Bandwidths).values, pairs.summaries_as(PointSet)
    own = np.array([log_overlap(f, f, bandwidths) for f in densities])
    across = pairs.map(lambda f, g: log_overlap(f, g, bandwidths), densities)
    return PairDistances(_l2_from_overlaps(pairs, own, across))


def _on_a_line(first: PointSet, second: PointSet, p: float) -> float:
    """Return the exact Lp distance between two distribution functions of one channel, which are step functions."""
    steps = np.concatenate([first.points[:, 0], second.points[:, 0]])
    order = np.argsort(steps)
    gaps = np.abs(np.cumsum(np.concatenate([first.weights, -second.weights])[order]))
    return float((gaps[:-1] ** p @ np.diff(steps[order])) ** (1 / p))


def _in_unit_cube(spec: Cdf, pairs: Pairs, p: float) -> Floats:
    """Return the distances between distribution functions whose box has been scaled to the unit cube."""
    functions = pairs.summaries_as(PointSet)
    if pairs.channels == 1:
        return pairs.map(lambda first, second: _on_a_line(first, second, p), functions)
    if p == 2:
        own = np.array([cdf.overlap(f, f) for f in functions])
        return _l2_from_overlaps(pairs, np.log(own), np.log(pairs.map(cdf.overlap, functions)))
    from scipy.stats.qmc import Sobol

    nodes = Sobol(pairs.channels, rng=spec.seed).random_base2((spec.nodes - 1).bit_length())
    heights = np.array([cdf.evaluate(f, nodes) for f in functions])
    return np.asarray(pairs.minkowski(heights, p) / len(nodes) ** (1 / p))


def compare(spec: Lp, pairs: Pairs) -> PairDistances:
    p = float(spec.p)
    with np.errstate(divide="ignore", over="ignore"):
        if isinstance(pairs.spec, Density):
            return _between_densities(pairs.spec, pairs, p)
        if isinstance(pairs.spec, Cdf):
            log_volume = np.log(expect(pairs.model, BoundingBox).width).sum()
            return PairDistances(np.exp(np.log(_in_unit_cube(pairs.spec, pairs, p)) + log_volume / p))
    return PairDistances(pairs.minkowski(pairs.vectors, p))
