"""Minkowski distances between vectors, mass functions, densities and distribution functions."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.metrics.sampling import root_of_integral
from cytodist.numeric.arrays import Floats
from cytodist.specs.metrics import Lp
from cytodist.specs.summaries import Cdf, Density
from cytodist.summaries import cdf
from cytodist.summaries.density import log_overlap


def _l2(pairs: Pairs, own: Floats, across: Floats) -> Floats:
    """Expand the square, given the logs of each function's overlap with itself and with its partner."""
    logs = np.stack([own[pairs.firsts], own[pairs.seconds], across])
    largest = np.maximum(logs.max(axis=0), -1e300)
    first, second, both = np.exp(logs - largest)
    return np.asarray(np.sqrt(np.maximum(first + second - 2 * both, 0)) * np.exp(largest / 2))


def _densities(spec: Density, pairs: Pairs, p: float) -> Bundle:
    if p != 2:
        return root_of_integral(spec, pairs, lambda mix, gap: (p - 1) * mix + p * np.log(2 * np.tanh(gap / 2)), p)
    bandwidth = pairs.model["bandwidth"]
    own = np.array([log_overlap(summary, summary, bandwidth) for summary in pairs.summaries])
    return {"values": _l2(pairs, own, pairs.each(lambda f, g: log_overlap(f, g, bandwidth), pairs.summaries))}


def _on_a_line(first: Bundle, second: Bundle, p: float) -> float:
    steps = np.concatenate([first["points"][:, 0], second["points"][:, 0]])
    order = np.argsort(steps)
    gaps = np.abs(np.cumsum(np.concatenate([first["weights"], -second["weights"]])[order]))
    return float((gaps[:-1] ** p @ np.diff(steps[order])) ** (1 / p))


def _distributions(spec: Cdf, pairs: Pairs, p: float) -> Floats:
    """Return distances over the unit cube."""
    if pairs.channels == 1:
        return pairs.each(lambda first, second: _on_a_line(first, second, p), pairs.summaries)
    if p == 2:
        own = np.array([cdf.overlap(summary, summary) for summary in pairs.summaries])
        return _l2(pairs, np.log(own), np.log(pairs.each(cdf.overlap, pairs.summaries)))
    from scipy.stats.qmc import Sobol

    nodes = Sobol(pairs.channels, rng=spec.seed).random_base2((spec.nodes - 1).bit_length())
    heights = np.array([cdf.evaluate(summary, nodes) for summary in pairs.summaries])
    return np.asarray(pairs.apart(heights, p) / len(nodes) ** (1 / p))


def compare(spec: Lp, pairs: Pairs) -> Bundle:
    p = float(spec.p)
    with np.errstate(divide="ignore", over="ignore"):
        if isinstance(pairs.spec, Density):
            return _densities(pairs.spec, pairs, p)
        if isinstance(pairs.spec, Cdf):
            log_volume = np.log(pairs.model["width"]).sum()
            return {"values": np.exp(np.log(_distributions(pairs.spec, pairs, p)) + log_volume / p)}
    return {"values": pairs.apart(pairs.vectors, p)}
