"""How far a library's members are from each other, which is what a new sample's distance is judged against.

A replicate says nothing about how far a new subject will be, so replicates are left out. They are the samples of one
subject or, if the library names no subjects, those that are within counting noise of each other.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cytodist.analysis.library import Library
from cytodist.analysis.search import search
from cytodist.metadata import as_groups
from cytodist.numeric.arrays import Floats
from cytodist.sample import SampleInfo
from cytodist.summaries.summarised_sample import SummarisedSample

MAX_REPLICATES = 8
"""If more members than this are within a member's noise, they are not its replicates: the library is uniform."""
MEMBERS_PER_REPLICATE = 4
"""A small library allows fewer replicates: one for this many members."""
NOISE_MARGIN = 1.5
"""Two samples are within counting noise up to this many times the mean of their noise floors."""
MAX_LIMIT_SETTERS = 256
"""Looking past replicates takes a second search. A larger library uses this many members, picked by their hash."""


class Spacing(NamedTuple):
    """One member's row of the library's arrays of these names."""

    nearest: float
    nearest_distinct: float


class SpacingMeter:
    """Measures the members of one library."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.hashes = as_groups([member.hash for member in library.members])
        self.subjects = library.subjects
        self.max_replicates = min(MAX_REPLICATES, len(self.hashes) // MEMBERS_PER_REPLICATE)
        self.sets_limit = self.hashes < MAX_LIMIT_SETTERS
        self.floors = np.array([member.noise_floor for member in library.summarised])

    def distances(self, k: int, count: int, radii: Floats | None = None) -> Floats:
        """Search from a member among those that hold other data, of other subjects."""
        others = (self.hashes != self.hashes[k]) & (self.subjects != self.subjects[k])
        return search(self.library, self.library.summarised[k].summary, count, among=others, radii=radii)

    def of(self, k: int, distances: Floats | None = None) -> Spacing:
        """Measure one member. `distances` is the result of a search for its nearest, if one has been made."""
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


def extended(library: Library, members: list[SampleInfo], summarised: list[SummarisedSample]) -> Library:
    """Add the samples that are not members yet, and measure again each member whose spacing they may change."""
    known, old = {member.id for member in library.members}, len(library.members)
    new = [k for k, member in enumerate(members) if member.id not in known]
    grown = replace(
        library,
        members=library.members + [members[k] for k in new],
        summarised=library.summarised + [summarised[k] for k in new],
    )
    meter = SpacingMeter(grown)
    distinct = np.where(meter.sets_limit[:old], library.nearest_distinct, np.nan)
    rows = np.column_stack([library.nearest, distinct]).tolist()
    radii = np.concatenate([np.fmax(library.nearest, distinct), np.zeros(len(new))])
    allows_more_replicates = old // MEMBERS_PER_REPLICATE < meter.max_replicates
    is_stale = np.full(old, allows_more_replicates)
    for k in range(old, len(grown.members)):
        distances = meter.distances(k, 1, radii)
        is_stale |= distances[:old] <= radii[:old]
        rows.append(meter.of(k, distances))
    for k in np.flatnonzero(is_stale).tolist():
        rows[k] = meter.of(k)
    return with_spacings(grown, np.array(rows))
