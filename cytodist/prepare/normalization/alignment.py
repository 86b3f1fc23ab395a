"""Find the curves that align batches, without flattening their differences in composition.

Matching each channel's quantiles directly would turn cells of a population that one batch has more of into cells of
another. So a batch and the target are first weighted to the same mix of groups and populations, and the quantiles of
those mixes are matched. Better curves sort the events into populations better, so this is repeated a few times.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.prepare.normalization.curves import Curves
from cytodist.prepare.normalization.design import ANY_GROUP
from cytodist.prepare.normalization.kinds import split_by_kind
from cytodist.prepare.normalization.populations import (
    Batch,
    BatchGroup,
    FittedTarget,
    Group,
    Populations,
    all_events,
    described,
)

ROUNDS = 5
MATCHED = np.array([0.001, 0.002, *(np.arange(96) + 0.5) / 96, 0.998, 0.999])
"""The quantiles that are matched."""
CHANCE_ERRORS, STAINING_SPREADS = 1.5, 0.4
"""Staining also moves events between neighbouring populations, and that part of a difference in shares is removed.

It is what exceeds `CHANCE_ERRORS` standard errors, up to `STAINING_SPREADS` times the spread among a batch's samples.
A smaller difference can come from which samples the batch happens to hold, and a larger one is taken to be real.
"""
GRID, SMOOTHING, USUAL_SHIFT = 96, 1.5, 40
"""The first shift is sought on a grid of this many cells. The other two are widths in cells."""


def _bell(width: float, reach: int) -> Floats:
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)


def _first_shifts(points: Floats, wanted: Floats, weights: Floats | None) -> Floats:
    """Return the shift of each channel that best lays its peaks over the wanted ones.

    The square roots of the densities are compared, so that the places of the peaks count for more than their sizes.
    """
    both = np.sort(np.concatenate([own[:: len(own) // 2000 + 1] for own in (points, wanted)]), axis=0)
    shifts = np.zeros(points.shape[1])
    for c, (low, high) in enumerate(zip(both[len(both) // 500], both[-1 - len(both) // 500], strict=True)):
        if high > low + 1e-9 * abs(low):
            span, smoothing = (1.1 * low - 0.1 * high, 1.1 * high - 0.1 * low), _bell(SMOOTHING, 6)
            counts = np.histogram(wanted[:, c], GRID, span, weights=weights), np.histogram(points[:, c], GRID, span)
            theirs, ours = (np.sqrt(np.convolve(own, smoothing, "same")) for own, _ in counts)
            overlaps = np.correlate(theirs, ours, "full") * _bell(USUAL_SHIFT, GRID - 1)
            shifts[c] = (overlaps.argmax() - (GRID - 1)) * (span[1] - span[0]) / GRID
    return shifts


def _common_mix(own: BatchGroup, wanted: Group, target: FittedTarget) -> tuple[Floats, Floats]:
    """Return the weights of the batch's populations and of the target's, with a row for each channel."""
    ours, theirs = own.group.shares, wanted.shares
    common, difference = np.minimum(ours, theirs), np.abs(ours - theirs)
    by_chance = CHANCE_ERRORS * target.spreads / np.sqrt(len(own.sample_shares))
    by_staining = np.clip(difference - by_chance, 0, STAINING_SPREADS * target.spreads)
    mixes = [common + by_staining * (ours > theirs), common + by_staining * (theirs > ours)]
    # Staining moves no events across a valley, so each of a channel's peaks gets the same weight on both sides.
    of_peaks = [target.populations.share_a_peak() @ mix for mix in mixes]
    weights = min(own.group.weight, wanted.weight) * np.minimum(*of_peaks)
    first, second = (mix * weights / np.maximum(peaks, 1e-300) for mix, peaks in zip(mixes, of_peaks, strict=True))
    return first, second


def _mixed_quantiles(groups: Sequence[Group], weights: Sequence[Floats]) -> Floats:
    """Return a row of `MATCHED` quantiles for each channel, from a weighted mix of the groups' populations."""
    table = np.concatenate([group.quantiles for group in groups])
    values, masses = table.reshape(-1, table.shape[2]).T, np.repeat(np.hstack(weights), table.shape[1], axis=1)
    order = np.argsort(values, axis=1, kind="stable")
    values, masses = np.take_along_axis(values, order, 1), np.take_along_axis(masses, order, 1)
    ranks = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
    rows = zip(ranks, values, masses > 0, strict=True)
    return np.array([np.interp(MATCHED, rank[is_there], value[is_there]) for rank, value, is_there in rows])


def _improved(curves: Curves, batch: Mapping[str, BatchGroup], target: FittedTarget) -> Curves:
    """Return the curves that match a batch to the target. If the two have no population in common, keep `curves`."""
    pairs = [(own, target.groups.get(name) or target.whole) for name, own in batch.items()]
    ours, theirs = zip(*(_common_mix(own, wanted, target) for own, wanted in pairs), strict=True)
    if not np.hstack(ours).any(axis=1).all():
        return curves
    own_quantiles = _mixed_quantiles([own.group for own, _ in pairs], ours)
    wanted_quantiles = _mixed_quantiles([wanted for _, wanted in pairs], theirs)
    return Curves.through(own_quantiles, wanted_quantiles, np.gradient(MATCHED))


def target_of(batches: Sequence[Batch], curves: Sequence[Curves]) -> FittedTarget:
    """Return the average of batches whose curves are known."""
    populations = Populations.of(batches, curves)
    each = [described(batch, own, populations.centres) for batch, own in zip(batches, curves, strict=True)]
    return FittedTarget.of_batches(populations, each, curves)


def _averaged(
    batches: Sequence[Batch], curves: Sequence[Curves], populations: Populations, rounds: int
) -> tuple[Sequence[Curves], FittedTarget]:
    """Move each batch towards the average of all, again and again. A group of only one batch gives no direction."""
    batches_with = Counter(name for batch in batches for name in batch)
    for _ in range(rounds):
        each = [described(batch, own, populations.centres) for batch, own in zip(batches, curves, strict=True)]
        target = FittedTarget.of_batches(populations, each, curves)
        shared = ({name: group for name, group in batch.items() if batches_with[name] > 1} for batch in each)
        curves = [_improved(own, batch, target) if batch else own for own, batch in zip(curves, shared, strict=True)]
    return curves, FittedTarget.of_batches(populations, each, curves)


def align_with_each_other(batches: Sequence[Batch]) -> tuple[Sequence[Curves], FittedTarget]:
    """Return the curves that take each batch to the average of all, and that average."""
    largest = all_events(max(batches, key=lambda batch: sum(map(len, batch.values()))))
    shifts = np.array([_first_shifts(all_events(batch), largest, None) for batch in batches])
    first_curves = list(map(Curves.shifting, shifts - shifts.mean(axis=0)))
    populations = Populations.of(batches, first_curves)
    curves, target = _averaged(batches, first_curves, populations, ROUNDS)
    if (of_kinds := split_by_kind(batches, curves)) is batches:
        return curves, target
    curves, _ = _averaged(of_kinds, curves, populations, ROUNDS)
    each = [described(batch, own, populations.centres) for batch, own in zip(batches, curves, strict=True)]
    return curves, FittedTarget.of_batches(populations, each, curves)


def align_with(target: FittedTarget, batch: Batch) -> Curves:
    """Return the curves that take one batch to a fixed target. Groups that the target lacks play no part."""
    batch = {name: samples for name, samples in batch.items() if name in (ANY_GROUP, *target.groups)}
    _, shares, table = target.whole
    points, weights = table[shares > 0].reshape(-1, table.shape[2]), np.repeat(shares[shares > 0], table.shape[1])
    curves = Curves.shifting(_first_shifts(all_events(batch), points, weights))
    for _ in range(ROUNDS):
        curves = _improved(curves, described(batch, curves, target.populations.centres), target)
    return curves
