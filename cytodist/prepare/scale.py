"""Tell from the values whether a sample holds linear intensities, and of what kind of instrument.

Keywords survive processing, so they only settle what the values leave open.
"""

import re
from collections.abc import Sequence
from statistics import median
from typing import Literal

from cytodist.readers.kinds import is_mass
from cytodist.sample import Channel, Header, Profile

SMALL = 16
"""No usual transform gives more: arcsinh(2^18 / 5) is 11.6."""
DISPLAY_TOP = 4600
"""Display scales end at 4,096, and overshoot a little."""
DIM_TOP = 200
FEW_EVENTS = 50

Scale = Literal["linear", "small", "display", "open", "doubtful"]
"""`small` and `display` are transformed already. An `open` or `doubtful` sample follows the rest of
its job; alone, an open one is taken as it is and a doubtful one is refused."""
Family = Literal["mass", "spectral", "log-amplified", "digital"]

_MASS_INSTRUMENT = re.compile(r"cytof(?!l)|dvs|helios|fluidigm", re.IGNORECASE)
_AUTOFLUORESCENCE = re.compile(r"AF([-.]\d+)?[-.]A")
_SPECTRAL_INSTRUMENT = re.compile(r"aurora|northern ?lights|\bNL-|id7000|sp6800|sa3800|discover|mosaic", re.IGNORECASE)


def reach(profile: Profile) -> float:
    """Return how far a channel's values go. Display scales keep long negative tails, so those do not count."""
    return profile.highest if profile.highest > -profile.dim else -profile.dim


def signals(header: Header) -> list[Channel]:
    """Return the channels whose values show the scale."""
    for kinds in (("marker", "detector"), ("twin", "scatter", "unlabelled", "dna")):
        if found := [channel for channel in header.channels if channel.kind in kinds]:
            return found
    return header.channels


def _named_mass(header: Header) -> bool:
    return is_mass(tuple((c.name, c.marker) for c in signals(header))) or bool(
        _MASS_INSTRUMENT.search(header.instrument or "")
    )


def _holds_ion_counts(header: Header) -> bool:
    """Zero-inflated, with no negatives but the jitter that the software adds to zeros, and no detector's name."""
    profiles = [signal.profile for signal in signals(header)]
    return (
        not header.instrument
        and all(p.lowest >= -1 and p.highest < 1e5 for p in profiles)
        and median(p.share_not_positive for p in profiles) > 0.05
        and median(p.dim for p in profiles) < 2
        and not any(re.search(r"[-. ][AH]$|^FL\d", signal.name) for signal in signals(header))
    )


def _looks_linear(profile: Profile, known: bool) -> bool:
    """A long bright tail, or a population around zero: a transform would have taken both away."""
    has_tail = profile.highest > 10 * max(profile.bright, -profile.dim, 1)
    around_zero = profile.bottom < -SMALL and profile.share_not_positive > 0.15
    return (known or reach(profile) > DIM_TOP) and (has_tail or around_zero)


def scale_of(header: Header) -> Scale:
    """Judge one sample by its values."""
    channels = signals(header)
    profiles = [channel.profile for channel in channels]
    top, known = max(map(reach, profiles)), bool(header.instrument or header.spillover)
    if any(channel.log_floor for channel in channels):
        return "linear"
    if top <= SMALL:
        return "small" if header.events >= FEW_EVENTS or header.spillover else "open"
    measured = [c.profile for c in header.channels if c.kind in ("marker", "scatter", "detector", "twin")] or profiles
    channel_numbers = all(p.whole and p.lowest >= 0 and p.highest <= 4096 for p in measured)
    if _named_mass(header):
        return "display" if channel_numbers and median(p.dim for p in profiles) > SMALL else "linear"
    if header.events >= DIM_TOP and max(max(p.top, -p.bottom) for p in profiles) <= SMALL and not known:
        return "small" if top <= DIM_TOP else "doubtful"
    if top > DISPLAY_TOP:
        return "linear"
    if header.events < FEW_EVENTS or (known and top <= DIM_TOP):
        return "linear" if header.spillover or (known and header.events >= FEW_EVENTS) else "open"
    votes = sum(_looks_linear(profile, known) for profile in profiles) / len(profiles)
    if channel_numbers and (votes < 0.5 or top in (255, 1023, 4095)):
        return "display" if top > DIM_TOP else "open"
    if votes >= 0.5 or (votes >= 0.2 and known) or (top > DIM_TOP and _holds_ion_counts(header)):
        return "linear"
    if votes >= 0.2:
        return "doubtful"
    return "display" if top > DIM_TOP and median(p.dim for p in profiles) > SMALL else "open"


def transformed_among_linear(header: Header, top: float, family: Family) -> set[int]:
    """Return the fluorescence columns of a linear sample that have been transformed already.

    Next to a `top` intensity in the thousands, detector noise alone passes 16. Ion counts have no such noise.
    """
    if header.events < FEW_EVENTS or top <= 2000 or family == "mass":
        return set()
    return {
        column
        for column, channel in enumerate(header.channels)
        if reach(channel.profile) <= SMALL and channel.profile.lowest < channel.profile.highest
        if not channel.profile.whole and not channel.log_floor
    }


def piled_floor(header: Header) -> float:
    """Return the lowest value of a log amplifier, if a table's events span its four decades. Otherwise 0."""
    profiles = [signal.profile for signal in signals(header)]
    lowest, highest = min(p.lowest for p in profiles), max(p.highest for p in profiles)
    fits = header.events >= FEW_EVENTS and highest <= 1.03e4 * lowest and not all(p.whole for p in profiles)
    return next((floor for floor in (0.1, 1.0) if fits and 0.999 <= lowest / floor <= 1.03), 0.0)


def family_of(header: Header) -> Family:
    """Tell which kind of instrument a sample's linear channels come from."""
    if _named_mass(header) or _holds_ion_counts(header):
        return "mass"
    if not header.instrument and piled_floor(header):
        return "log-amplified"
    unmixed = any(_AUTOFLUORESCENCE.fullmatch(c.name) for c in header.channels if c.kind == "instrument")
    return "spectral" if unmixed or _SPECTRAL_INSTRUMENT.search(header.instrument or "") else "digital"


def digital_cofactor(headers: Sequence[Header]) -> float:
    """150 on the usual 18-bit range. On a much wider or narrower one, the spread of the negative events."""
    profiles = [channel.profile for header in headers for channel in signals(header)]
    spread = median(-p.bottom if p.bottom < 0 else p.dim for p in profiles)
    top = max(map(reach, profiles))
    wide = top > 600_000 and spread > 150
    if wide and median(p.bottom for p in profiles) >= 0:  # Without negatives, the dim events may be bright ones.
        spread = min(spread, top / 1000)
    narrow = top < DISPLAY_TOP and 0 < spread < 3 and median(p.bright for p in profiles) < SMALL
    if not (wide or narrow):
        return 150.0
    steps = [float(f"{digit}e{power}") for power in range(-1, 12) for digit in (1, 2, 5)]
    return min(steps, key=lambda step: max(step / spread, spread / step))
