"""One sample's raw events as clean-up reads them."""

import math
from collections.abc import Iterable
from functools import partial, reduce

import numpy as np
from msgspec import Struct

from cytodist.numeric.arrays import Floats, Mask
from cytodist.prepare.blocks import weighted_sums, whole_columns
from cytodist.prepare.cleaning import beads, dead_cells, debris, doublets
from cytodist.prepare.cleaning.evidence import MIN_EVENTS, TOO_FEW, Evidence
from cytodist.prepare.cleaning.sources import Sources
from cytodist.prepare.cleaning.stretches import Stretches, disturbed_stretches
from cytodist.prepare.valleys import CERTAIN, LIKELY, Certainty
from cytodist.sample import Events
from cytodist.specs.cleaning import Boundary, BoundaryStep

STAINED_FACTOR = 10
"""An event counts as stained if it is within this factor of the brightest 1% of the events."""
JUDGED_EVENTS, MIN_JUDGED_EVENTS = 2000, 10
MIN_SHAPED_EVENTS = 50


class Findings(Struct):
    """What the survey finds in one sample."""

    stretches: Stretches | str
    """The disturbed stretches, or the reason why there are none."""
    evidence: dict[BoundaryStep, Evidence]


class Tube:
    """`margin_columns` are the columns that will be read besides those of the sources."""

    def __init__(self, events: Events, sources: Sources, margin_columns: Iterable[int] = ()) -> None:
        self.values, self.is_weighted, self.sources = events.values, events.weights is not None, sources
        of_boundaries = (column for source in sources.of_boundaries.values() for column in source.columns)
        wanted = {sources.time, sources.size, sources.height, sources.length, *of_boundaries, *margin_columns}
        self.columns = whole_columns(self.values, [column for column in wanted if column is not None])

    def measured(self, step: BoundaryStep) -> Floats:
        """Return the value of each event that a step's boundary applies to. Only the dye is compensated."""
        source, spillover = self.sources.of_boundaries[step], self.sources.spillover
        first, *others = source.columns
        if step == "viability" and spillover and spillover.is_needed_by(self.values):
            values = weighted_sums(self.values, spillover.columns, spillover.inverse[:, spillover.columns.index(first)])
        else:
            values = self.columns[first]
        divisor = others.pop() if source.channels.over else None
        values = reduce(np.minimum, (self.columns[column] for column in others), values)
        with np.errstate(all="ignore"):
            return values if divisor is None else values / self.columns[divisor]

    def is_outside(self, step: BoundaryStep, boundary: Boundary) -> Mask:
        values, low, high = self.measured(step), boundary.min, boundary.max
        return (values < (-math.inf if low is None else low)) | (values > (math.inf if high is None else high))

    def is_within(self, stretches: Stretches) -> Mask:
        assert self.sources.time is not None
        edges = np.array(stretches)
        edges[:, 1] = np.nextafter(edges[:, 1], math.inf)
        return np.asarray(np.searchsorted(edges.ravel(), self.columns[self.sources.time], "right") % 2 == 1)


def _picked(values: Floats, count: int) -> Mask:
    """Pick about `count` values of a size near 1 by their lower digits, so that their order does not matter."""
    mixed = values * 1234.5678
    return mixed - np.floor(mixed) < count / len(values)


class TubeSurvey:
    """Judges one sample alone. Each step looks at the events that the earlier steps' own boundaries have left."""

    def __init__(self, tube: Tube, cofactor: float | None) -> None:
        self.tube, self.sources, self.cofactor = tube, tube.sources, cofactor
        self.is_left = np.ones(len(tube.values), bool)

    def _are_stained_below(self, sizes: Floats, valley: float) -> bool:
        """Tell whether most events below the valley, or just below it, carry a marker that the larger ones lack."""
        is_picked = _picked(sizes / valley, JUDGED_EVENTS)
        rows = np.flatnonzero(self.is_left)[is_picked]
        is_small, markers = sizes[is_picked] < valley, self.tube.values[rows][:, self.sources.markers]
        if is_small.all() or not is_small.any():
            return False
        is_stained = markers > np.sort(markers, axis=0)[int(0.99 * len(rows))] / STAINED_FACTOR
        of_large, is_near_valley = is_stained[~is_small].mean(axis=0), is_small & (sizes[is_picked] > valley / 2)
        parts = (
            is_stained[part].mean(axis=0) for part in (is_small, is_near_valley) if part.sum() >= MIN_JUDGED_EVENTS
        )
        return any(((of_part > 0.5) & (of_part > 2 * of_large)).any() for of_part in parts)

    def _left(self, column: int | None) -> Floats | None:
        return None if column is None else self.tube.columns[column][self.is_left]

    def _doublets(self, values: Floats) -> Evidence:
        sources = self.sources
        if sources.has_dna and (lengths := self._left(sources.length)) is not None:
            return doublets.by_dna(values, lengths)
        source = sources.of_boundaries["doublets"]
        if (heights := self._left(source.columns[-1] if source.channels.over else sources.height)) is None:
            areas = self._left(sources.size)
            heights = np.ones(len(values)) if areas is None else areas / np.where(values > 0, values, math.inf)
        return doublets.by_width(values, heights)

    def _judged(self, step: BoundaryStep, values: Floats, certainty: Certainty) -> Evidence:
        match step:
            case "beads":
                return beads.by_bead_masses(np.sort(values))
            case "debris" if self.sources.has_dna:
                return debris.by_dna(np.sort(values))
            case "debris":
                return debris.by_scatter(np.sort(values), partial(self._are_stained_below, values), certainty)
            case "doublets":
                return self._doublets(values)
            case "viability":
                return dead_cells.by_dye(values, self.cofactor, self._left(self.sources.size), certainty)

    def _evidence(self, step: BoundaryStep, values: Floats) -> tuple[Evidence, float | None]:
        """Return the evidence, and the boundary that the later steps should assume.

        A valley that is only likely gives a sample no boundary of its own, but lets it take a shared one there.
        """
        is_small = len(values) < MIN_EVENTS or self.tube.is_weighted
        certain = Evidence(reason=TOO_FEW) if is_small else self._judged(step, values, CERTAIN)
        if certain.boundary is not None or not (is_small or step in ("debris", "viability")):
            return certain, certain.boundary
        if len(values) >= MIN_SHAPED_EVENTS:
            likely = self._judged(step, values, LIKELY)
        else:  # Its shape says nothing, so it takes any boundary that keeps most of it.
            middle = float(np.median(values)) if len(values) else math.nan
            likely = Evidence(low=middle, high=middle)
        if step == "debris":
            return Evidence(reason=certain.reason, high=likely.high), likely.boundary
        return Evidence(reason=certain.reason, low=likely.low), likely.boundary

    def findings(self, tolerance: float) -> Findings:
        tube, sources, found = self.tube, self.sources, Findings(TOO_FEW, {})
        if sources.time is not None and not tube.is_weighted:
            found.stretches = disturbed_stretches(tube.values, tube.columns[sources.time], sources.watched, tolerance)
        if not isinstance(found.stretches, str):
            self.is_left &= ~tube.is_within(found.stretches)
        for step in sources.of_boundaries:
            values = tube.measured(step)
            self.is_left &= np.isfinite(values)
            found.evidence[step], boundary = self._evidence(step, values[self.is_left])
            if boundary is not None:
                self.is_left &= values >= boundary if step == "debris" else values <= boundary
        return found
