"""Name each population by the few markers that a gate for it would use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from cytodist.analysis.contrasts.populations import PopulationTree
from cytodist.numeric.arrays import Floats
from cytodist.text.names import distinct_names

ALL_CELLS = "All cells"
MAX_TERMS = 4
MIN_TRUE_SHARE = 0.7
"""A term must be true of this share of the population's cells."""
MIN_GAIN = 1.05
"""A term after the second must make the gate better by this factor."""
NEGATIVE_LEVEL = 0.45
"""A marker's dim cells are negative if their level is below this share of the bright ones'. Else they are low."""


class _Term(NamedTuple):
    channel: int
    suffix: str
    shares: Floats
    """The share of each leaf's cells of which the term is true."""


def _cut(levels: Floats, weights: Floats) -> tuple[float, float, float]:
    """Split the levels in two by Otsu's method. Return the cut, and the mean below and above it."""
    order = np.argsort(levels)
    masses, sums = weights[order].cumsum(), (weights * levels)[order].cumsum()
    if len(levels) < 2:
        return levels[0], levels[0], levels[0]
    below, above = sums[:-1] / masses[:-1], (sums[-1] - sums[:-1]) / (masses[-1] - masses[:-1])
    best = (masses[:-1] * (masses[-1] - masses[:-1]) * (above - below) ** 2).argmax()
    return (below[best] + above[best]) / 2, below[best], above[best]


def _terms(tree: PopulationTree, channel: int) -> Iterator[_Term]:
    levels, weights = tree.centres[:, channel], np.sqrt(tree.shares)
    spreads = np.maximum(np.sqrt(tree.variances[:, channel]), 1e-100)
    cut, dim, bright = _cut(levels, weights)
    if not (levels > cut).any():
        return
    above, has_negatives = ndtr((levels - cut) / spreads), dim < NEGATIVE_LEVEL * bright
    yield _Term(channel, "+" if has_negatives else "hi", above)
    yield _Term(channel, "-" if has_negatives else "lo", 1 - above)
    if has_negatives:
        brightest = ndtr((levels - _cut(levels[levels > cut], weights[levels > cut])[0]) / spreads)
        yield _Term(channel, "hi", brightest)
        yield _Term(channel, "lo", above - brightest)


def _gate(terms: Sequence[_Term], table: Floats, shares: Floats, inside: Floats) -> list[_Term]:
    """Choose terms one by one, each for the F1 score of the gate that it completes. `table` has the terms' shares."""
    size, channels = shares @ inside, np.array([term.channel for term in terms])
    is_open = table @ (shares * inside) >= MIN_TRUE_SHARE * size
    chosen: list[_Term] = []
    passing, score = shares, 2 * size / (size + 1)
    while is_open.any() and len(chosen) < MAX_TERMS:
        scores = is_open * 2 * (table @ (passing * inside)) / (size + table @ passing)
        best = int(scores.argmax())
        if chosen and scores[best] < score * (MIN_GAIN if len(chosen) > 1 else 1):
            break
        chosen.append(terms[best])
        passing, score, is_open = passing * table[best], scores[best], is_open & (channels != channels[best])
    return chosen


def names_of(tree: PopulationTree, markers: Sequence[str]) -> list[str]:
    """Return a distinct name for each population, such as `CD20+ HLA-DR+ CD3-`."""
    terms = [term for channel in range(len(markers)) for term in _terms(tree, channel)]
    table = np.array([term.shares for term in terms]).reshape(len(terms), len(tree.shares))
    names = [ALL_CELLS]
    for inside in tree.membership[1:]:
        gate = sorted(_gate(terms, table, tree.shares, inside), key=lambda term: term.suffix == "-")
        names.append(" ".join(markers[term.channel] + term.suffix for term in gate) or "Mixed")
    largest_first = np.argsort(-(tree.membership @ tree.shares), kind="stable")
    numbered = dict(zip(largest_first.tolist(), distinct_names([names[k] for k in largest_first]), strict=True))
    return [numbered[k] for k in range(len(names))]
