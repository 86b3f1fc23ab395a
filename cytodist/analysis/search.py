"""Exact nearest neighbours in a library, solving only the pairs that lower bounds cannot rule out.

The distance between two means is a lower bound on their EMD. On shared bins, so is the difference
in any function that changes by at most the ground distance, and each solved pair's dual gives one.
With pooled centres that function is tabled at the bins, and with own centres `bounds` works it out.
"""

from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from cytodist import metrics
from cytodist.analysis.bounds import MARGIN, DualBounds
from cytodist.analysis.library import Library
from cytodist.bundle import Bundle
from cytodist.errors import SolverError
from cytodist.metrics.emd import MAX_TABLED_BINS, masses_of
from cytodist.metrics.pairs import Pairs, densely
from cytodist.numeric.arrays import Floats, Ints, Mask
from cytodist.numeric.jit import at, kernel, vector_kernel
from cytodist.numeric.minkowski import ground_distances
from cytodist.specs.metrics import Emd, Metric
from cytodist.specs.summaries import Summary
from cytodist.summaries.binning import points_of
from cytodist.transport.shared import solve_pair
from cytodist.transport.solve import transport

SCAN_BLOCK = 256


@vector_kernel
def _tighten(
    ground: Floats, takers: Ints, prices: Floats, query: Floats, masses: Floats, open: Ints, bounds: Floats
) -> None:
    """Extend a solved pair's sink prices to every bin, and raise the open members' bounds with them."""
    potential = np.full(len(ground), 1e308)
    for j in range(len(takers)):
        taker, price = at(takers[j]), prices[j]
        for b in range(len(ground)):
            value = ground[taker, b] + price
            potential[b] = value if value < potential[b] else potential[b]
    own, slack = (potential * query).sum(), MARGIN * np.abs(potential).max()
    for member in open:
        theirs = 0.0
        for b in range(len(ground)):
            theirs += potential[b] * masses[at(member), b]
        bounds[member] = max(bounds[member], abs(own - theirs) - slack)


@kernel
def _search_bins(
    ground: Floats, masses: Floats, query: Floats, bounds: Floats, open: Ints, radii: Floats, k: int
) -> Floats:
    """Solve the open member of lowest bound, until none can be among the k nearest or within its own radius.

    A member that is ruled out gets infinity, and one whose first plan is unproven gets NaN.
    """
    distances, best = np.full(len(masses), np.inf), np.full(k, np.inf)
    while len(open):
        member = open[np.argmin(bounds[open])]
        distance, takers, prices = solve_pair(ground, query, masses[member])
        distances[member] = distance
        if distance < best.max():
            best[np.argmax(best)] = distance
        if distance > 0:
            _tighten(ground, takers, prices, query, masses, open, bounds)
        count, farthest = 0, best.max()
        for other in open:
            open[at(count)] = other
            count += (other != member) & (bounds[at(other)] <= max(farthest, radii[at(other)]))
        open = open[:count]
    return distances


class _Index:
    """What searching one library needs, worked out once."""

    def __init__(self, library: Library) -> None:
        self.frozen, self.model, self.summaries = library.frozen, library.model, library.summaries
        metric, form = self.frozen.metric, self.frozen.summary.form
        self.p = float(metric.ground_p) if isinstance(metric, Emd) and form not in ("density", "marginals") else None
        tuned = isinstance(metric, Emd) and metric.solver == "tuned"
        on_few_bins = tuned and 0 < len(self.model.get("centres", ())) <= MAX_TABLED_BINS
        self.is_tabled = on_few_bins and not self.frozen.summary.has_own_centres
        self.learns_bounds = on_few_bins and self.frozen.summary.has_own_centres

    def dense(self, summaries: list[Bundle]) -> Floats:
        return densely(summaries, np.arange(len(self.model["centres"])))

    def mean(self, summary: Bundle) -> Floats:
        return np.asarray(masses_of(summary) @ points_of(self.model, summary))

    @cached_property
    def masses(self) -> Floats:
        return self.dense(self.summaries)

    @cached_property
    def means(self) -> Floats:
        return self.masses @ self.model["centres"] if self.is_tabled else np.array(list(map(self.mean, self.summaries)))

    @cached_property
    def ground(self) -> Floats:
        return ground_distances(self.model["centres"], self.model["centres"], self.p or 2)

    def solve(self, query: Bundle, members: Ints) -> Floats:
        summaries = [query, *(self.summaries[member] for member in members)]
        ends = np.zeros(len(members), np.int64), np.arange(1, len(members) + 1)
        pairs = Pairs(self.frozen.summary, self.model, len(self.frozen.channels), summaries, *ends)
        values = metrics.compare(self.frozen.metric, pairs)["values"]
        return np.where(np.isnan(values), np.inf, values)

    def solve_unless_beyond(self, query: Bundle, member: int, radius: float, duals: DualBounds | None) -> float:
        """Return a member's distance, or infinity if `duals` show that it is farther than `radius`."""
        summary = self.summaries[member]
        if duals:
            if (costs := duals.costs_unless_beyond(summary, radius)) is None:
                return np.inf
            with suppress(SolverError):  # The general way, below, has more means to prove a plan.
                distance, plan = transport(costs, query["weights"], summary["weights"])
                duals.learn(summary, plan)
                return distance
        return float(self.solve(query, np.array([member]))[0])

    def search(self, query: Bundle, k: int, open: Ints, radii: Floats) -> Floats:
        distances = np.full(len(self.summaries), np.inf)
        if self.p is None:
            for start in range(0, len(open), SCAN_BLOCK):
                distances[open[start : start + SCAN_BLOCK]] = self.solve(query, open[start : start + SCAN_BLOCK])
            return distances
        mean = self.mean(query)
        bounds = ground_distances(mean[None], self.means, self.p)[0] * (1 - MARGIN) - MARGIN * np.abs(mean).sum()
        if self.is_tabled:
            distances = _search_bins(self.ground, self.masses, self.dense([query])[0], bounds, open.copy(), radii, k)
            if len(unproven := np.flatnonzero(np.isnan(distances))):
                distances[unproven] = self.solve(query, unproven)
            return distances
        duals = DualBounds(query, self.model["centres"], self.p) if self.learns_bounds else None
        best, farthest, order = np.full(k, np.inf), np.inf, open[np.argsort(bounds[open])]
        for member, bound, own_radius in zip(
            order.tolist(), bounds[order].tolist(), radii[order].tolist(), strict=True
        ):
            if bound <= (radius := max(farthest, own_radius)):
                distances[member] = distance = self.solve_unless_beyond(query, member, radius, duals)
                if distance < farthest:
                    best[best.argmax()] = distance
                    farthest = float(best.max())
        return distances


_INDEXES: WeakKeyDictionary[Library, _Index] = WeakKeyDictionary()


def search_seconds(summary: Summary, metric: Metric, size: int, channels: int, members: int, k: int = 1) -> float:
    """Return a rough time for one search, for planning."""
    is_pruned = isinstance(metric, Emd) and summary.form == "shared_bins"
    solved = min(members, (20 if summary.has_own_centres else 10) + 3 * k + members / 50) if is_pruned else members
    return (
        2e-4
        + (2e-5 if summary.has_own_centres else 2e-6) * members
        + solved * metric.pair_seconds(summary, size, channels)
    )


def search(library: Library, query: Bundle, k: int, among: Mask | None = None, radii: Floats | None = None) -> Floats:
    """Return the distance to each member that is among the k nearest, or within its own radius.

    Other members get their distance or infinity.
    """
    if library not in _INDEXES:
        _INDEXES[library] = _Index(library)
    count = len(library.members)
    open = np.arange(count) if among is None else np.flatnonzero(among)
    return _INDEXES[library].search(query, min(k, count), open, np.zeros(count) if radii is None else radii)
