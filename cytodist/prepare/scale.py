"""Tell from the values whether samples hold linear intensities, and which cofactor suits them.

Only quantiles and the columns' names count, so wild events, the order of rows and the file's format change nothing.
The exceptions are keywords that say what a few values cannot: a log amplifier, a mass cytometer's name, or a
spillover matrix.
"""

import math
import re
from collections.abc import Callable, Sequence
from statistics import fmean, median
from typing import Literal

from cytodist.names import name_key, split_pulse
from cytodist.readers.kinds import AUTOFLUORESCENCE, is_mass
from cytodist.sample import Channel, Header, Profile

SMALL = 16
"""No usual transform gives more: arcsinh(2^18 / 5) is 11.6."""
DIM = 200
DISPLAY_TOP = 4096
WIDE = 300_000
"""Past the 18 bits of a conventional cytometer."""
FEW_EVENTS = 50
MASS_COFACTOR, FLOW_COFACTOR, SPECTRAL_COFACTOR = 5.0, 150.0, 6000.0
NARROW_NOISE = 8
"""An instrument whose negative events spread less than this has a narrow range, on which dim tubes stay small."""

Scale = Literal["linear", "small", "display", "open", "doubtful"]
"""`small` and `display` are transformed already. An `open` or `doubtful` sample follows the rest of
its job; alone, an open one is taken as it is and a doubtful one is refused."""
Family = Literal["mass", "log-amplified", "spectral", "digital"]

_MASS_INSTRUMENT = re.compile(r"cytof(?!l)|dvs|helios|fluidigm", re.IGNORECASE)


def top_of(profile: Profile) -> float:
    """Return how far a channel's values go. Display scales keep long negative tails, so those do not count."""
    return max(profile.high, -profile.p25)


def noise_of(profile: Profile) -> float:
    """Return how far a channel's dimmest events spread from zero."""
    return max(-profile.p02, profile.p25)


def signals(header: Header) -> list[Channel]:
    """Return the channels whose values show the scale."""
    for kinds in (("marker",), ("detector",), ("twin", "scatter", "unlabelled", "dna")):
        if found := [channel for channel in header.channels if channel.kind in kinds]:
            return found
    return header.channels


def _profiles(header: Header, with_scatter: bool = False) -> list[Profile]:
    scatter = [channel for channel in header.channels if with_scatter and channel.kind == "scatter"]
    return [channel.profile for channel in signals(header) + scatter]


def sample_top(header: Header, with_scatter: bool = False) -> float:
    return max(map(top_of, _profiles(header, with_scatter)))


def cohort_top(headers: Sequence[Header], with_scatter: bool = False) -> float:
    """Return how far the brightest tenth of the samples go."""
    tops = sorted(sample_top(header, with_scatter) for header in headers)
    return tops[math.ceil(0.9 * (len(tops) - 1))]


def _is_mass(header: Header) -> bool:
    """Tell ion counts by their metals, by the instrument, or by many zeros with no negatives but added jitter."""
    channels, profiles = signals(header), _profiles(header)
    if is_mass(tuple((c.name, c.marker) for c in channels)) or _MASS_INSTRUMENT.search(header.instrument or ""):
        return True
    has_optics = any(c.kind == "scatter" for c in header.channels) or any(split_pulse(c.name)[1] for c in channels)
    return (
        not has_optics
        and not any(re.match(r"FL\d", channel.name) for channel in channels)
        and all(p.low >= -1 and p.high < 1e5 for p in profiles)
        and median(p.share_not_positive for p in profiles) > 0.05
        and median(p.p25 for p in profiles) < 2
        and sample_top(header) > DIM
    )


def amplifier_floor(header: Header) -> float | None:
    """Return a log amplifier's lowest value: as declared, or where fractions start at 0.1 or 1 and span decades."""
    if declared := [channel.log_floor for channel in signals(header) if channel.log_floor]:
        return float(f"{max(declared):.1g}")
    lowest = min(profile.low for profile in _profiles(header))
    floor = 1.0 if lowest > 0.9 else 0.1
    spans_decades = 0.9 * floor < lowest <= 2 * floor and max(SMALL, 50 * floor) < sample_top(header) <= 1.03e4 * floor
    are_fractions = not all(profile.whole for profile in _profiles(header))
    return floor if spans_decades and are_fractions and header.events >= FEW_EVENTS else None


def family_of(header: Header) -> Family:
    """Tell which kind of instrument a sample's linear values come from."""
    if _is_mass(header):
        return "mass"
    if amplifier_floor(header):
        return "log-amplified"
    others = (channel for channel in header.channels if channel.kind == "instrument")
    return "spectral" if any(AUTOFLUORESCENCE.fullmatch(name_key(c.name)) for c in others) else "digital"


def _share(header: Header, holds: Callable[[Profile], bool]) -> float:
    """Return the share of channels that pass a test, counting only those whose top is above `SMALL`."""
    return fmean(holds(profile) for profile in _profiles(header) if top_of(profile) > SMALL)


def _starts_near_zero(profile: Profile) -> bool:
    """A quarter of the events lie in the lowest fiftieth of the channel, as they do on a linear scale."""
    return profile.p25 < top_of(profile) / 50


def _is_lifted(profile: Profile) -> bool:
    """Even the dim events lie well above zero, as they do on a display scale."""
    return profile.p02 > top_of(profile) / 50 or profile.p25 > top_of(profile) / 6


def _has_bright_tail(profile: Profile) -> bool:
    return top_of(profile) > max(SMALL, 20 * noise_of(profile)) and not profile.whole


def _middling_scale(header: Header) -> Scale:
    """Judge a flow sample whose top lies between 16 and 4,096: a dim linear one, or one on a display scale."""
    is_whole = all(profile.whole for profile in _profiles(header))
    if sample_top(header, with_scatter=True) > DISPLAY_TOP:  # The scatter is linear. Programs transform to fractions.
        return "linear" if is_whole or _share(header, _is_lifted) <= 0.5 else "doubtful"
    if sample_top(header) <= DIM or header.events < FEW_EVENTS:
        has_tail = header.events >= FEW_EVENTS and _share(header, _has_bright_tail) > 0
        return "linear" if has_tail or header.spillover else "open"
    near_zero = _share(header, _starts_near_zero)
    if (is_whole and not has_negatives([header])) or near_zero < 0.2:
        return "display"
    return "linear" if near_zero >= 0.5 or header.spillover else "doubtful"


def scale_of(header: Header, family: Family) -> Scale:
    """Judge one sample. A transform brings the top down to 16, or to a display's 4,096, and lifts the dim events."""
    top = sample_top(header)
    if family == "log-amplified" or top > DISPLAY_TOP:
        return "linear"
    if top <= SMALL:
        return "small" if header.events >= FEW_EVENTS or header.spillover else "open"
    if family == "mass":
        are_channel_numbers = all(profile.whole and profile.low >= 0 for profile in _profiles(header))
        return "display" if are_channel_numbers and median(p.p25 for p in _profiles(header)) > SMALL else "linear"
    return _middling_scale(header)


def _rounded(value: float) -> float:
    """Return the nearest of 1, 2 and 5 times a power of ten."""
    power = math.floor(math.log10(value))
    steps = (float(f"{digit}e{power}") for digit in (1, 2, 5, 10))
    return min(steps, key=lambda step: max(step / value, value / step))


def has_negatives(headers: Sequence[Header]) -> bool:
    """Tell whether values go below zero, which a log amplifier's cannot."""
    return any(profile.low < 0 for header in headers for profile in _profiles(header))


def flow_cofactor(headers: Sequence[Header], has_spectral: bool) -> float:
    """Choose for linear flow cytometry, from the pooled cohort's range and the spread of its negative events.

    Channels that hold a transform's small values are passed over, since they say nothing of the instrument.
    """
    every = [profile for header in headers for profile in _profiles(header)]
    profiles = [profile for profile in every if top_of(profile) > SMALL] or every
    noise, negatives = median(map(noise_of, profiles)), median(-profile.p02 for profile in profiles)
    if 0 < noise < NARROW_NOISE:
        return _rounded(median(map(noise_of, every)) or noise)
    if negatives > SPECTRAL_COFACTOR:
        return _rounded(negatives)
    is_wide = cohort_top(headers, with_scatter=True) > WIDE
    if negatives > (300 if is_wide else 1000) or has_spectral:
        return SPECTRAL_COFACTOR
    # Without negatives, the dim events may be bright ones, so the range caps them.
    spread = min(noise, cohort_top(headers) / 1000) if negatives <= 0 and cohort_top(headers) > WIDE else 0
    return _rounded(spread) if spread > 2 * FLOW_COFACTOR else FLOW_COFACTOR


def transformed_among_linear(header: Header, family: Family) -> set[int]:
    """Return the columns of a linear sample that are too small to come from its instrument, and so are transformed."""
    if header.events < FEW_EVENTS or sample_top(header) <= DIM or family in ("mass", "log-amplified"):
        return set()
    small = {
        column
        for column, channel in enumerate(header.channels)
        if top_of(channel.profile) <= SMALL and channel.profile.low < channel.profile.high and not channel.profile.whole
    }
    return small if small and flow_cofactor([header], family == "spectral") > 2 * NARROW_NOISE else set()


def largest_possible(header: Header, used: Sequence[Profile], is_transformed: bool) -> float:
    """Return the size past which a value of this sample is corrupt, or was extrapolated by a program."""
    extent = max(1.0, *(max(profile.high, -profile.low) for profile in (*used, *_profiles(header, not is_transformed))))
    return 8 * max(extent, SMALL) if is_transformed else 1e5 * extent
