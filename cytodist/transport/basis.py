"""The basis of the network simplex, which is a spanning tree of sources and sinks, and how the first one is built.

With n sources, source i is node i and sink j is node n + j. While the first tree is built, a node is "open" until all
of its `mass` has been sent or received. `closed[:count]` lists the nodes that have run out, in that order.
"""

from typing import NamedTuple

import numpy as np

from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, inline, kernel, lean_kernel, wide


class Tree(NamedTuple):
    """A spanning tree whose first `sources` nodes supply mass, and whose other nodes receive it.

    `order` lists the nodes in preorder, and `order_index[x]` is the index of node x in it. So the subtree of x is the
    `size[x]` nodes of `order` that start at that index. `flow[x]` is the flow on the arc between x and its parent.
    `price` holds the dual variables: on every arc of the tree, cost = price[source] - price[sink].
    """

    sources: int
    parent: Ints
    size: Ints
    order: Ints
    order_index: Ints
    flow: Ints
    price: Floats


@kernel
def _perturbed_masses(supply: Floats, demand: Floats) -> Ints:
    """Return the mass of each node as a large integer, perturbed so that no pivot is degenerate.

    Each mass is rounded to a multiple of n + 1, each source gets 1 more, and the largest sink takes the difference
    between the totals. Supply then equals demand over all the nodes together, but not over any smaller set of nodes.
    """
    n, m = len(supply), len(demand)
    unit = 2.0**61 / (n + 1)
    mass = np.empty(n + m, np.int64)
    excess, largest = 0, 0
    for i in range(n):
        mass[i] = max(1, wide(supply[i] * unit + 0.5)) * (n + 1) + 1
        excess += mass[i]
    for j in range(m):
        mass[n + j] = max(1, wide(demand[j] * unit + 0.5)) * (n + 1)
        excess -= mass[n + j]
        if demand[j] > demand[largest]:
            largest = j
    mass[n + largest] += excess
    return mass


@inline
def _saturate(tree: Tree, mass: Ints, closed: Ints, count: int, one: int, two: int) -> int:
    """Send as much mass as possible between two nodes, and return the new count of closed nodes.

    The node that runs out becomes a child of the other. Nothing happens if either is closed already.
    """
    spent, other = (one, two) if mass[at(one)] <= mass[at(two)] else (two, one)
    amount = mass[at(spent)]
    if amount > 0:
        tree.parent[at(spent)], tree.flow[at(spent)] = other, amount
        tree.size[at(other)] += tree.size[at(spent)]
        mass[at(other)] -= amount
        mass[at(spent)] = 0
        closed[at(count)] = spent
    return count + (1 if amount > 0 else 0)


@inline
def _leader(groups: Ints, node: int) -> int:
    """Return the node that represents this node's group: the "find" of union-find, with path halving."""
    while groups[at(node)] != node:
        groups[at(node)] = groups[at(groups[at(node)])]
        node = groups[at(node)]
    return int(node)


@kernel
def _spanning_forest(sources: Ints, sinks: Ints, n: int, m: int) -> tuple[Ints, Ints]:
    """Run Kruskal's algorithm on the arcs in the order given, and return the two end nodes of each arc it keeps."""
    groups = np.arange(n + m)
    tails, heads = np.empty(n + m, np.int64), np.empty(n + m, np.int64)
    count = 0
    for k in range(len(sources)):
        source, sink = wide(sources[k]), n + sinks[k]
        one, other = _leader(groups, source), _leader(groups, sink)
        if one != other:
            groups[at(one)] = other
            tails[count], heads[count] = source, sink
            count += 1
            if count == n + m - 1:
                break
    return tails[:count], heads[:count]


@kernel
def leaves_first(tails: Ints, heads: Ints, nodes: int, last: int) -> tuple[Ints, Ints]:
    """Remove a forest's leaves one at a time, and return each with the node that it was attached to (its stem).

    Edge k joins the nodes `tails[k]` and `heads[k]`. The node `last` is never removed.
    """
    degree, neighbours = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    for k in range(len(tails)):
        degree[at(tails[k])] += 1
        degree[at(heads[k])] += 1
        neighbours[at(tails[k])] ^= heads[k]  # The XOR of a node's neighbours. For a leaf, that is its stem.
        neighbours[at(heads[k])] ^= tails[k]
    leaves, stems = np.empty_like(tails), np.empty_like(tails)
    count = 0
    for start in range(nodes):
        leaf = start
        while degree[at(leaf)] == 1 and leaf <= start and leaf != last:
            stem = neighbours[at(leaf)]
            degree[at(leaf)] = 0
            degree[at(stem)] -= 1
            neighbours[at(stem)] ^= leaf
            leaves[at(count)], stems[at(count)] = leaf, stem
            count += 1
            leaf = stem
    return leaves, stems


@lean_kernel
def _fill_arcs(tree: Tree, mass: Ints, closed: Ints, count: int, tails: Ints, heads: Ints, offset: int) -> int:
    """Saturate each arc in turn, from node `tails[k]` to node `offset + heads[k]`. Return the count of closed nodes."""
    for k in range(len(tails)):
        count = _saturate(tree, mass, closed, count, wide(tails[k]), offset + heads[k])
    return count


@lean_kernel
def _fill_cheapest(
    tree: Tree, mass: Ints, closed: Ints, count: int, costs: Floats, prices: Floats, waiting: Ints
) -> None:
    """Empty each open source into the open sinks with the lowest cost plus price.

    `waiting` is scratch space for the list of open sinks.
    """
    n, m = costs.shape
    open_sinks = 0
    for j in range(m):
        waiting[open_sinks] = j
        open_sinks += 1 if mass[n + j] > 0 else 0
    for i in range(n):
        while mass[i] > 0:
            best, lowest = 0, np.inf
            for k in range(open_sinks):
                value = costs[i, at(waiting[k])] + prices[at(waiting[k])]
                if value < lowest:
                    best, lowest = k, value
            count = _saturate(tree, mass, closed, count, i, n + waiting[best])
            if mass[n + waiting[best]] == 0:
                open_sinks -= 1
                waiting[best] = waiting[open_sinks]


@kernel
def first_tree(costs: Floats, supply: Floats, demand: Floats, sources: Ints, sinks: Ints, prices: Floats) -> Tree:
    """Build a feasible tree from a shortlist of arcs, which is sorted with the likeliest arc first.

    Mass is first sent along the shortlist's spanning forest, starting from its leaves. If that forest is the optimal
    tree, this gives the optimum at once. The mass that is left goes over the other listed arcs, and then over the
    cheapest arcs of the whole matrix. `prices` are the shortlist's rough sink prices.
    """
    n, m = costs.shape
    nodes = n + m
    parent, size = np.full(nodes, -1, np.int32), np.ones(nodes, np.int32)
    order, order_index = np.empty(nodes, np.int32), np.empty(nodes, np.int32)
    tree = Tree(n, parent, size, order, order_index, np.zeros(nodes, np.int64), np.zeros(nodes))
    mass = _perturbed_masses(supply, demand)
    closed = np.empty(nodes, np.int32)
    tails, heads = _spanning_forest(sources, sinks, n, m)
    leaves, stems = leaves_first(tails, heads, nodes, wide(np.argmax(supply)))
    count = _fill_arcs(tree, mass, closed, wide(0), leaves, stems, wide(0))
    count = _fill_arcs(tree, mass, closed, count, sources, sinks, n)
    _fill_cheapest(tree, mass, closed, count, costs, prices, np.empty(m, np.int32))
    _fill_preorder(tree, closed)
    return tree


@kernel
def _fill_preorder(tree: Tree, closed: Ints) -> None:
    """Fill in `order` and `order_index`. `closed` lists every node except the root, children before their parents."""
    nodes = len(closed)
    free = np.empty(nodes, np.int32)  # For each node, the index at which the subtree of its next child starts.
    root = tree.parent[closed[nodes - 2]]
    tree.order[0], tree.order_index[root], free[root] = root, 0, 1
    for k in range(nodes - 2, -1, -1):
        node = closed[k]
        index = free[tree.parent[node]]
        free[tree.parent[node]] += tree.size[node]
        tree.order[index], tree.order_index[node], free[node] = node, index, index + 1


@lean_kernel
def reprice(tree: Tree, costs: Floats) -> float:
    """Compute every price again, from the root down, and return the largest absolute price."""
    n, largest = tree.sources, 0.0
    tree.price[tree.order[0]] = 0.0
    for node in tree.order[1:]:
        parent = tree.parent[node]
        step = costs[node, parent - n] if node < n else -costs[parent, node - n]
        tree.price[node] = tree.price[parent] + step
        largest = max(largest, abs(tree.price[node]))
    return largest
