"""`ParsedSample`, which every reader returns, and `complete`, which reads its events and finishes its header."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cytodist.errors import ReadError
from cytodist.io.bookkeeping import bookkeeping_kinds
from cytodist.io.kinds import Column, Declared, kinds_of
from cytodist.io.profile import Profiler
from cytodist.limits import MAX_VALUE, Limits
from cytodist.numeric.arrays import Array, Floats, Ints
from cytodist.sample import Channel, Header, Metadata
from cytodist.text.messages import Notice
from cytodist.text.names import distinct_names, split_heading


@dataclass
class ParsedSample:
    """A sample as a reader returns it, before `complete` has filled in its channels' kinds, means and profiles.

    `blocks` gives the events as C-ordered float32 or float64 arrays of bounded size, and can be iterated only once.
    """

    header: Header
    blocks: Iterable[Array]
    name: str | None = None
    """The sample's name, if the file gives one."""
    weights: Floats | None = None
    labels: Ints | None = None
    """For each event and each text column, the index of its value in `header.labels`."""
    metadata: Metadata = field(default_factory=dict)
    """What the file says about the sample as a whole."""
    declared: list[Declared] | None = None
    """What the file's keywords say of each channel."""


def named_channel(heading: str) -> Channel:
    """Make a channel from a column's heading, which may hold both a name and a marker."""
    return Channel(*split_heading(heading))


def check_shape(events: int, channels: int, limits: Limits) -> None:
    """Refuse a sample that is empty or past a limit."""
    limits.check("max_channels", channels, "It has {} channels")
    limits.check("max_events", events, "It has {} events")
    if events < 1 or channels < 1:
        raise ReadError(f"It has no {'events' if events < 1 else 'channels'}.")


def checked_weights(weights: Floats, unit: str, numbers: Ints) -> Floats:
    """Return the weights as float64, or refuse them if any is negative, missing or too large, or if all are zero.

    Error messages refer to row k by the word `unit` and the number `numbers[k]`, as in "line 12".
    """
    bad = np.flatnonzero(~((weights >= 0) & (weights <= MAX_VALUE)))
    if len(bad):
        raise ReadError(
            f"The weight of {unit} {numbers[bad[0]]} is {weights[bad[0]]}: it must be from 0 to {MAX_VALUE:g}."
        )
    if not weights.any():
        raise ReadError(f"Every weight of the sample that starts at {unit} {numbers[0]} is 0.")
    return np.ascontiguousarray(weights, np.float64)


def _make_names_distinct(header: Header) -> None:
    """Add (2), (3) and so on to repeated channel names, so that a request can choose each of the channels.

    The names in the spillover matrix are changed in the same way.
    """
    names = [channel.name for channel in header.channels]
    if len(set(names)) < len(names):
        for channel, name in zip(header.channels, distinct_names(names), strict=True):
            channel.name = name
        if header.spillover:
            header.spillover = header.spillover.model_copy(
                update={"channels": distinct_names(header.spillover.channels)}
            )


def _set_kinds(parsed: ParsedSample, values: Array) -> None:
    """Set each channel's kind from its name and keywords, and then from its values.

    A kind that the reader has set is kept, and values never overrule a type that the file declares.
    """
    channels = parsed.header.channels
    declared = parsed.declared or [Declared()] * len(channels)
    columns = (
        Column(c.name, c.marker, c.log_floor is not None, own) for c, own in zip(channels, declared, strict=True)
    )
    for channel, kind in zip(channels, kinds_of(tuple(columns)), strict=True):
        if channel.kind == "marker":
            channel.kind = kind
    for column, kind in bookkeeping_kinds(channels, values).items():
        if not declared[column].type:
            channels[column].kind = kind


def _profiled_blocks(parsed: ParsedSample, profiler: Profiler) -> Iterator[Array]:
    """Yield the sample's blocks, adding each to the profiler on the way."""
    weights = np.empty(0) if parsed.weights is None else parsed.weights / parsed.weights.max()
    start = 0
    for block in parsed.blocks:
        block.flags.writeable = False
        profiler.add(block, weights[start : start + len(block)])
        start += len(block)
        yield block


def joined(blocks: Iterable[Array]) -> Array:
    """Collect blocks of events in memory."""
    parts = list(blocks)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def complete(parsed: ParsedSample, collect: Callable[[Iterable[Array]], Array] = joined) -> Array:
    """Read the events, fill in the channels' kinds, means and profiles, and return the events.

    `collect` takes all the blocks and returns them as one array, which may be mapped from a file.
    """
    header, profiler = parsed.header, Profiler(len(parsed.header.channels))
    values = collect(_profiled_blocks(parsed, profiler))
    values.flags.writeable = False
    for channel, mean, profile in zip(header.channels, profiler.means(), profiler.profiles(), strict=True):
        if max(profile.highest, -profile.lowest) > MAX_VALUE:
            raise ReadError(f"Channel '{channel.name}' has values past the limit of {MAX_VALUE:g}.")
        channel.mean, channel.profile = mean, profile
    _make_names_distinct(header)
    _set_kinds(parsed, values)
    header.weighted = parsed.weights is not None
    if profiler.has_non_finite:
        message = "Some events have a missing or infinite value. A job that uses that channel drops those events."
        header.warnings.append(Notice(code="non_finite_events", message=message))
    return values
