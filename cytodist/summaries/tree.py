"""Supervised bins: the leaves of a weighted regression tree, with cost-complexity pruning.

scikit-learn grows the same tree, but it cannot give each channel a cost, and bumping needs such costs.
"""

import numpy as np

from cytodist.errors import MeasureError
from cytodist.numeric.arrays import Floats, Ints, Mask
from cytodist.numeric.cut_trees import CutTree, assign, leaves
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.statistics import TIE
from cytodist.specs.summaries import Supervised, Tree
from cytodist.summaries.pool import PooledEvents
from cytodist.text.messages import quoted

MAX_DEPTH = 30


@kernel
def _best_cut(
    values: Floats, rows: Ints, weights: Floats, targets: Floats, mass: float, mean: Floats
) -> tuple[float, int]:
    """Find the cut along sorted values that lowers the sum of squares most.

    Return the fall in the sum of squares (the cut's gain), and the number of rows below the cut.
    """
    sums, below, best, index = np.zeros(len(mean)), 0.0, 0.0, 0
    for k in range(len(rows) - 1):
        row, squared = at(rows[k]), 0.0
        below += weights[row]
        for t in range(len(mean)):
            sums[t] += weights[row] * (targets[row, t] - mean[t])
            squared += sums[t] * sums[t]
        sides = below * (mass - below)
        if squared * mass > best * (1 + TIE) * sides and values[k] < values[k + 1] and mass - below > TIE * mass:
            best, index = squared * mass / sides, k + 1
    return best, index


@kernel
def _split_rows(values: Floats, rows: Ints, is_above: Mask, spare_values: Floats, spare_rows: Ints) -> None:
    """Move the rows above a cut to the end, keeping both parts sorted."""
    low = high = 0
    for k in range(len(rows)):
        value, row = values[k], rows[k]
        values[at(low)] = spare_values[at(high)] = value
        rows[at(low)] = spare_rows[at(high)] = row
        above = 1 if is_above[at(row)] else 0
        low, high = low + 1 - above, high + above
    for k in range(high):
        values[at(low + k)], rows[at(low + k)] = spare_values[k], spare_rows[k]


@kernel
def _spread(rows: Ints, weights: Floats, targets: Floats) -> tuple[float, Floats, float]:
    """Return the total weight of some rows, their mean target, and their sum of squares about it."""
    mass, mean, squares = 0.0, np.zeros(targets.shape[1]), 0.0
    for row in rows:
        mass += weights[row]
        for t in range(len(mean)):
            mean[t] += weights[row] * targets[row, t]
    mean /= mass
    for row in rows:
        for t in range(len(mean)):
            squares += weights[row] * (targets[row, t] - mean[t]) ** 2
    return mass, mean, squares


@kernel
def _grow(
    values: Floats, order: Ints, weights: Floats, targets: Floats, costs: Floats, complexity: float
) -> tuple[CutTree, Floats]:
    """Grow a tree greedily from each channel's sorted values. Return the tree, and the profit of each node's cut.

    A cut's profit is its gain minus a fixed price, which is `complexity` times the total sum of squares. A node whose
    whole sum of squares is below that price could never survive pruning, so it stays a leaf.
    """
    d, n = values.shape
    room = 2 * MAX_DEPTH * int(1 / complexity + 1) + 1
    tree, profit, spans = leaves(room), np.zeros(room), np.zeros((room, 3), np.int64)
    is_above, spare_values, spare_rows = np.empty(n, np.bool_), np.empty(n), np.empty(n, np.int32)
    price = complexity * _spread(order[0], weights, targets)[2]
    spans[0, 1], node, made = n, 0, 1
    while node < made:
        start, stop, depth = spans[node]
        mass, mean, squares = _spread(order[0, start:stop], weights, targets)
        best, channel, below = 0.0, 0, 0
        for c in range(d if squares > price > 0 and depth < MAX_DEPTH else 0):
            gain, index = _best_cut(values[c, start:stop], order[c, start:stop], weights, targets, mass, mean)
            if gain / costs[c] > best / costs[channel] * (1 + TIE):
                best, channel, below = gain, c, index
        if below:
            middle = start + below
            last, first = values[channel, middle - 1], values[channel, middle]
            tree.cut[node] = (last + first) / 2 if (last + first) / 2 < first else last
            tree.channel[node], tree.left[node], profit[node] = channel, made, best - price
            for k in range(start, stop):
                is_above[order[channel, k]] = k >= middle
            for c in range(d):
                _split_rows(values[c, start:stop], order[c, start:stop], is_above, spare_values, spare_rows)
            spans[made, 0], spans[made, 1], spans[made + 1, 0], spans[made + 1, 1] = start, middle, middle, stop
            spans[made, 2] = spans[made + 1, 2] = depth + 1
            made += 2
        node += 1
    return tree, profit[:made]


def _pruned(tree: CutTree, profit: Floats) -> CutTree:
    """Keep only the subtrees whose cuts have a positive total profit, and number the leaves as bins."""
    for node in reversed(range(len(profit))):
        if (left := tree.left[node]) != node:
            profit[node] = max(0, profit[node] + profit[left] + profit[left + 1])
    kept, pruned = [0], leaves(len(profit))
    for index, node in enumerate(kept):
        if profit[node] > 0:
            pruned.channel[index], pruned.cut[index], pruned.left[index] = (
                tree.channel[node],
                tree.cut[node],
                len(kept),
            )
            kept += [tree.left[node], tree.left[node] + 1]
    pruned.bin[:] = np.cumsum(np.where(np.isinf(pruned.cut), 1, 0)) - 1
    nodes = len(kept)
    return CutTree(pruned.channel[:nodes], pruned.cut[:nodes], pruned.left[:nodes], pruned.bin[:nodes])


def regression_tree(points: Floats, weights: Floats, targets: Floats, costs: Floats, complexity: float) -> CutTree:
    """Fit and prune a tree. Each node takes the cut with the largest gain divided by its channel's entry in `costs`."""
    columns = np.ascontiguousarray(points.T)
    order = np.argsort(columns).astype(np.int32)
    return _pruned(*_grow(np.take_along_axis(columns, order, 1), order, weights, targets, costs, complexity))


def unsuitable_outcome(spec: Supervised) -> MeasureError:
    """Return the error to raise when pruning leaves a tree with only one bin."""
    return MeasureError(
        f"The outcome {quoted(spec.outcomes)} does not suit the data: no split explains {spec.complexity:.1%} of "
        "it, so the tree has one bin. Choose another outcome, or an unsupervised binning."
    )


def partition(spec: Tree, pool: PooledEvents) -> tuple[CutTree, Ints]:
    """Fit a tree that predicts the samples' outcomes. Return the tree, and the bin of each pooled event."""
    points, weights, _ = pool.events
    rule = regression_tree(points, weights, pool.outcomes[pool.owners], np.ones(points.shape[1]), spec.complexity)
    if len(rule.cut) == 1:
        raise unsuitable_outcome(spec)
    return rule, assign(rule, points)
