"""Guess the arcs that an optimal plan will use, from a rough entropic plan.

Sinkhorn sweeps balance a Gibbs kernel, exp(-cost / temperature). Squaring the balanced kernel halves its temperature,
which is called cooling. The work done at one temperature is called a level. Once few entries are large enough to
matter, the rest are dropped and the cooling goes on in sparse form.

The whole module is a heuristic in single precision. After a bad guess the simplex needs more pivots, but its answer is
the same.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cytodist.numeric.arrays import Floats, Ints, Singles
from cytodist.numeric.jit import at, inline, kernel, lean_kernel, vector_kernel, wide

FLOOR, CEILING = np.float32(1e-10), np.float32(1e9)
"""Entries are clipped to this range before they are squared, because arithmetic on subnormal numbers is slow."""
THRESHOLD = np.float32(0.5)
"""An arc matters while its flow is above this share of its supply times its demand. That product is the flow that the
arc would carry if sources and sinks were paired independently."""
MAX_LEVELS = 12
GRADES = 256
"""The number of classes that arcs are sorted into by their flow. Eight classes span a factor of two."""
BITS_OF_ONE = 127 << 23
"""The bits of the float32 1.0, read as an integer."""


class Arcs(NamedTuple):
    """A sparse Gibbs kernel, whose entry for `sources[k]` and `sinks[k]` is `weights[k]`."""

    sources: Ints
    sinks: Ints
    weights: Singles


class Scaling(NamedTuple):
    """The masses to match, Sinkhorn's row and column scales, and the sink prices so far."""

    supply: Singles
    demand: Singles
    rows: Singles
    columns: Singles
    prices: Floats


@vector_kernel
def _gibbs_kernel(costs: Floats, supply: Floats, demand: Floats) -> tuple[Singles, float]:
    """Return roughly exp(-cost / temperature), and the temperature, which is about 1/16 of the mean cost."""
    n, m = costs.shape
    mean, stride = 1e-300, 1 + n // 64
    for i in range(0, n, stride):
        row = 0.0
        for j in range(m):
            row += costs[at(i), j] * demand[j]
        mean += row * supply[i]
    temperature = mean / supply[::stride].sum() / 16
    gibbs = np.empty((n, (m + 15) // 16 * 16), np.float32)  # Each row is padded to whole SIMD vectors.
    # A float's bits, read as an integer, are close to a linear function of its logarithm, so writing the bits
    # gives a fast 2**power. A parabola in the fractional part of the power corrects most of the error.
    bits = gibbs.view(np.int32)
    slope = 1 / np.log(2.0) / temperature
    for i in range(n):
        for j in range(m):
            power = np.float32(-min(costs[i, j] * slope, 60.0))
            fraction = power - np.floor(power)
            power += np.float32(0.3431) * fraction * (fraction - np.float32(1))
            bits[i, j] = np.int32(power * np.float32(2**23)) + BITS_OF_ONE
        for j in range(m, gibbs.shape[1]):
            gibbs[i, at(j)] = FLOOR
    return gibbs, temperature


@vector_kernel
def _rescale(scale: Singles, mass: Singles, sums: Singles, overshoot: bool) -> None:
    """Set the row or the column scales so that `scale * sums` matches `mass`: one half of a Sinkhorn sweep.

    Overshooting (over-relaxation by 1.75) converges several times faster.
    """
    for k in range(len(scale)):
        exact = mass[k] / (sums[k] + np.float32(1e-25))
        ratio = np.sqrt(min(max(exact / scale[k], np.float32(0.2)), np.float32(5)))
        exact *= ratio * np.sqrt(ratio) if overshoot else np.float32(1)
        scale[k] = min(max(exact, np.float32(1e-12)), np.float32(1e9))


@vector_kernel
def _balance_dense(gibbs: Singles, scaling: Scaling, sweeps: int) -> None:
    """Run Sinkhorn sweeps on a dense Gibbs kernel, updating the scales in `scaling`."""
    rows, columns = np.empty_like(scaling.rows), np.empty_like(scaling.columns)
    for sweep in range(sweeps):
        np.dot(gibbs, scaling.columns, rows)
        _rescale(scaling.rows, scaling.supply, rows, sweep > 0)
        np.dot(scaling.rows, gibbs, columns)
        _rescale(scaling.columns, scaling.demand, columns, sweep < sweeps - 1)


@lean_kernel
def _sparse_product(sums: Singles, targets: Ints, weights: Singles, origins: Ints, scale: Singles) -> None:
    """Set `sums` to the product of a sparse matrix and `scale`. Its rows are `targets` and its columns `origins`."""
    sums[:] = 0
    for k in range(len(weights)):
        sums[at(targets[k])] += weights[k] * scale[at(origins[k])]


@kernel
def _balance_sparse(arcs: Arcs, scaling: Scaling, sweeps: int) -> None:
    """Run Sinkhorn sweeps on a sparse Gibbs kernel, updating the scales in `scaling`."""
    rows, columns = np.empty_like(scaling.rows), np.empty_like(scaling.columns)
    for sweep in range(sweeps):
        _sparse_product(rows, arcs.sources, arcs.weights, arcs.sinks, scaling.columns)
        _rescale(scaling.rows, scaling.supply, rows, sweep > 0)
        _sparse_product(columns, arcs.sinks, arcs.weights, arcs.sources, scaling.rows)
        _rescale(scaling.columns, scaling.demand, columns, sweep < sweeps - 1)


@kernel
def _take_scales(scaling: Scaling, temperature: float) -> tuple[Singles, Singles]:
    """End a level: fold the column scales into the prices, and return both sets of scales divided by their masses."""
    rows, columns = scaling.rows / scaling.supply, scaling.columns / scaling.demand
    for j in range(len(columns)):
        scaling.prices[j] -= temperature * np.log(columns[j])
        scaling.columns[j] = scaling.demand[j]
    return rows, columns


@inline
def _squared(entry: np.float32) -> np.float32:
    entry = min(max(entry, FLOOR), CEILING)
    return entry * entry


@vector_kernel
def _cool_dense(gibbs: Singles, rows: Singles, columns: Singles) -> int:
    """Halve the temperature by scaling and squaring each entry, and return how many entries still matter."""
    count = 0
    for i in range(len(rows)):
        scale, in_row = rows[i], np.int32(0)
        for j in range(len(columns)):
            entry = _squared(scale * gibbs[i, j] * columns[j])
            gibbs[i, j] = entry
            in_row = np.int32(in_row + (1 if entry > THRESHOLD else 0))
        count += int(in_row)
    return count


@kernel
def _cool_sparse(arcs: Arcs, rows: Singles, columns: Singles, threshold: np.float32) -> Arcs:
    """Halve the temperature, and keep the arcs whose new weight is above `threshold`. `arcs` is overwritten."""
    sources, sinks, weights = arcs
    count = 0
    for k in range(len(weights)):
        i, j = sources[k], sinks[k]
        entry = _squared(rows[at(i)] * weights[k] * columns[at(j)])
        sources[at(count)], sinks[at(count)], weights[at(count)] = i, j, entry
        count += 1 if entry > threshold else 0
    return Arcs(sources[:count], sinks[:count], weights[:count])


@kernel
def _sparse(gibbs: Singles, m: int, room: int) -> Arcs:
    """List up to `room` entries that matter, from the first `m` columns (the rest are padding).

    The entries of eight rows are interleaved, so that consecutive additions in `_sparse_product` go to different sums
    and need not wait for each other.
    """
    n, width = gibbs.shape
    found, starts = np.empty(room + width, np.int32), np.zeros(n + 1, np.int64)
    flags = np.zeros(width, np.uint8)
    words = flags.view(np.uint64)  # Eight flags are tested at once, since most are 0.
    for i in range(n):
        for j in range(m):
            flags[j] = 1 if gibbs[i, j] > THRESHOLD else 0
        count = starts[i]
        for w in range(len(words)):
            word = words[w]
            while word:
                found[at(count)] = 8 * w + (wide(trailing_zeros(word)) >> 3)
                count += 1
                word &= word - at(1)  # Clear the lowest flag.
        starts[i + 1] = min(count, room)
    total = starts[n]
    arcs = Arcs(np.empty(total, np.int32), np.empty(total, np.int32), np.empty(total, np.float32))
    count = 0
    for first in range(0, n, 8):
        last = min(first + 8, n)
        rank = 0
        while count < starts[last]:
            for i in range(first, last):
                if starts[at(i)] + rank < starts[at(i + 1)]:
                    j = found[at(starts[at(i)] + rank)]
                    arcs.sources[at(count)], arcs.sinks[at(count)] = i, j
                    arcs.weights[at(count)] = gibbs[at(i), at(j)]
                    count += 1
            rank += 1
    return arcs


@kernel
def _heaviest_first(arcs: Arcs, scaling: Scaling) -> tuple[Ints, Ints]:
    """Return the sources and sinks in rough order of falling flow, by a counting sort on the flow's leading bits."""
    count = len(arcs.weights)
    for k in range(count):
        arcs.weights[k] *= scaling.rows[at(arcs.sources[k])] * scaling.columns[at(arcs.sinks[k])]
    grades, starts = arcs.weights.view(np.int32), np.zeros(GRADES + 1, np.int32)
    for k in range(count):
        grades[k] = min(max((BITS_OF_ONE - grades[k]) >> 20, 0), GRADES - 1)
        starts[at(grades[k] + 1)] += 1
    for grade in range(GRADES):
        starts[grade + 1] += starts[grade]
    sources, sinks = np.empty(count, np.int32), np.empty(count, np.int32)
    for k in range(count):
        index = at(starts[at(grades[k])])
        starts[at(grades[k])] += 1
        sources[index], sinks[index] = arcs.sources[k], arcs.sinks[k]
    return sources, sinks


@kernel
def _padded_singles(mass: Floats, length: int) -> Singles:
    """Return the masses as float32, none below 1e-9, and padded to `length` with that value."""
    padded = np.full(length, 1e-9, np.float32)
    for k in range(len(mass)):
        padded[k] = max(mass[k], 1e-9)
    return padded


@kernel
def shortlist(costs: Floats, supply: Floats, demand: Floats) -> tuple[Ints, Ints, Floats]:
    """Return the sources and the sinks of the likely arcs, likeliest first, and a rough price for each sink."""
    n, m = costs.shape
    gibbs, temperature = _gibbs_kernel(costs, supply, demand)
    a, b = _padded_singles(supply, n), _padded_singles(demand, gibbs.shape[1])
    scaling = Scaling(a, b, a.copy(), b.copy(), np.zeros(len(b)))
    sweeps = 4 if n + m <= 384 else 5
    sparse_enough = max(6 * (n + m), n * m // 32)
    level, count = 0, n * m + sparse_enough + 1
    while count > sparse_enough and level < MAX_LEVELS:
        _balance_dense(gibbs, scaling, sweeps)
        rows, columns = _take_scales(scaling, temperature)
        count = _cool_dense(gibbs, rows, columns)
        level, temperature = level + 1, temperature / 2
    arcs = _sparse(gibbs, m, min(count, sparse_enough))
    short_enough = False
    while not short_enough:  # The last level drops no arcs. It only improves their ranking.
        short_enough = len(arcs.weights) <= 4 * (n + m) or level >= MAX_LEVELS
        _balance_sparse(arcs, scaling, 2 * sweeps - 2)
        rows, columns = _take_scales(scaling, temperature)
        arcs = _cool_sparse(arcs, rows, columns, np.float32(0) if short_enough else THRESHOLD)
        level, temperature = level + 1, temperature / 2
    _balance_sparse(arcs, scaling, 2 * sweeps - 2)
    sources, sinks = _heaviest_first(arcs, scaling)
    return sources, sinks, scaling.prices
