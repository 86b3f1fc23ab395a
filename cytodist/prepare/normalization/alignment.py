"""Find the curves that align batches, without flattening their differences in composition.

Matching each channel's quantiles directly would turn cells of a population that one batch has more of into cells of
another. So a batch and the target are first weighted to the same mix of groups and populations, and the quantiles of
those mixes are matched. Better curves sort the events into populations better, so this is repeated a few times.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.prepare.normalization import first_shifts
from cytodist.prepare.normalization.curves import Curves
from cytodist.prepare.normalization.design import ANY_GROUP
from cytodist.prepare.normalization.hidden_groups import split_into_hidden_groups
from cytodist.prepare.normalization.populations import (
    Batch,
    BatchProfile,
    FittedTarget,
    GroupProfile,
    Populations,
    profiles_by_group,
)

STRIDES = (1, 3, 1.3, 2, 1)
"""How far each round goes, as a multiple of the mismatch that it finds.

Events that a poor curve puts into the neighbouring population hide a part of the mismatch, so a stride of 1 is slow.
"""
MATCHED = np.array([0.001, 0.002, *(np.arange(96) + 0.5) / 96, 0.998, 0.999])
"""The quantiles that are matched."""
CHANCE_ERRORS, STAINING_SPREADS = 1.5, 0.4
"""Staining also moves events between neighbouring populations, and that part of a difference in shares is removed.

It is what exceeds `CHANCE_ERRORS` standard errors, up to `STAINING_SPREADS` times the spread among a batch's samples.
A smaller difference can come from which samples the batch happens to hold, and a larger one is taken to be real.
"""


def _common_mix(batch: BatchProfile, wanted: GroupProfile, target: FittedTarget) -> tuple[Floats, Floats]:
    """Return the weights of the batch's populations and of the target's, with a row for each channel."""
    excess, common = batch.group.shares - wanted.shares, np.minimum(batch.group.shares, wanted.shares)
    by_chance = CHANCE_ERRORS * target.spreads / np.sqrt(len(batch.sample_shares))
    by_staining = np.clip(np.abs(excess) - by_chance, 0, STAINING_SPREADS * target.spreads)
    batch_mix, target_mix = common + by_staining * (excess > 0), common + by_staining * (excess < 0)
    # Staining moves no events across a valley, so each of a channel's peaks gets the same weight on both sides.
    same_peak = target.populations.same_peak_matrix()
    batch_peaks, target_peaks = np.maximum(same_peak @ batch_mix, 1e-300), np.maximum(same_peak @ target_mix, 1e-300)
    peaks = min(batch.group.weight, wanted.weight) * np.minimum(same_peak @ batch_mix, same_peak @ target_mix)
    return batch_mix * (peaks / batch_peaks), target_mix * (peaks / target_peaks)


def _mixed_quantiles(groups: Sequence[GroupProfile], weights: Sequence[Floats]) -> Floats:
    """Return a row of `MATCHED` quantiles for each channel, from a weighted mix of the groups' populations."""
    table = np.concatenate([group.quantiles for group in groups])
    values, masses = table.reshape(-1, table.shape[2]).T, np.repeat(np.hstack(weights), table.shape[1], axis=1)
    order = np.argsort(values, axis=1, kind="stable")
    values, masses = np.take_along_axis(values, order, 1), np.take_along_axis(masses, order, 1)
    ranks = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
    rows = zip(ranks, values, masses > 0, strict=True)
    return np.array([np.interp(MATCHED, rank[is_there], value[is_there]) for rank, value, is_there in rows])


def _improved(curves: Curves, batch: Mapping[str, BatchProfile], target: FittedTarget, stride: float) -> Curves:
    """Return the curves that match a batch to the target. If the two have no population in common, keep `curves`."""
    pairs = [(own, target.group(name)) for name, own in batch.items()]
    ours, theirs = zip(*(_common_mix(own, wanted, target) for own, wanted in pairs), strict=True)
    if not np.hstack(ours).any(axis=1).all():
        return curves
    own_quantiles = _mixed_quantiles([own.group for own, _ in pairs], ours)
    wanted_quantiles = _mixed_quantiles([wanted for _, wanted in pairs], theirs)
    reached = curves.applied(own_quantiles.T).T
    return Curves.through(own_quantiles, reached + stride * (wanted_quantiles - reached), np.gradient(MATCHED))


def target_of(batches: Sequence[Batch], curves: Sequence[Curves]) -> FittedTarget:
    """Return the average of batches whose curves are known."""
    populations = Populations.of(batches, curves)
    each = [profiles_by_group(batch, own, populations.centres) for batch, own in zip(batches, curves, strict=True)]
    return FittedTarget.of_batches(populations, each, curves)


def _averaged(
    batches: Sequence[Batch], curves: Sequence[Curves], populations: Populations
) -> tuple[Sequence[Curves], FittedTarget]:
    """Move each batch towards the average of all, again and again. A group of only one batch gives no direction."""
    batches_with = Counter(name for batch in batches for name in batch)
    for stride in STRIDES:
        each = [profiles_by_group(batch, own, populations.centres) for batch, own in zip(batches, curves, strict=True)]
        target = FittedTarget.of_batches(populations, each, curves)
        shared = ({name: group for name, group in batch.items() if batches_with[name] > 1} for batch in each)
        curves = [
            _improved(own, batch, target, stride) if batch else own for own, batch in zip(curves, shared, strict=True)
        ]
    return curves, FittedTarget.of_batches(populations, each, curves)


def align_with_each_other(batches: Sequence[Batch]) -> tuple[Sequence[Curves], FittedTarget]:
    """Return the curves that take each batch to the average of all, and that average."""
    first_curves = first_shifts.towards_each_other(batches)
    populations = Populations.of(batches, first_curves)
    curves, target = _averaged(batches, first_curves, populations)
    if (regrouped := split_into_hidden_groups(batches, curves)) is batches:
        return curves, target
    curves, _ = _averaged(regrouped, first_shifts.towards_each_other(regrouped), populations)
    each = [profiles_by_group(batch, own, populations.centres) for batch, own in zip(batches, curves, strict=True)]
    return curves, FittedTarget.of_batches(populations, each, curves)


def align_with(target: FittedTarget, batch: Batch) -> Curves:
    """Return the curves that take one batch to a fixed target. Groups that the target lacks play no part."""
    batch = {name: samples for name, samples in batch.items() if name in (ANY_GROUP, *target.groups)}
    curves = first_shifts.towards(target, batch)
    for stride in STRIDES:
        curves = _improved(curves, profiles_by_group(batch, curves, target.populations.centres), target, stride)
    return curves
