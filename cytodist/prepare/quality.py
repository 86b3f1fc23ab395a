"""What a core manager would want to be told about a job's samples."""

from collections import defaultdict
from collections.abc import Sequence

from cytodist.prepare.steps import Tally
from cytodist.sample import Channel, Header, SampleInfo
from cytodist.text.messages import READ_DIFFERENTLY, Notice, notice_if, quoted

FEW_EVENTS = 500
SATURATED_SHARE = 0.01


def _saturated(header: Header, channel: Channel) -> bool:
    """Events pile up on the highest value. Data with only a few levels, such as 0 and 1, always does."""
    profile = channel.profile
    piled = profile.share_at_highest > max(SATURATED_SHARE, 5 / header.events)
    return piled and profile.highest > 200 and profile.lowest < profile.highest


def acquisition_warnings(
    members: Sequence[SampleInfo],
    headers: Sequence[Header],
    names: Sequence[str],
    columns: Sequence[Sequence[int | None]],
) -> list[Notice]:
    """Warn of what the headers show. `columns` has a row for each sample, and `names` a name for each column."""
    saturated: dict[str, list[str]] = defaultdict(list)
    voltages: dict[str, set[float]] = defaultdict(set)
    copies: dict[str, list[str]] = defaultdict(list)
    for member, header, row in zip(members, headers, columns, strict=True):
        copies[member.hash].append(member.name)
        for name, channel in ((n, header.channels[c]) for n, c in zip(names, row, strict=True) if c is not None):
            if _saturated(header, channel):
                saturated[name].append(member.name)
            if channel.voltage:
                voltages[name].add(channel.voltage)
    instruments = {" ".join(filter(None, (h.instrument, h.serial_number))) for h in headers if h.instrument}
    return [
        *notice_if(
            (f"{name} in {quoted(samples, 3)}" for name, samples in saturated.items()),
            "saturated_channels",
            f"More than {SATURATED_SHARE:.0%} of events sit at the top of the scale",
        ),
        *notice_if(
            (f"{name} ({min(seen):g} to {max(seen):g})" for name, seen in voltages.items() if len(seen) > 1),
            "voltages_differ",
            "Detector voltages differ between samples, which shifts intensities",
        ),
        *notice_if(
            (m.name for m, h in zip(members, headers, strict=True) if READ_DIFFERENTLY in h.warnings),
            READ_DIFFERENTLY.code,
            "The files of these samples now give other samples than when they were stored. Upload them again",
        ),
        *notice_if(sorted(instruments) * (len(instruments) > 1), "instruments_differ", "The instruments differ"),
        *notice_if(
            (" = ".join(same[:4]) for same in copies.values() if len(same) > 1),
            "duplicate_samples",
            "Some samples hold the same data",
        ),
    ]


def event_warnings(members: Sequence[SampleInfo], tallies: Sequence[Tally]) -> list[Notice]:
    """Warn of what shows only once the events are prepared."""
    rows = [(member.name, tally) for member, tally in zip(members, tallies, strict=True)]
    smallest_first = sorted(rows, key=lambda row: row[1].events)
    return [
        *notice_if(
            (f"{name} ({tally.non_finite:,})" for name, tally in rows if tally.non_finite),
            "non_finite_events",
            "Events with a missing or infinite value were dropped",
        ),
        *notice_if(
            (f"{name} ({tally.impossible:,})" for name, tally in rows if tally.impossible),
            "impossible_events",
            "Events with a value that is impossibly far beyond all the others were dropped",
        ),
        *notice_if(
            (name for name, tally in rows if tally.matrices_skipped),
            "already_compensated",
            "The spillover matrix was not applied where the events lack its spill. To apply it all the same, set "
            "prepare.check_compensation to false",
        ),
        *notice_if(
            (f"{name} ({tally.events} events)" for name, tally in smallest_first if tally.events < FEW_EVENTS),
            "few_events",
            f"Figures from fewer than {FEW_EVENTS} events are mostly counting noise",
        ),
    ]
