"""Find, from the samples' headers, the ends of the scales at which events pile up."""

from collections import defaultdict
from typing import NamedTuple

from cytodist.prepare.cleaning.dyes import columns_of
from cytodist.prepare.cleaning.sources import lacked_by_all
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.scale import MAX_DIM
from cytodist.sample import Channel, Profile
from cytodist.specs.cleaning import Boundary, Margins

MIN_PILE = 10
MAX_SCATTER_SHARE = 0.05
"""If more of a sample's events than this are off the scale in scatter, they are a population and are kept."""
MAX_MARKER_SHARE = 0.003
MAX_REMOVED_SHARE = 0.2
"""A margin that was fitted on other samples is not applied to one that has more than this share of its events there."""


class Margin(NamedTuple):
    column: int
    value: float
    is_top: bool


def _is_tip_of_bright_cells(profile: Profile) -> bool:
    """Tell whether the events at the top are few beside those just below it. Otherwise they may be rare cells."""
    return profile.share_at_highest <= MAX_MARKER_SHARE and 10 * profile.p99 >= profile.highest


def _ceiling(channels: list[tuple[Channel, int]]) -> float | None:
    """Return the top of one channel's scale, given the channel and the number of events in each sample."""
    top = max(channel.profile.highest for channel, _ in channels)
    at_top = [
        (own.profile, own.profile.share_at_highest * events) for own, events in channels if own.profile.highest == top
    ]
    if top <= MAX_DIM or all(count < MIN_PILE for _, count in at_top):
        return None
    if channels[0][0].kind == "scatter":
        is_population = any(own.share_at_highest > MAX_SCATTER_SHARE and count >= MIN_PILE for own, count in at_top)
    else:
        is_population = any(not _is_tip_of_bright_cells(own) and round(count) > 2 for own, count in at_top)
    return None if is_population else top


def _has_floor(channels: list[tuple[Channel, int]]) -> bool:
    """Tell whether a few events, and only a few, have no scatter at all."""
    profiles = [channel.profile for channel, _ in channels]
    is_linear_scatter = channels[0][0].kind == "scatter" and all(profile.high > MAX_DIM for profile in profiles)
    return is_linear_scatter and 0 < max(profile.share_not_positive for profile in profiles) <= MAX_SCATTER_SHARE


def fitted_margins(cohort: Cohort) -> Margins:
    """Return the margins of the scatter channels and of the compared ones."""
    by_name: dict[str, list[tuple[Channel, int]]] = defaultdict(list)
    for layout, header, compared in zip(cohort.channels, cohort.headers, cohort.columns, strict=True):
        for column, channel in enumerate(header.channels):
            if channel.kind == "scatter" or column in compared:
                by_name[layout.names[column]].append((channel, header.events))
    return Margins(
        min={name: 0 for name, channels in by_name.items() if _has_floor(channels)},
        max={name: top for name, channels in by_name.items() if (top := _ceiling(channels)) is not None},
    )


def margins_of(margins: Margins, cohort: Cohort) -> list[list[Margin]]:
    """Return the margins that each sample has the channel for, and that some of its events reach."""
    ends = [(name, value, False) for name, value in margins.min.items()]
    ends += [(name, value, True) for name, value in margins.max.items()]
    layouts = {id(layout): layout for layout in cohort.channels}
    present = {
        key: [
            Margin(found[0], value, is_top)
            for name, value, is_top in ends
            if (found := columns_of(Boundary(channel=name), layout))
        ]
        for key, layout in layouts.items()
    }

    lacking = [
        name for name, *_ in ends if not any(columns_of(Boundary(channel=name), own) for own in layouts.values())
    ]
    if lacking and not cohort.is_frozen:
        raise lacked_by_all(cohort, "margins", lacking)

    def is_reached(margin: Margin, channel: Channel) -> bool:
        return channel.profile.highest >= margin.value if margin.is_top else channel.profile.lowest <= margin.value

    return [
        [margin for margin in present[id(layout)] if is_reached(margin, header.channels[margin.column])]
        for layout, header in zip(cohort.channels, cohort.headers, strict=True)
    ]
