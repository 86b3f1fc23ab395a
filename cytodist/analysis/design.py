"""The design of a permutation test: what its units are, and which of them may swap labels."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from cytodist.numeric.arrays import Floats, Ints, indicators, sums_by

VALUES_AT_ONCE = 2**18
"""Relabellings are evaluated in chunks, sized so that each array holds about this many values."""
ROUNDING = 1e-9


class PValue(NamedTuple):
    """A permutation test's p-value, and the smallest one that the test could have given.

    Both are NaN if no relabelling was tried, or if none could differ from the observed labelling.
    """

    value: float
    least: float
    """The smallest value that the design and the number of permutations could have given."""


def means_by(labels: Ints, rows: Floats) -> Floats:
    """Return the mean of the rows that have each label."""
    sizes = np.bincount(labels)
    sums = np.add.reduceat(rows[np.argsort(labels, kind="stable")], np.cumsum(sizes) - sizes)
    return np.asarray((sums.T / sizes).T)


def _orderings(labels: Ints) -> Iterator[Ints]:
    """Yield every distinct ordering of the labels."""
    is_first = labels == labels[0]
    if is_first.all():
        yield labels
        return
    for rest in _orderings(labels[~is_first]):
        for positions in combinations(range(len(labels)), len(rest)):
            ordering = np.full_like(labels, labels[0])
            ordering[list(positions)] = rest
            yield ordering


@dataclass(frozen=True)
class Design:
    """The units of a test, their group labels, and the limits on how those labels may be swapped.

    A unit is one sample, or the average of several samples of one subject. Every array except `units` has a row for
    each unit.
    """

    units: Ints
    """Each sample's unit."""
    labels: Ints
    """Each unit's group in the key that is tested. Groups are numbered from 0."""
    blocks: Ints
    """Each unit's block. Labels are swapped only within a block."""
    covariates: Floats
    """Columns for the other keys that the test allows for, but that cannot serve as blocks."""

    def of_units(self, rows: Floats) -> Floats:
        """Turn a row for each sample into a row for each unit, by averaging the samples of each unit."""
        return rows if len(self.labels) == len(self.units) else means_by(self.units, rows)

    def within_blocks(self, rows: Floats) -> Floats:
        return np.asarray(rows - means_by(self.blocks, rows)[self.blocks])

    @cached_property
    def _covariate_basis(self) -> Floats:
        varying = self.within_blocks(self.covariates)
        return np.asarray(orth(varying, ROUNDING)) if (np.abs(varying) > ROUNDING).any() else varying[:, :0]

    def residuals(self, rows: Floats) -> Floats:
        """Return the residuals of each column, after the block means and the covariates are regressed out."""
        rows, basis = self.within_blocks(rows), self._covariate_basis
        return rows - basis @ (basis.T @ rows) if basis.size else rows

    @property
    def has_covariates(self) -> bool:
        return bool(self._covariate_basis.size)

    @cached_property
    def contrasts(self) -> Floats:
        """An orthonormal basis of the differences between groups that blocks and covariates cannot account for."""
        differences = self.residuals(indicators(self.labels))
        return np.asarray(orth(differences, ROUNDING)) if np.abs(differences).max() > ROUNDING else differences[:, :0]

    @property
    def leverages(self) -> Floats:
        """Each unit's leverage: the share of its deviation that the fitted blocks, covariates and groups absorb."""
        fitted = np.hstack([self._covariate_basis, self.contrasts])
        return np.asarray(1 / np.bincount(self.blocks)[self.blocks] + (fitted**2).sum(axis=1))

    @property
    def residual_freedom(self) -> int:
        """The degrees of freedom that are left to measure the variation within groups."""
        fitted = int(self.blocks.max()) + 1 + self._covariate_basis.shape[1] + self.contrasts.shape[1]
        return len(self.labels) - int(fitted)

    @cached_property
    def _mixed_blocks(self) -> list[Ints]:
        """The units of each block that holds more than one label."""
        members = np.split(np.argsort(self.blocks, kind="stable"), np.cumsum(np.bincount(self.blocks))[:-1])
        return [units for units in members if np.ptp(self.labels[units])]

    @cached_property
    def relabelling_count(self) -> int:
        """How many distinct relabellings there are, the observed one included."""
        count = 1
        for units in self._mixed_blocks:
            sizes = np.bincount(self.labels[units]).tolist()
            count *= math.factorial(len(units)) // math.prod(map(math.factorial, sizes))
        return count

    @property
    def _renaming_count(self) -> int:
        """How many relabellings only exchange the names of whole groups, and so tie with the observed labelling."""
        units = np.concatenate([np.empty(0, np.intp), *self._mixed_blocks])
        labels, blocks = self.labels[units], self.blocks[units]
        layouts = Counter(np.sort(blocks[labels == group]).tobytes() for group in np.unique(labels))
        return math.prod(map(math.factorial, layouts.values()))

    def _every_relabelling(self, chunk: int) -> Iterator[Ints]:
        units = np.concatenate(self._mixed_blocks)
        choices = product(*(_orderings(self.labels[block]) for block in self._mixed_blocks))
        while taken := [np.concatenate(choice) for choice in islice(choices, chunk)]:
            labellings = np.tile(self.labels, (len(taken), 1))
            labellings[:, units] = taken
            yield labellings

    def _random_relabellings(self, count: int, seed: int, chunk: int) -> Iterator[Ints]:
        rng, by_block = np.random.default_rng(seed), np.argsort(self.blocks, kind="stable")
        for start in range(0, count, chunk):
            labellings = np.empty((min(chunk, count - start), len(self.labels)), self.labels.dtype)
            labellings[:, by_block] = self.labels[np.argsort(rng.random(labellings.shape) + self.blocks)]
            yield labellings

    def p_value(self, statistic: Callable[[Ints], Floats], permutations: int, seed: int) -> PValue:
        """Return the share of relabellings whose statistic is at least as high as the observed one.

        `statistic` takes an array with a row of labels for each relabelling, and returns a value for each row. If there
        are at most `permutations` relabellings besides the observed one, all are tried. Otherwise `permutations` of
        them are drawn at random.
        """
        if not permutations or not self.contrasts.size or self._renaming_count >= self.relabelling_count:
            return PValue(np.nan, np.nan)
        observed = float(statistic(self.labels[None])[0])
        bar = observed - ROUNDING * (abs(observed) + 1)
        chunk = max(8, VALUES_AT_ONCE // max(len(self.units), int(self.labels.max() + 1) ** 2))
        least = self._renaming_count / self.relabelling_count
        if self.relabelling_count <= permutations + 1:
            as_high = sum(int(np.count_nonzero(statistic(rows) >= bar)) for rows in self._every_relabelling(chunk))
            return PValue(max(as_high / self.relabelling_count, least), least)
        drawn = self._random_relabellings(permutations, seed, chunk)
        as_high = sum(int(np.count_nonzero(statistic(rows) >= bar)) for rows in drawn)
        return PValue(max((1 + as_high) / (1 + permutations), least), max(1 / (1 + permutations), least))


def crossed(*keys: Ints) -> Ints:
    """Number the combinations of the keys' values that occur, and return the number of each sample's combination."""
    return np.unique(np.stack(keys), axis=1, return_inverse=True)[1]


def is_constant_within(labels: Ints, units: Ints) -> bool:
    """Tell whether all the samples of each unit have the same label."""
    return bool(crossed(labels, units).max() == units.max())


def design_of(
    labels: Ints, other: Ints | None = None, strata: Ints | None = None, subjects: Ints | None = None
) -> Design:
    """Design a test of `labels` that allows for the key `other`.

    Each argument gives every sample's group in one key, as a number from 0. The units depend on `subjects`:

    - With no subjects, or only a single subject, each sample is a unit.
    - If every subject has one label, each subject is a unit.
    - Otherwise the samples of one subject that have the same label and stratum form a unit, and labels are swapped
      within each subject.
    """
    units: Ints = np.arange(len(labels))
    blocking, covarying = [key for key in (other, strata) if key is not None], []
    if subjects is not None and is_constant_within(labels, subjects):
        units = subjects
        covarying = [key for key in blocking if not is_constant_within(key, subjects)]
        blocking = [key for key in blocking if is_constant_within(key, subjects)]
    elif subjects is not None and subjects.any():
        # `other` is a covariate here, because a block for each subject and batch would often hold only one unit.
        covarying = [] if other is None else [other]
        blocking = [subjects] if strata is None else [subjects, strata]
        units = crossed(labels, *blocking)
    if units.max() + 1 == len(labels):  # Nothing is averaged, so the units keep the samples' order.
        units = np.arange(len(labels))
    first_samples = np.unique(units, return_index=True)[1]
    blocks = crossed(np.zeros_like(labels), *blocking)[first_samples]
    covariates = np.hstack([np.empty((len(first_samples), 0)), *(means_by(units, indicators(k)) for k in covarying)])
    return Design(units, labels[first_samples].astype(np.int32), blocks, covariates)


def sums_by_group(labellings: Ints, values: Floats) -> Floats:
    """For each labelling, add up the values of each group."""
    groups = int(labellings.max()) + 1
    cells = labellings + groups * np.arange(len(labellings))[:, None]
    return sums_by(cells.ravel(), np.tile(values, len(labellings)), groups * len(labellings)).reshape(-1, groups)
