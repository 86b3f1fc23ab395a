"""What every reader gives: a header to complete, and events in blocks of bounded size."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from cytodist.arrays import Array, Floats, Ints
from cytodist.errors import ReadError
from cytodist.jit import at, kernel
from cytodist.limits import LARGEST_VALUE, Limits
from cytodist.names import metal
from cytodist.notices import Notice
from cytodist.readers.kinds import kinds_of
from cytodist.sample import Channel, Header, Profile

PROFILED_EVENTS = 1024


@dataclass
class Draft:
    """A sample being read. `blocks` can be walked once, and gives C-ordered float32 or float64 rows."""

    header: Header
    blocks: Iterable[Array]
    name: str | None = None
    """Set where the file names its samples."""
    weights: Floats | None = None
    labels: Ints | None = None


def named_channel(heading: str) -> Channel:
    """Split headings such as `Comp-PE-A :: Perforin` and `CD19|Nd142` into channel and marker."""
    name, marker = [*re.split(r"\s*::\s*|\|", heading, maxsplit=1), ""][:2]
    if metal(marker) and not metal(name):
        name, marker = marker, name
    return Channel(name=name or heading, marker=marker or None)


def check_shape(events: int, channels: int, limits: Limits) -> None:
    """Refuse a sample that is empty or past a limit."""
    limits.check("max_channels", channels, "It has {} channels")
    limits.check("max_events", events, "It has {} events")
    if events < 1 or channels < 1:
        raise ReadError(f"It has no {'events' if events < 1 else 'channels'}.")


def checked_weights(weights: Floats, unit: str, numbers: Ints) -> Floats:
    """Refuse weights that do not make a distribution. Messages name a row by `unit` and its number."""
    bad = np.flatnonzero(~((weights >= 0) & (weights <= LARGEST_VALUE)))
    if len(bad):
        raise ReadError(f"The weight of {unit} {numbers[bad[0]]} is {weights[bad[0]]}: it must be 0 or more.")
    if not weights.any():
        raise ReadError(f"Every weight of the sample that starts at {unit} {numbers[0]} is 0.")
    return np.ascontiguousarray(weights, np.float64)


@kernel
def _tally(block: Array, weights: Floats, totals: Floats) -> None:
    """Add a block to each column's weighted sum, finite weight, minimum and maximum.

    Sixteen rows are taken as one, so that the inner loop is long enough for SIMD on few channels.
    """
    d, values = block.shape[1], block.reshape(-1)
    width = d if len(weights) else 16 * d
    sums, masses, lows, highs = np.zeros(width), np.zeros(width), np.full(width, np.inf), np.full(width, -np.inf)
    for start in range(0, len(values), width):
        weight = weights[start // d] if len(weights) else 1.0
        for k in range(min(width, len(values) - start)):
            value = np.float64(values[at(start + k)])
            finite = abs(value) < np.inf
            sums[k] += value * weight if finite else 0.0
            masses[k] += weight if finite else 0.0
            lows[k] = value if finite & (value < lows[k]) else lows[k]
            highs[k] = value if finite & (value > highs[k]) else highs[k]
    for k in range(width):
        c = k % d
        totals[0, c], totals[1, c] = totals[0, c] + sums[k], totals[1, c] + masses[k]
        totals[2, c], totals[3, c] = min(totals[2, c], lows[k]), max(totals[3, c], highs[k])


@kernel
def _spread(ordered: Array) -> Floats:
    """From each sorted row: four quantiles, whether all are whole, and the shares at or below 0 and at the top."""
    found = np.zeros((len(ordered), 7))
    for c in range(len(ordered)):
        row = ordered[c][np.searchsorted(ordered[c], -np.inf, side="right") : np.searchsorted(ordered[c], np.inf)]
        if len(row):
            for k, share in enumerate((0.02, 0.25, 0.75, 0.995)):
                found[c, k] = row[int(share * (len(row) - 1) + 0.5)]
            found[c, 4] = (row == np.floor(row)).all()
            found[c, 5] = np.searchsorted(row, 0, side="right") / len(row)
            found[c, 6] = 1 - np.searchsorted(row, row[-1]) / len(row)
    return found


def _describe(channel: Channel, totals: list[float], spread: list[float]) -> None:
    total, mass, lowest, highest = totals
    bottom, dim, bright, top, whole, *shares = spread
    if mass > 0:
        if max(highest, -lowest) > LARGEST_VALUE:
            raise ReadError(f"Channel '{channel.name}' has values past the limit of {LARGEST_VALUE:g}.")
        channel.mean = total / mass
        channel.profile = Profile(lowest, highest, bottom, dim, bright, top, bool(whole), *shares)


def _stride(events: int) -> int:
    """Return the step between profiled events: a quarter of them are, but no fewer than 256 and no more than 1,024."""
    return max(min(4, events // 256), -(-events // PROFILED_EVENTS), 1)


def complete(draft: Draft, keep: Callable[[Array], object]) -> Header:
    """Pass each block to `keep`, and fill in the channels' kinds, means and profiles on the way."""
    header, channels = draft.header, draft.header.channels
    totals = np.array([0, 0, np.inf, -np.inf])[:, None].repeat(len(channels), axis=1)
    weights = np.empty(0) if draft.weights is None else draft.weights / draft.weights.max()
    stride, start, picked = _stride(header.events), 0, []
    for block in draft.blocks:
        block.flags.writeable = False
        keep(block)
        _tally(block, weights[start : start + len(block)], totals)
        picked.append(block[-start % stride :: stride].T.copy())
        start += len(block)
    ordered = picked[0] if len(picked) == 1 else np.concatenate(picked, axis=1)
    ordered.sort()
    kinds = kinds_of(tuple((c.name, c.marker, c.log_floor is not None) for c in channels))
    for channel, kind, own, spread in zip(channels, kinds, totals.T.tolist(), _spread(ordered).tolist(), strict=True):
        channel.kind = kind if channel.kind == "marker" else channel.kind
        _describe(channel, own, spread)
    header.weighted = draft.weights is not None
    if draft.weights is None and totals[1].min() < header.events:
        message = "Some events have a missing or infinite value. Jobs drop those where they use that channel."
        header.warnings.append(Notice(code="non_finite_events", message=message))
    return header
