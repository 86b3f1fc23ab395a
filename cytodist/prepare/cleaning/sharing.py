"""Turn the samples' own evidence into boundaries that they share.

Samples that were acquired at one gain have their gaps in the same place, and get one boundary. Samples whose gap lies
elsewhere get another. This goes by the events, and not by the voltages, because exports drop those.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cytodist.prepare.cleaning.evidence import Evidence
from cytodist.specs.cleaning import Boundary, BoundaryStep

MAX_CANDIDATES = 64


def _boundary(step: BoundaryStep, channels: Boundary, value: float, low: float, high: float) -> Boundary:
    """Make a boundary near `value` with few digits, so that it is easy to read and an export's rounding is lost."""
    rounded = float(f"{value:.3g}")
    value = rounded if low <= rounded <= high else value
    return channels.model_copy(update={"min" if step == "debris" else "max": value, "fitted_at": value})


def shared_boundaries(step: BoundaryStep, channels: Boundary, evidence: Sequence[Evidence]) -> Iterator[Boundary]:
    """Yield the boundary that suits the most samples, then the one that suits most of the rest, and so on."""
    rows = np.array(sorted((own.boundary, own.low, own.high) for own in evidence if own.boundary is not None))
    while len(rows):
        boundaries, lows, highs = rows.T
        candidates = boundaries[:: len(rows) // MAX_CANDIDATES + 1, None]
        is_suited = (lows <= candidates) & (candidates <= highs)
        is_member = is_suited[is_suited.sum(axis=1).argmax()]
        low, high = lows[is_member].max(), highs[is_member].min()
        yield _boundary(step, channels, float(np.median(boundaries[is_member]).clip(low, high)), low, high)
        rows = rows[~is_member]


def boundary_for(step: BoundaryStep, channels: Boundary, own: Evidence, shared: Sequence[Boundary]) -> Boundary | None:
    """Return the first shared boundary that suits a sample. If none does, return the sample's own, if it has one."""
    for boundary in shared:
        if boundary.channels == channels.channels and (boundary.fitted_at is None or own.allows(boundary.fitted_at)):
            return boundary
    return None if own.boundary is None else _boundary(step, channels, own.boundary, own.low, own.high)
