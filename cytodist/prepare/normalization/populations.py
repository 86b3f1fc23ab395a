"""Describe batches population by population, and average those descriptions into a target."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.clusters import first_centres, improved_centres
from cytodist.numeric.nearest import nearest
from cytodist.prepare.normalization.curves import Curves, rounded
from cytodist.prepare.valleys import Density
from cytodist.specs.normalization import Target, TargetGroup

POPULATIONS_PER_CHANNEL, MAX_POPULATIONS = 3, 24
QUANTILES = (np.arange(24) + 0.5) / 24
MAX_CLUSTERED_EVENTS = 40_000

Batch = Mapping[str, Sequence[Floats]]
"""A batch's drawn events: for each group, those of each of its samples."""


def all_events(batch: Batch) -> Floats:
    return np.concatenate([points for samples in batch.values() for points in samples])


class GroupProfile(NamedTuple):
    """The populations of one group's samples, in one batch or in the target."""

    weight: float
    """The group's share of the batch."""
    shares: Floats
    quantiles: Floats
    """Indexed by population, quantile and channel."""

    @classmethod
    def average(cls, groups: Sequence[Self], weights: Floats) -> Self:
        """Average the shares, and each population's quantiles where it is present."""
        masses = weights[:, None] * np.array([group.shares for group in groups])
        parts = masses / np.maximum(masses.sum(axis=0), 1e-300)
        quantiles = np.einsum("gp,gpqc->pqc", parts, np.array([group.quantiles for group in groups]))
        return cls(float(weights.sum()), masses.sum(axis=0) / weights.sum(), quantiles)


class BatchProfile(NamedTuple):
    """A group in one batch, before normalisation."""

    group: GroupProfile
    sample_shares: Floats
    """A row of population shares for each sample."""


def profiles_by_group(batch: Batch, curves: Curves, centres: Floats) -> dict[str, BatchProfile]:
    """Sort a batch's events into populations by where the curves put them, and describe each as it was measured."""
    found, total = {}, sum(len(points) for samples in batch.values() for points in samples)
    for name, samples in batch.items():
        points = np.concatenate(samples)
        labels = nearest(curves.applied(points), centres).astype(np.uint8)
        of_samples = np.split(labels, np.cumsum([len(own) for own in samples])[:-1])
        counts = np.array([np.bincount(own, minlength=len(centres)) for own in of_samples])
        quantiles = np.zeros((len(centres), len(QUANTILES), points.shape[1]))
        members = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts.sum(axis=0))[:-1])
        for population, rows in enumerate(members):
            if len(rows):
                ordered = np.sort(points.take(rows, axis=0), axis=0)
                quantiles[population] = ordered[(QUANTILES * len(rows)).astype(int)]
        group = GroupProfile(len(points) / total, counts.sum(axis=0) / len(points), quantiles)
        found[name] = BatchProfile(group, counts / counts.sum(axis=1, keepdims=True))
    return found


def _valleys(ordered: Floats) -> Floats:
    low, high = ordered[len(ordered) // 500], ordered[-1 - len(ordered) // 500]
    if not high > low + 1e-9 * abs(low):
        return np.empty(0)
    density = Density.of_sorted(ordered, low, high)
    return density.positions[density.valleys]


class Populations(NamedTuple):
    centres: Floats
    valleys: list[Floats]
    """The valleys of each channel's density."""

    @classmethod
    def of(cls, batches: Sequence[Batch], curves: Sequence[Curves]) -> Self:
        """Cluster the batches' events, once the curves have moved them."""
        each = MAX_CLUSTERED_EVENTS // len(batches) + 1
        drawn = (points[:: len(points) // each + 1] for points in map(all_events, batches))
        points = np.concatenate([own.applied(events) for own, events in zip(curves, drawn, strict=True)])
        count = min(POPULATIONS_PER_CHANNEL * points.shape[1], MAX_POPULATIONS)
        centres = improved_centres(points, first_centres(points, count), 3)
        return cls(centres, list(map(_valleys, np.sort(points.T.copy()))))

    def same_peak_matrix(self) -> Floats:
        """Return 1 for each channel and pair of populations that no valley of that channel separates, and else 0."""
        peaks = np.array(list(map(np.searchsorted, self.valleys, self.centres.T)))
        return np.asarray(peaks[:, :, None] == peaks[:, None, :], np.float64)


class FittedTarget(NamedTuple):
    """A `Target` as arrays."""

    populations: Populations
    spreads: Floats
    groups: dict[str, GroupProfile]

    @classmethod
    def of_batches(
        cls, populations: Populations, batches: Sequence[Mapping[str, BatchProfile]], curves: Sequence[Curves]
    ) -> Self:
        """Average the batches, each moved by its curves."""
        moved: dict[str, list[GroupProfile]] = defaultdict(list)
        squares, freedom = np.zeros(len(populations.centres)), 0
        for batch, own in zip(batches, curves, strict=True):
            for name, (group, sample_shares) in batch.items():
                moved[name].append(group._replace(quantiles=own.applied(group.quantiles)))
                squares += len(sample_shares) * sample_shares.var(axis=0)
                freedom += len(sample_shares) - 1
        groups = {
            name: GroupProfile.average(same, np.array([group.weight for group in same]) / len(batches))
            for name, same in sorted(moved.items())
        }
        return cls(populations, np.sqrt(squares / max(freedom, 1)), groups)

    @property
    def whole(self) -> GroupProfile:
        """All the groups together."""
        return GroupProfile.average(
            list(self.groups.values()), np.array([group.weight for group in self.groups.values()])
        )

    def group(self, name: str) -> GroupProfile:
        return self.groups.get(name) or self.whole

    @classmethod
    def of_spec(cls, target: Target) -> Self:
        groups = {
            name: GroupProfile(group.weight, np.array(group.shares), np.array(group.quantiles).transpose(0, 2, 1))
            for name, group in target.groups.items()
        }
        populations = Populations(np.array(target.centres), list(map(np.array, target.valleys)))
        return cls(populations, np.array(target.spreads), groups)

    def as_spec(self, channels: list[str]) -> Target:
        centres, valleys = self.populations
        spans = 10 * np.maximum(np.ptp(self.whole.quantiles, axis=(0, 1)), 1e-12)
        groups = {
            name: TargetGroup.model_construct(
                weight=min(weight, 1),
                shares=shares.round(6).tolist(),
                quantiles=rounded(quantiles, spans).transpose(0, 2, 1).tolist(),
            )
            for name, (weight, shares, quantiles) in self.groups.items()
        }
        return Target.model_construct(
            channels=channels,
            centres=rounded(centres, spans).tolist(),
            spreads=self.spreads.round(6).tolist(),
            valleys=[rounded(own, span).tolist() for own, span in zip(valleys, spans, strict=True)],
            groups=groups,
        )
