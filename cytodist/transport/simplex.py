"""Network simplex for the transport problem.

Pivots choose from a shortlist of arcs. When no listed arc makes the plan cheaper, a pass over the whole cost matrix
adds each source's best arc to the list. The solver stops when such a pass finds no arc that makes the plan cheaper.

An arc's reduced cost is cost - price[source] + price[sink]. If the reduced cost is negative, bringing the arc into the
tree makes the plan cheaper. `basis.Tree` describes the tree and how nodes are numbered.
"""

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, inline, kernel, lean_kernel, wide
from cytodist.transport.basis import Tree, first_tree, leaves_first, reprice
from cytodist.transport.certificate import Plan, row_minima
from cytodist.transport.shortlist import shortlist

ROUNDING = 2.0**-46
"""A reduced cost that is nearer zero than this share of the largest price is taken for rounding error."""
FLOW_ROUNDING = 2.0**-51
"""A flow below this share of the masses that it was computed from is taken for rounding error."""
BLOCK_ARCS = 32
"""The number of listed arcs from which one pivot chooses."""
MAX_PASSES = 2000
"""The limit on passes over the cost matrix. A plan that is not optimal by then fails its certificate."""


@inline
def _leaving_arc(tree: Tree, source: int, sink: int) -> tuple[int, int, bool]:
    """Find the arc that leaves the tree when the arc from `source` to `sink` enters it.

    The entering arc closes a cycle, and the arc of that cycle that empties first leaves. Return the cycle's
    apex (the lowest common ancestor of both ends), the child node of the leaving arc, and whether that node
    is on the source's side of the apex.
    """
    n, parent, size, flow = tree.sources, tree.parent, tree.size, tree.flow
    order_index = tree.order_index
    unlimited = wide(2**63 - 1)
    least, leaving = unlimited, 0
    node, target = source, order_index[at(sink)]
    # Climb until the node's subtree holds the sink. The comparison is unsigned, so a negative difference wraps around
    # to a huge one, and one test covers both ends of the subtree.
    while at(target - order_index[at(node)]) >= at(size[at(node)]):
        room = flow[at(node)] if node < n else unlimited
        leaving = node if room < least else leaving
        least = min(least, room)
        node = parent[at(node)]
    apex, least_on_source_side = node, least
    node = sink
    while node != apex:
        room = flow[at(node)] if node >= n else unlimited
        leaving = node if room < least else leaving
        least = min(least, room)
        node = parent[at(node)]
    return apex, leaving, least == least_on_source_side


@inline
def _push(tree: Tree, node: int, apex: int, amount: int, growth: int) -> None:
    """Send `amount` up the path from `node` to the apex, and add `growth` to the size of each subtree on the way."""
    while node != apex:
        tree.flow[at(node)] += amount if node < tree.sources else -amount
        tree.size[at(node)] += growth
        node = tree.parent[at(node)]


@inline
def _reroot(tree: Tree, top: int, root: int, parent: int, amount: int, carried: int, moved: Ints) -> None:
    """Make `root` the root of the subtree of `top`, and attach it to `parent` by an arc with the flow `carried`.

    The path from `root` up to `top` is reversed, after `amount` is sent along it as in `_push`. The subtree's new
    preorder is written into `moved`.
    """
    total = tree.size[at(top)]
    node, count = root, 0
    low = high = wide(tree.order_index[at(root)])
    while True:
        start = wide(tree.order_index[at(node)])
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
    """Move a subtree to just after its new parent in the preorder, and add `shift` to its prices.

    The subtree's `count` nodes start at the index `old`, and `moved` lists them in their new order.
    """
    order, order_index = tree.order, tree.order_index
    new = wide(order_index[at(parent)]) + 1
    if new <= old:
        for k in range(old - 1, new - 1, -1):
            node = order[at(k)]
            order[at(k + count)], order_index[at(node)] = node, k + count
    else:
        new -= count
        for k in range(old, new):
            node = order[at(k + count)]
            order[at(k)], order_index[at(node)] = node, k
    for k in range(count):
        node = moved[k]
        order[at(new + k)], order_index[at(node)] = node, new + k
        tree.price[at(node)] += shift


@inline
def _pivot(tree: Tree, source: int, sink: int, reduced_cost: float, moved: Ints) -> None:
    """Bring an arc into the tree. Flows stay positive and the plan gets cheaper. `moved` is scratch space."""
    apex, leaving, on_source_side = _leaving_arc(tree, source, sink)
    carried = tree.flow[at(leaving)]
    inner, outer = (source, sink) if on_source_side else (sink, source)
    amount = carried if on_source_side else -carried
    old, count = wide(tree.order_index[at(leaving)]), wide(tree.size[at(leaving)])
    _push(tree, wide(tree.parent[at(leaving)]), apex, -amount, -count)
    _push(tree, outer, apex, amount, count)
    _reroot(tree, leaving, inner, outer, -amount, carried, moved)
    _graft(tree, old, count, outer, moved, reduced_cost if on_source_side else -reduced_cost)


@lean_kernel
def _pivot_on_list(tree: Tree, sources: Ints, sinks: Ints, costs: Floats, slack: float, moved: Ints) -> None:
    """Pivot on the best arc of each block of the list, until no listed arc has a reduced cost below `-slack`.

    Pivoting also stops after eight pivots for each node, so that rounding error does not build up in the prices.
    """
    price, count = tree.price, len(costs)
    start = arcs_since_pivot = pivots = 0
    while arcs_since_pivot < count and pivots < 8 * len(moved):
        stop = min(start + BLOCK_ARCS, count)
        best, lowest = -1, -slack
        for k in range(start, stop):
            reduced = costs[at(k)] - price[at(sources[at(k)])] + price[at(sinks[at(k)])]
            best = k if reduced < lowest else best
            lowest = min(reduced, lowest)
        if best < 0:
            arcs_since_pivot += stop - start
        else:
            _pivot(tree, wide(sources[at(best)]), wide(sinks[at(best)]), lowest, moved)
            arcs_since_pivot, pivots = 0, pivots + 1
        start = stop if stop < count else 0


@kernel
def _optimise(tree: Tree, costs: Floats, first_sources: Ints, first_sinks: Ints) -> Floats:
    """Pivot, starting with the arcs given, until no arc of the whole matrix makes the plan cheaper.

    Return the source prices: for each source, the lowest cost plus sink price in its row.
    """
    n, m = costs.shape
    count = len(first_sources)
    room = count + 16 * (n + m)
    sources, sinks, listed_costs = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    for k in range(count):
        sources[k], sinks[k] = first_sources[k], n + first_sinks[k]
        listed_costs[k] = costs[at(first_sources[k]), at(first_sinks[k])]
    slack = ROUNDING * reprice(tree, costs)
    minima, moved = np.empty(0), np.empty(n + m, np.int32)
    for _ in range(MAX_PASSES):
        _pivot_on_list(tree, sources[:count], sinks[:count], listed_costs[:count], slack, moved)
        slack = ROUNDING * reprice(tree, costs)
        minima = row_minima(costs, tree.price[n:])
        if count + n > room:  # The list has no room for another arc from each source, so empty it.
            count = 0
        before = count
        for i in range(n):
            if minima[i] - tree.price[i] < -2 * slack:
                j = 0
                while costs[i, at(j)] + tree.price[at(n + j)] > minima[i]:
                    j += 1
                sources[count], sinks[count], listed_costs[count] = i, n + j, costs[i, j]
                count += 1
        if count == before:
            break
    return minima


@kernel
def _true_flows(tree: Tree, supply: Floats, demand: Floats) -> tuple[Ints, Ints, Floats]:
    """Route the unrounded masses through the tree, and return the source, sink and flow of each arc.

    A flow that is within its own rounding error is set to zero.
    """
    n, nodes = len(supply), len(tree.order)
    # For each node, the mass that it has yet to pass on, and the sum of the masses that this was computed from.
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
        flows[k] = left[at(leaf)] if abs(left[at(leaf)]) > FLOW_ROUNDING * gross[at(leaf)] else 0.0
        left[at(stem)] -= left[at(leaf)]
        gross[at(stem)] += gross[at(leaf)]
        tails[k], heads[k] = min(leaf, stem), max(leaf, stem) - n
    return tails, heads, flows


@kernel
def simplex(costs: Floats, supply: Floats, demand: Floats) -> Plan:
    """Return a transport plan from `supply` to `demand`, whose masses must be positive and sum to 1 on each side.

    The plan is not yet proved optimal: the caller must check its duality gap.
    """
    sources, sinks, prices = shortlist(costs, supply, demand)
    tree = first_tree(costs, supply, demand, sources, sinks, prices)
    minima = _optimise(tree, costs, sources, sinks)
    tails, heads, flows = _true_flows(tree, supply, demand)
    return Plan(tails, heads, flows, minima, tree.price[len(supply) :])
