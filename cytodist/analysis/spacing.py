"""How far a library's members are from each other. A new sample's distance is judged against these spacings.

The distance between replicates says nothing about how far away a new subject will be, so replicates are left out.
Replicates are the samples of one subject or, if the library names no subjects, samples that are within counting noise
of each other.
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
"""At most this many members are skipped as one member's replicates. If more are within its counting noise, the library
is taken to be uniform, and the next of them counts as its nearest distinct member."""
MEMBERS_PER_REPLICATE = 4
"""A small library allows fewer replicates: the limit is its number of members divided by this."""
NOISE_MARGIN = 1.5
"""Two samples are within counting noise if their distance is at most this many times the mean of their noise floors."""
MAX_LIMIT_SETTERS = 256
"""At most this many distinct members, picked by their hash, set the outlier limit. The number is capped because
skipping a member's replicates takes a second search."""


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


def extended(library: Library, members: list[SampleInfo], summarised: list[SummarisedSample]) -> Library:
    """Return the library with the samples added that are not yet members.

    An old member's spacing is measured again only if the new members may have changed it.
    """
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
