"""Network simplex for the transport problem.

Pivots choose from a shortlist of arcs. When none of those helps, a pass over the whole cost
matrix adds each source's best arc, until a pass finds nothing.
"""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, inline, kernel, lean_kernel, wide
from cytodist.transport.basis import Tree, first_tree, leaves_first, reprice
from cytodist.transport.certificate import Plan, row_minima
from cytodist.transport.shortlist import shortlist

ROUNDING = 2.0**-46
"""A gain below this share of the largest price is taken for rounding."""
BLOCK = 32
MAX_PASSES = 2000
"""A solve that is stopped here fails its certificate."""


@inline
def _leaving_arc(tree: Tree, source: int, sink: int) -> tuple[int, int, bool]:
    """Walk the cycle that an arc closes.

    Return its apex, the node under the arc that empties first, and whether that node is on
    the source's side.
    """
    n, parent, size, flow = tree.sources, tree.parent, tree.size, tree.flow
    place = tree.place
    most = wide(2**63 - 1)
    least, leaving = most, 0
    node, target = source, place[at(sink)]
    while at(target - place[at(node)]) >= at(size[at(node)]):
        room = flow[at(node)] if node < n else most
        leaving = node if room < least else leaving
        least = min(least, room)
        node = parent[at(node)]
    apex, least_on_source_side = node, least
    node = sink
    while node != apex:
        room = flow[at(node)] if node >= n else most
        leaving = node if room < least else leaving
        least = min(least, room)
        node = parent[at(node)]
    return apex, leaving, least == least_on_source_side


@inline
def _push(tree: Tree, node: int, apex: int, amount: int, growth: int) -> None:
    """Add flow and subtree size along the path from a node up to the apex."""
    while node != apex:
        tree.flow[at(node)] += amount if node < tree.sources else -amount
        tree.size[at(node)] += growth
        node = tree.parent[at(node)]


@inline
def _reroot(tree: Tree, top: int, root: int, parent: int, amount: int, carried: int, moved: Ints) -> None:
    """Turn the subtree of `top` to hang from `root`, and write its new preorder into `moved`."""
    total = tree.size[at(top)]
    node, count = root, 0
    low = high = wide(tree.place[at(root)])
    while True:
        start = wide(tree.place[at(node)])
        stop = start + tree.size[at(node)]
        tree.size[at(node)] = total - count
        for k in range(start, low):
            moved[at(count)] = tree.order[at(k)]
            count += 1
        for k in range(high, stop):
            moved[at(count)] = tree.order[at(k)]
            count += 1
        low, high = start, stop
        above = tree.parent[at(node)]
        flow = tree.flow[at(node)] + (amount if node < tree.sources else -amount)
        tree.parent[at(node)], tree.flow[at(node)] = parent, carried
        if node == top:
            return
        node, parent, carried = above, node, flow


@inline
def _graft(tree: Tree, old: int, count: int, parent: int, moved: Ints, shift: float) -> None:
    """Move a subtree's slice of the preorder to just after its new parent, and shift its prices."""
    order, place = tree.order, tree.place
    new = wide(place[at(parent)]) + 1
    if new <= old:
        for k in range(old - 1, new - 1, -1):
            node = order[at(k)]
            order[at(k + count)], place[at(node)] = node, k + count
    else:
        new -= count
        for k in range(old, new):
            node = order[at(k + count)]
            order[at(k)], place[at(node)] = node, k
    for k in range(count):
        node = moved[k]
        order[at(new + k)], place[at(node)] = node, new + k
        tree.price[at(node)] += shift


@inline
def _pivot(tree: Tree, source: int, sink: int, reduced_cost: float, moved: Ints) -> None:
    """Bring an arc into the tree. Flows stay positive and the plan gets cheaper."""
    apex, leaving, on_source_side = _leaving_arc(tree, source, sink)
    carried = tree.flow[at(leaving)]
    inner, outer = (source, sink) if on_source_side else (sink, source)
    amount = carried if on_source_side else -carried
    old, count = wide(tree.place[at(leaving)]), wide(tree.size[at(leaving)])
    _push(tree, wide(tree.parent[at(leaving)]), apex, -amount, -count)
    _push(tree, outer, apex, amount, count)
    _reroot(tree, leaving, inner, outer, -amount, carried, moved)
    _graft(tree, old, count, outer, moved, reduced_cost if on_source_side else -reduced_cost)


@lean_kernel
def _pivot_on_list(tree: Tree, sources: Ints, sinks: Ints, costs: Floats, slack: float, moved: Ints) -> None:
    """Pivot on the best arc of each block until no listed arc gains more than `slack`.

    It also stops after a few pivots a node, so that rounding does not build up in the prices.
    """
    price, count = tree.price, len(costs)
    start = clean = pivots = 0
    while clean < count and pivots < 8 * len(moved):
        stop = min(start + BLOCK, count)
        best, lowest = -1, -slack
        for k in range(start, stop):
            reduced = costs[at(k)] - price[at(sources[at(k)])] + price[at(sinks[at(k)])]
            best = k if reduced < lowest else best
            lowest = min(reduced, lowest)
        if best < 0:
            clean += stop - start
        else:
            _pivot(tree, wide(sources[at(best)]), wide(sinks[at(best)]), lowest, moved)
            clean, pivots = 0, pivots + 1
        start = stop if stop < count else 0


@kernel
def _optimise(tree: Tree, costs: Floats, first_sources: Ints, first_sinks: Ints) -> Floats:
    """Pivot until no arc of the whole matrix gains. Return each source's cheapest cost plus price."""
    n, m = costs.shape
    count = len(first_sources)
    room = count + 16 * (n + m)
    sources, sinks, listed = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    for k in range(count):
        sources[k], sinks[k] = first_sources[k], n + first_sinks[k]
        listed[k] = costs[at(first_sources[k]), at(first_sinks[k])]
    slack = ROUNDING * reprice(tree, costs)
    minima, moved = np.empty(0), np.empty(n + m, np.int32)
    for _ in range(MAX_PASSES):
        _pivot_on_list(tree, sources[:count], sinks[:count], listed[:count], slack, moved)
        slack = ROUNDING * reprice(tree, costs)
        minima = row_minima(costs, tree.price[n:])
        before = count = count if count + n <= room else 0
        for i in range(n):
            if minima[i] - tree.price[i] < -2 * slack:
                j = 0
                while costs[i, at(j)] + tree.price[at(n + j)] > minima[i]:
                    j += 1
                sources[count], sinks[count], listed[count] = i, n + j, costs[i, j]
                count += 1
        if count == before:
            break
    return minima


@kernel
def _true_flows(tree: Tree, supply: Floats, demand: Floats) -> tuple[Ints, Ints, Floats]:
    """Route the unrounded masses through the tree. A flow within its own rounding error is zero."""
    n, nodes = len(supply), len(tree.order)
    left, gross = np.empty(nodes), np.empty(nodes)
    for node in range(nodes):
        left[node] = gross[node] = supply[node] if node < n else demand[node - n]
    tails, heads = np.empty(nodes - 1, np.int64), np.empty(nodes - 1, np.int64)
    for k in range(nodes - 1):
        tails[k], heads[k] = tree.order[k + 1], tree.parent[at(tree.order[k + 1])]
    leaves, stems = leaves_first(tails, heads, nodes, wide(np.argmax(supply)))
    flows = np.empty(nodes - 1)
    for k in range(nodes - 1):
        leaf, stem = leaves[k], stems[k]
        flows[k] = left[at(leaf)] if abs(left[at(leaf)]) > 2.0**-51 * gross[at(leaf)] else 0.0
        left[at(stem)] -= left[at(leaf)]
        gross[at(stem)] += gross[at(leaf)]
        tails[k], heads[k] = min(leaf, stem), max(leaf, stem) - n
    return tails, heads, flows


@kernel
def simplex(costs: Floats, supply: Floats, demand: Floats) -> Plan:
    """Solve for positive masses that each sum to 1. The caller checks the plan's gap."""
    sources, sinks, prices = shortlist(costs, supply, demand)
    tree = first_tree(costs, supply, demand, sources, sinks, prices)
    minima = _optimise(tree, costs, sources, sinks)
    tails, heads, flows = _true_flows(tree, supply, demand)
    return Plan(tails, heads, flows, minima, tree.price[len(supply) :])
