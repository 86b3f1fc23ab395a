"""Quality warnings about a job's samples, such as saturated channels, differing voltages and too few events."""

from collections import defaultdict
from collections.abc import Sequence

from cytodist.prepare.blocks import NON_FINITE
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.step import PreparationReport
from cytodist.sample import Channel, Header
from cytodist.text.messages import READ_DIFFERENTLY, Notice, quoted, warn_about

FEW_EVENTS = 500
SATURATED_SHARE = 0.01


def _is_saturated(header: Header, channel: Channel) -> bool:
    """Tell whether events pile up at a channel's highest value.

    A channel that reaches no higher than 200 is never saturated, since it may have only a few levels, such as 0 and 1.
    """
    profile = channel.profile
    piles_up = profile.share_at_highest > max(SATURATED_SHARE, 5 / header.events)
    return piles_up and profile.highest > 200 and profile.lowest < profile.highest


def _was_read_differently(header: Header) -> bool:
    return any(warning["code"] == READ_DIFFERENTLY["code"] for warning in header.warnings)


def acquisition_warnings(cohort: Cohort) -> list[Notice]:
    """Return the warnings that can be found from the samples' headers, without reading their events."""
    saturated: dict[str, list[str]] = defaultdict(list)
    voltages: dict[str, set[float]] = defaultdict(set)
    copies: dict[str, list[str]] = defaultdict(list)
    for (info, header, _), columns in zip(cohort.samples, cohort.columns, strict=True):
        copies[info.hash].append(info.name)
        for name, column in zip(cohort.selection.names, columns, strict=True):
            if column is None:
                continue
            channel = header.channels[column]
            if _is_saturated(header, channel):
                saturated[name].append(info.name)
            if channel.voltage:
                voltages[name].add(channel.voltage)
    instruments = {" ".join(filter(None, (h.instrument, h.serial_number))) for h in cohort.headers if h.instrument}
    return [
        *warn_about(
            (f"{name} in {quoted(samples, 3)}" for name, samples in saturated.items()),
            "saturated_channels",
            f"More than {SATURATED_SHARE:.0%} of events sit at the top of the scale",
        ),
        *warn_about(
            (f"{name} ({min(seen):g} to {max(seen):g})" for name, seen in voltages.items() if len(seen) > 1),
            "voltages_differ",
            "Detector voltages differ between samples, which shifts intensities",
        ),
        *warn_about(
            (info.name for info, header, _ in cohort.samples if _was_read_differently(header)),
            READ_DIFFERENTLY["code"],
            "This release splits the files of these samples differently, so upload those files again",
        ),
        *warn_about(
            sorted(instruments) if len(instruments) > 1 else (), "instruments_differ", "The instruments differ"
        ),
        *warn_about(
            (" = ".join(same[:4]) for same in copies.values() if len(same) > 1),
            "duplicate_samples",
            "Some samples hold the same data",
        ),
    ]


def event_warnings(reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
    """Return the warnings that are known only after the events are prepared, given each sample's name and report."""
    smallest_first = sorted(reports, key=lambda row: row[1].events)
    return [
        *warn_about(
            NON_FINITE.counts_in(reports), "non_finite_events", "Events with a missing or infinite value were dropped"
        ),
        *warn_about(
            (f"{name} ({report.events} events)" for name, report in smallest_first if report.events < FEW_EVENTS),
            "few_events",
            f"Figures from fewer than {FEW_EVENTS} events are mostly counting noise",
        ),
    ]
