"""Prepared events, and ways to draw from them that do not depend on the order of the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import at, inline, kernel

STEP_OFFSET = 0.4142
"""The offset of the evenly spaced picks in `draw`, as a fraction of one step.

The offset is not a simple fraction, so that rounding error never decides which event is picked.
"""


class WeightedEvents(NamedTuple):
    """Prepared events with positive weights. Each has a key: a hash of its values as they were read."""

    points: Floats
    weights: Floats
    keys: Array

    @property
    def shares(self) -> Floats:
        return self.weights / float(self.weights.sum())

    @property
    def counts_events(self) -> bool:
        """Whether the weights are numbers of events, and not shares."""
        return bool((self.weights == np.floor(self.weights)).all()) and float(self.weights.sum()) < 1e9

    @property
    def effective_events(self) -> float:
        """The number of events. Where the weights are shares, it is Kish's effective sample size."""
        return float(self.weights.sum()) if self.counts_events else 1 / float(self.shares @ self.shares)

    def reweighted(self, rows: Ints, weights: Array) -> "WeightedEvents":
        """Return the given rows with new weights, without those whose weight is 0."""
        kept = np.flatnonzero(weights > 0)
        rows = rows.take(kept)
        return WeightedEvents(
            self.points.take(rows, axis=0), weights.take(kept).astype(np.float64), self.keys.take(rows)
        )


@inline
def _mix(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> at(32))) * at(0xD6E8FEB86659FD93)
    return state ^ (state >> at(29))  # type: ignore[no-any-return]


@kernel
def row_keys(values: Floats, ignored_bits: int) -> Array:
    """Hash each row, after rounding away the lowest `ignored_bits` bits of each value."""
    bits, keys = values.view(np.uint64), np.empty(len(values), np.uint64)
    half = at(1) << at(ignored_bits) >> at(1)
    for i in range(len(values)):
        state = at(1)
        for c in range(values.shape[1]):
            word = at(0) if values[i, c] == 0 else (bits[i, c] + half) >> at(ignored_bits)
            state += _mix(word + at(c + 1) * at(0x9E3779B97F4A7C15))
        keys[i] = _mix(state)
    return keys


def _shuffled(events: WeightedEvents, seed: int) -> Ints:
    """Return the row indices in a shuffled order that depends only on the seed and the rows' keys."""
    odd = np.random.default_rng(seed).integers(2**63, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    low = np.uint64(2 ** len(events.keys).bit_length() - 1)
    if low > 2**24:
        return np.argsort(events.keys * odd)
    # With the row number in the low bits, a plain sort gives the order, and is faster than argsort.
    tagged = (events.keys * odd) & ~low | np.arange(len(events.keys), dtype=np.uint64)
    tagged.sort()
    return (tagged & low).astype(np.intp)


def draw(events: WeightedEvents, count: int, seed: int) -> WeightedEvents:
    """Draw `count` events by systematic sampling: shuffle the rows, and pick at equal steps of cumulative weight.

    A sample with no more than `count` rows is returned whole. For a larger sample, repeating every event does not
    change the draw.
    """
    if len(events.weights) <= count:
        return events
    order = _shuffled(events, seed)
    cumulative = np.cumsum(events.weights[order])
    taken = np.floor(cumulative * (count / cumulative[-1]) + STEP_OFFSET)
    return events.reweighted(order, np.diff(taken, prepend=0))


def resampled(events: WeightedEvents, counts: Sequence[int]) -> list[Floats]:
    """Return exactly so many equally weighted points for each of `counts`, picked as in `draw` or else repeated."""
    order = _shuffled(events, 0)
    cumulative = np.cumsum(events.weights[order])
    marks = ((np.arange(count) + STEP_OFFSET) * cumulative[-1] / max(count, 1) for count in counts)
    return [events.points.take(order[np.searchsorted(cumulative, own)], axis=0) for own in marks]


def thin(events: WeightedEvents, count: int, rng: np.random.Generator) -> tuple[WeightedEvents, WeightedEvents]:
    """Pick `count` events at random, as a shorter acquisition would. Return the picked events and the remaining ones.

    The weights must be counts of events, and must add up to at least `count`.
    """
    order = _shuffled(events, 0)
    counts = events.weights[order].astype(np.int64)
    picked = rng.multivariate_hypergeometric(counts, count, method="count" if counts.sum() < 1e7 else "marginals")
    return events.reweighted(order, picked), events.reweighted(order, counts - picked)


class Rarefaction(NamedTuple):
    """How to subsample every sample to the same number of events, `depth`."""

    depth: int
    seed: int
    is_for_distances: bool
    """Whether the subsamples will be used for distances between samples.

    If so, a sample whose weights are shares is kept whole, and each of the others gets its own random numbers. With the
    same random numbers, samples that have few distinct events would make the same picks, and so seem too alike.
    """


def rarefied(events: WeightedEvents, rarefaction: Rarefaction) -> WeightedEvents:
    """Subsample the events at random to the rarefaction's depth.

    If the weights are counts of events and add up to no more than the depth, the sample is kept whole.
    """
    depth, seed, is_for_distances = rarefaction
    content = int((events.keys * np.ceil(events.weights % 2**32).astype(np.uint64)).sum())
    rng = np.random.default_rng([seed, content] if is_for_distances else seed)
    if not events.counts_events:
        if is_for_distances:
            return events
        order = _shuffled(events, 0)
        return events.reweighted(order, rng.multinomial(depth, events.shares[order]))
    return thin(events, depth, rng)[0] if events.weights.sum() > depth else events


@kernel
def _runs(points: Floats, order: Ints) -> Ints:
    """Go through the rows in the given order and number each run of equal rows. Return each row's run number."""
    groups, count = np.empty(len(order), np.int64), -1
    for k in range(len(order)):
        same = k > 0
        for c in range(points.shape[1]):
            same = same and points[order[k], c] == points[order[k - 1], c]
        count += 0 if same else 1
        groups[order[k]] = count
    return groups


def distinct(points: Floats) -> tuple[Floats, Ints]:
    """Return the distinct rows, and for each original row its index among them.

    The order of the distinct rows depends only on their values.
    """
    groups = _runs(points, np.argsort(row_keys(points, 0)))
    rows = np.empty(groups.max() + 1, np.intp)
    rows[groups] = np.arange(len(groups))
    return points.take(rows, axis=0), groups
