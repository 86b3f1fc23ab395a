"""How far a library's members are from each other. A new sample's distance is judged against these spacings.

The distance between replicates says nothing about how far away a new subject will be, so replicates are left out.
Replicates are the samples of one subject or, if the library names no subjects, samples that are within counting noise
of each other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cytodist.analysis.library import Library
from cytodist.analysis.search import search
from cytodist.metadata import as_groups
from cytodist.numeric.arrays import Floats, Ints

MAX_REPLICATES = 8
"""At most this many members are skipped as one member's replicates. If more are within its counting noise, the library
is taken to be uniform, and the next of them counts as its nearest distinct member."""
MEMBERS_PER_REPLICATE = 4
"""A small library allows fewer replicates: the limit is its number of members divided by this."""
NOISE_MARGIN = 1.5
"""Two samples are within counting noise if their distance is at most this many times the mean of their noise floors."""
MAX_LIMIT_SETTERS = 256
"""At most this many distinct members, picked by their hash, set the outlier limit. The number is capped because
skipping a member's replicates takes a second search."""
RADIUS_MARGIN = 1e-8
"""A distance that is solved again from its other end can differ by rounding."""


class Spacing(NamedTuple):
    """One member's entries in `Library.nearest` and `Library.nearest_distinct`."""

    nearest: float
    nearest_distinct: float


class SpacingMeter:
    """Measures how far each member of one library is from its nearest members."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.hashes = as_groups([member.hash for member in library.members])
        self.subjects = library.subjects
        self.max_replicates = min(MAX_REPLICATES, len(self.hashes) // MEMBERS_PER_REPLICATE)
        self.sets_limit = self.hashes < MAX_LIMIT_SETTERS
        self.floors = np.array([member.noise_floor for member in library.summarised])

    def distances(self, k: int, count: int, radii: Floats | None = None) -> Floats:
        """Search for the `count` nearest members to member `k`, among those with different data and another subject."""
        others = (self.hashes != self.hashes[k]) & (self.subjects != self.subjects[k])
        return search(self.library, self.library.summarised[k].summary, count, among=others, radii=radii)

    def of(self, k: int, distances: Floats | None = None) -> Spacing:
        """Return the spacing of member `k`. Pass `distances` if its nearest member has already been searched for."""
        distances = self.distances(k, 1) if distances is None else distances
        nearest, noise = float(distances.min()), NOISE_MARGIN * (self.floors + self.floors[k]) / 2
        if not self.sets_limit[k]:
            return Spacing(nearest, np.nan)
        if self.library.subject or not nearest <= noise[distances.argmin()] < np.inf:
            return Spacing(nearest, nearest)
        distances = self.distances(k, self.max_replicates + 1)
        closest = np.argsort(distances, kind="stable")[
            : min(self.max_replicates + 1, np.count_nonzero(distances < np.inf))
        ]
        beyond = closest[distances[closest] > noise[closest]]
        return Spacing(nearest, float(distances[beyond[0] if len(beyond) else closest[-1]]))


def with_spacings(library: Library, rows: Floats) -> Library:
    """Return the library with its spacings, given each member's `Spacing` as a row."""
    nearest, nearest_distinct = rows.T.copy()
    return replace(library, nearest=nearest, nearest_distinct=nearest_distinct)


class Change(NamedTuple):
    """What a search from one added or removed member found."""

    spacing: Spacing | None
    """The spacing of an added member."""
    affected: list[int]
    """The other members whose spacings it may alter, by their index in the revised library."""


class SpacingUpdate:
    """Works out the spacings of a revised library, and measures again only those that the revision may alter.

    A member's spacing depends only on the members within its radius, which is the larger of its two distances.
    """

    def __init__(self, old: Library, revised: Library) -> None:
        self.meter, self._old_meter = SpacingMeter(revised), SpacingMeter(old)
        old_indexes = {member.id: index for index, member in enumerate(old.members)}
        origins = np.array([old_indexes.get(member.id, -1) for member in revised.members])
        self._added, self._kept = np.flatnonzero(origins < 0), np.flatnonzero(origins >= 0)
        self._kept_in_old = origins[self._kept]
        self._removed = np.setdiff1d(np.arange(len(old.members)), self._kept_in_old)
        self.change_count = len(self._added) + len(self._removed)
        distinct = np.where(self.meter.sets_limit[self._kept], old.nearest_distinct[self._kept_in_old], np.nan)
        self._kept_rows = np.column_stack([old.nearest[self._kept_in_old], distinct])
        self._radii = np.fmax(self._kept_rows[:, 0], distinct) * (1 + RADIUS_MARGIN)

    def _search(self, meter: SpacingMeter, member: int, kept: Ints) -> tuple[Floats, list[int]]:
        """Return a member's distances, and the kept members whose radius it lies in. `kept` indexes that library."""
        radii = np.zeros(len(meter.library.members))
        radii[kept] = self._radii
        distances = meter.distances(member, 1, radii)
        return distances, self._kept[distances[kept] <= self._radii].tolist()

    def change(self, number: int) -> Change:
        """Search from one of the `change_count` members that come or go. The added ones are numbered first."""
        if number < len(self._added):
            distances, affected = self._search(self.meter, self._added[number], self._kept)
            return Change(self.meter.of(self._added[number], distances), affected)
        removed = self._removed[number - len(self._added)]
        return Change(None, self._search(self._old_meter, removed, self._kept_in_old)[1])

    def stale_members(self, changes: Sequence[Change]) -> list[int]:
        """Return the kept members that must be measured again, given all the changes."""
        if self.meter.max_replicates != self._old_meter.max_replicates:
            return list(self._kept.tolist())
        now_sets_limit = self.meter.sets_limit[self._kept] & np.isnan(self._kept_rows[:, 1])
        return sorted({*self._kept[now_sets_limit].tolist(), *(k for change in changes for k in change.affected)})

    def library(self, changes: Sequence[Change], measured: Mapping[int, Spacing]) -> Library:
        """Return the revised library, given all the changes and the stale members' new spacings."""
        rows = np.empty((len(self.meter.library.members), 2))
        rows[self._kept] = self._kept_rows
        added = zip(self._added.tolist(), (change.spacing for change in changes), strict=False)
        for member, spacing in (*added, *measured.items()):
            rows[member] = spacing
        return with_spacings(self.meter.library, rows)
