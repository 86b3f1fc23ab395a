"""Exact nearest neighbours in a library, solving only the pairs that lower bounds cannot rule out.

Two lower bounds on an EMD are used. The first is the distance between the two samples' means. The second, for shared
bins, is the difference between the samples' averages of a potential: a function whose values at two points differ by at
most the ground distance. The dual solution of each solved pair gives such a potential. With pooled centres, this module
tabulates the potential at the bins. With own centres, the module `bounds` computes it.
"""

from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from cytodist import metrics
from cytodist.analysis.bounds import MARGIN, DualBounds
from cytodist.analysis.library import Library
from cytodist.errors import SolverError
from cytodist.metrics.emd import MAX_TABLED_BINS
from cytodist.metrics.pairs import Pairs, dense_weights
from cytodist.numeric.arrays import Floats, Ints, Mask
from cytodist.numeric.jit import at, kernel, vector_kernel
from cytodist.numeric.minkowski import ground_distances
from cytodist.specs.base import Form
from cytodist.specs.metrics import Emd
from cytodist.summaries.types import BinModel, Histogram, Summary, as_point_set, expect
from cytodist.transport.shared import solve_pair
from cytodist.transport.solve import transport

SCAN_BLOCK = 256


@vector_kernel
def _tighten(
    ground: Floats, takers: Ints, prices: Floats, query: Floats, masses: Floats, candidates: Ints, bounds: Floats
) -> None:
    """Extend a solved pair's sink prices to every bin, and raise the candidates' bounds with them."""
    potential = np.full(len(ground), 1e308)
    for j in range(len(takers)):
        taker, price = at(takers[j]), prices[j]
        for b in range(len(ground)):
            value = ground[taker, b] + price
            potential[b] = value if value < potential[b] else potential[b]
    own, slack = (potential * query).sum(), MARGIN * np.abs(potential).max()
    for member in candidates:
        theirs = 0.0
        for b in range(len(ground)):
            theirs += potential[b] * masses[at(member), b]
        bounds[member] = max(bounds[member], abs(own - theirs) - slack)


@kernel
def _search_bins(
    ground: Floats, masses: Floats, query: Floats, bounds: Floats, candidates: Ints, radii: Floats, k: int
) -> Floats:
    """Solve members in order of their lower bounds, until the bounds rule out all the others.

    A member is still needed if it could be among the k nearest, or nearer to the query than its entry in `radii`.
    Return each member's distance: infinity if it was ruled out, and NaN if its plan could not be proved optimal.
    """
    distances, best = np.full(len(masses), np.inf), np.full(k, np.inf)
    while len(candidates):
        member = candidates[np.argmin(bounds[candidates])]
        distance, takers, prices = solve_pair(ground, query, masses[member])
        distances[member] = distance
        if distance < best.max():
            best[np.argmax(best)] = distance
        if distance > 0:
            _tighten(ground, takers, prices, query, masses, candidates, bounds)
        count, farthest = 0, best.max()
        for other in candidates:
            candidates[at(count)] = other
            is_kept = (other != member) & (bounds[at(other)] <= max(farthest, radii[at(other)]))
            count += 1 if is_kept else 0
        candidates = candidates[:count]
    return distances


class _SearchIndex:
    """The arrays and settings that every search of one library needs. They are computed only once."""

    def __init__(self, library: Library) -> None:
        self.frozen, self.model = library.frozen, library.model
        self.summaries = [member.summary for member in library.summarised]
        metric, summary = self.frozen.metric, self.frozen.summary
        has_points = summary.form not in (Form.DENSITY, Form.MARGINALS)
        self.p = float(metric.ground_p) if isinstance(metric, Emd) and has_points else None
        """The order of the ground distance, or None if no bound applies and every member must be compared."""
        is_tuned = isinstance(metric, Emd) and metric.solver == "tuned"
        on_few_bins = is_tuned and isinstance(self.model, BinModel) and len(self.model.centres) <= MAX_TABLED_BINS
        self.uses_ground_table = on_few_bins and not summary.has_own_centres
        self.uses_dual_bounds = on_few_bins and summary.has_own_centres

    @property
    def centres(self) -> Floats:
        return expect(self.model, BinModel).centres

    def _dense(self, summaries: list[Summary]) -> Floats:
        return dense_weights([expect(summary, Histogram) for summary in summaries], np.arange(len(self.centres)))

    def _mean(self, summary: Summary) -> Floats:
        points = as_point_set(summary, self.model)
        return np.asarray(points.emd_weights @ points.points)

    @cached_property
    def _weights(self) -> Floats:
        return self._dense(self.summaries)

    @cached_property
    def _means(self) -> Floats:
        return (
            self._weights @ self.centres if self.uses_ground_table else np.array(list(map(self._mean, self.summaries)))
        )

    @cached_property
    def _ground(self) -> Floats:
        return ground_distances(self.centres, self.centres, self.p or 2)

    def _solve(self, query: Summary, members: Ints) -> Floats:
        summaries = [query, *(self.summaries[member] for member in members)]
        ends = np.zeros(len(members), np.int64), np.arange(1, len(members) + 1)
        pairs = Pairs(self.frozen.summary, self.model, len(self.frozen.channels), summaries, *ends)
        values = metrics.compare(self.frozen.metric, pairs).values
        return np.where(np.isnan(values), np.inf, values)

    def _solve_unless_beyond(self, query: Summary, member: int, radius: float, duals: DualBounds | None) -> float:
        """Return a member's distance, or infinity if `duals` show that it is further away than `radius`."""
        if duals:
            histogram = expect(self.summaries[member], Histogram)
            points = as_point_set(histogram, self.model)
            if (costs := duals.costs_unless_beyond(points, histogram.bins, radius)) is None:
                return np.inf
            with suppress(SolverError):  # The general solver below has further ways to prove a plan optimal.
                distance, plan = transport(costs, duals.query.weights, points.weights)
                duals.learn(points, plan)
                return distance
        return float(self._solve(query, np.array([member]))[0])

    def _scan(self, query: Summary, candidates: Ints) -> Floats:
        distances = np.full(len(self.summaries), np.inf)
        for start in range(0, len(candidates), SCAN_BLOCK):
            block = candidates[start : start + SCAN_BLOCK]
            distances[block] = self._solve(query, block)
        return distances

    def search(self, query: Summary, k: int, candidates: Ints, radii: Floats) -> Floats:
        if self.p is None:
            return self._scan(query, candidates)
        mean = self._mean(query)
        bounds = ground_distances(mean[None], self._means, self.p)[0] * (1 - MARGIN) - MARGIN * np.abs(mean).sum()
        if self.uses_ground_table:
            weights = self._dense([query])[0]
            distances = _search_bins(self._ground, self._weights, weights, bounds, candidates.copy(), radii, k)
            if len(unproven := np.flatnonzero(np.isnan(distances))):
                distances[unproven] = self._solve(query, unproven)
            return distances
        duals = DualBounds(as_point_set(query, self.model), self.centres, self.p) if self.uses_dual_bounds else None
        distances, best, furthest = np.full(len(self.summaries), np.inf), np.full(k, np.inf), np.inf
        order = candidates[np.argsort(bounds[candidates])]
        for member, bound, own_radius in zip(
            order.tolist(), bounds[order].tolist(), radii[order].tolist(), strict=True
        ):
            if bound <= (radius := max(furthest, own_radius)):
                distances[member] = distance = self._solve_unless_beyond(query, member, radius, duals)
                if distance < furthest:
                    best[best.argmax()] = distance
                    furthest = float(best.max())
        return distances


_INDEXES: WeakKeyDictionary[Library, _SearchIndex] = WeakKeyDictionary()


def search(library: Library, query: Summary, k: int, among: Mask | None = None, radii: Floats | None = None) -> Floats:
    """Return the query's distance to each member of the library, skipping members that are too far away to matter.

    The distance is exact for the k nearest members, and for any member that is nearer to the query than its entry in
    `radii`. Every other member gets either its exact distance or infinity. `among` marks the members to search.
    """
    if library not in _INDEXES:
        _INDEXES[library] = _SearchIndex(library)
    count = len(library.members)
    candidates = np.arange(count) if among is None else np.flatnonzero(among)
    return _INDEXES[library].search(query, min(k, count), candidates, np.zeros(count) if radii is None else radii)
