"""Prepared events, and ways to draw from them that do not depend on the order of the rows."""

from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.numeric.jit import at, inline, kernel


class WeightedEvents(NamedTuple):
    """Points with positive weights. A key is a hash of the event as it was read."""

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
        """The number of events or, where the weights are shares, the number of equal ones that would be as precise."""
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
    """Hash each row, with that many low bits of each value rounded away."""
    bits, keys = values.view(np.uint64), np.empty(len(values), np.uint64)
    half = at(1) << at(ignored_bits) >> at(1)
    for i in range(len(values)):
        state = at(1)
        for c in range(values.shape[1]):
            word = at(0) if values[i, c] == 0 else (bits[i, c] + half) >> at(ignored_bits)
            state += _mix(word + at(c + 1) * at(0x9E3779B97F4A7C15))
        keys[i] = _mix(state)
    return keys


def _shuffled(cloud: WeightedEvents, seed: int) -> Ints:
    """Return the rows in a seeded order that depends only on what they hold."""
    odd = np.random.default_rng(seed).integers(2**63, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
    low = np.uint64(2 ** len(cloud.keys).bit_length() - 1)
    if low > 2**24:
        return np.argsort(cloud.keys * odd)
    tagged = (cloud.keys * odd) & ~low | np.arange(len(cloud.keys), dtype=np.uint64)  # Sorting beats argsort.
    tagged.sort()
    return (tagged & low).astype(np.intp)


def draw(cloud: WeightedEvents, count: int, seed: int) -> WeightedEvents:
    """Draw `count` events at even steps of weight along a shuffled order, or keep all of a smaller sample.

    Repeating every event of a large sample does not change the draw.
    """
    if len(cloud.weights) <= count:
        return cloud
    order = _shuffled(cloud, seed)
    reach = np.cumsum(cloud.weights[order])
    taken = np.floor(reach * (count / reach[-1]) + 0.4142)  # Any offset does that no exact share lands on.
    return cloud.reweighted(order, np.diff(taken, prepend=0))


def thin(cloud: WeightedEvents, count: int, rng: np.random.Generator) -> tuple[WeightedEvents, WeightedEvents]:
    """Pick `count` events at random, as a shorter acquisition would. Return them and the rest.

    Weights must count events, and add up to at least `count`.
    """
    order = _shuffled(cloud, 0)
    events = cloud.weights[order].astype(np.int64)
    picked = rng.multivariate_hypergeometric(events, count, method="count" if events.sum() < 1e7 else "marginals")
    return cloud.reweighted(order, picked), cloud.reweighted(order, events - picked)


class Rarefaction(NamedTuple):
    depth: int
    seed: int
    is_for_distances: bool
    """Distances need true counting noise, so each sample gets its own random numbers. With shared ones, samples with
    few distinct events would make the same picks. A sample whose weights are shares is kept whole."""


def at_depth(cloud: WeightedEvents, rarefying: Rarefaction) -> WeightedEvents:
    """Rarefy a sample to a number of events. One that has fewer is kept whole."""
    depth, seed, is_for_distances = rarefying
    content = int((cloud.keys * np.ceil(cloud.weights % 2**32).astype(np.uint64)).sum())
    rng = np.random.default_rng([seed, content] if is_for_distances else seed)
    if not cloud.counts_events:
        if is_for_distances:
            return cloud
        order = _shuffled(cloud, 0)
        return cloud.reweighted(order, rng.multinomial(depth, cloud.shares[order]))
    return thin(cloud, depth, rng)[0] if cloud.weights.sum() > depth else cloud


@kernel
def _runs(points: Floats, order: Ints) -> Ints:
    """Number the runs of equal rows along an order, and return each row's number."""
    groups, count = np.empty(len(order), np.int64), -1
    for k in range(len(order)):
        same = k > 0
        for c in range(points.shape[1]):
            same = same and points[order[k], c] == points[order[k - 1], c]
        count += not same
        groups[order[k]] = count
    return groups


def distinct(points: Floats) -> tuple[Floats, Ints]:
    """Return the distinct rows, in an order that depends only on what they hold, and where each row went."""
    groups = _runs(points, np.argsort(row_keys(points, 0)))
    rows = np.empty(groups.max() + 1, np.intp)
    rows[groups] = np.arange(len(groups))
    return points.take(rows, axis=0), groups
