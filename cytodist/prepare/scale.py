"""Tell whether samples hold linear intensities, and which arcsinh cofactor suits them.

The rule reads only the columns' names and quantiles of the markers, pooled over the job. It reads no keyword, so a
file and its CSV export agree, and neither a few wild events nor the order of the rows can change its answer.
"""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean, median
from typing import Literal

from cytodist.io.kinds import AUTOFLUORESCENCE, is_mass
from cytodist.sample import Channel, Header, Profile
from cytodist.text.names import name_key, split_pulse

MAX_TRANSFORMED = 16
"""No usual transform gives more: arcsinh(2^18 / 5) is 11.6."""
IMPOSSIBLE_IF_TRANSFORMED = 8 * MAX_TRANSFORMED
MAX_NOISE = 3
"""After any usual arcsinh, a stained marker reaches past this."""
MAX_DIM = 200
MAX_DISPLAY = 4096
"""The highest channel number of the display scales that analysis programs export."""
MAX_CONVENTIONAL = 300_000
"""A little past the 18 bits of a conventional cytometer."""
MIN_EVENTS = 50
MASS_COFACTOR, FLOW_COFACTOR, SPECTRAL_COFACTOR = 5.0, 150.0, 6000.0
NARROW_NOISE = 8
"""An instrument whose noise is below this has a narrow range, on which an unstained tube looks transformed."""

Scale = Literal["linear", "transformed", "display", "unknown", "doubtful"]
"""`unknown` means that the events show no sign of either scale, and `doubtful` that they show signs of both."""
Instrument = Literal["mass", "log-amplified", "digital"]


def signals(header: Header) -> list[Channel]:
    """Return the channels whose values show the scale: the markers or, without any, the next best kind."""
    for kinds in (("marker",), ("detector",), ("twin", "scatter", "unlabelled", "dna")):
        if found := [channel for channel in header.channels if channel.kind in kinds]:
            return found
    return header.channels


def _top(profile: Profile) -> float:
    """Display scales keep long negative tails, so the negative side counts only if a quarter of the events is there."""
    return max(profile.p99, -profile.p25)


def _noise(profile: Profile) -> float:
    return max(-profile.p02, profile.p25)


def _rounded(value: float) -> float:
    """Return the nearest of 1, 2 and 5 times a power of ten."""
    power = math.floor(math.log10(value))
    steps = (float(f"{digit}e{power}") for digit in (1, 2, 5, 10))
    return min(steps, key=lambda step: max(step / value, value / step))


def could_be_log_amplified(profile: Profile) -> bool:
    """A log amplifier gives fractions, and none below a tenth."""
    return profile.low >= 0.09 and not profile.whole


class PooledMarkers:
    """The quantiles of all the markers of some samples, and what follows from them."""

    def __init__(self, headers: Sequence[Header]) -> None:
        self._headers = headers
        self._profiles = [channel.profile for header in headers for channel in signals(header)]
        scatter = (c.profile for header in headers for c in header.channels if c.kind == "scatter")
        self.events = sum(header.events for header in headers)
        self.top = max(map(_top, self._profiles))
        """The highest 99th percentile of any marker."""
        self.brightest = max(profile.high for profile in self._profiles)
        """The highest value of any marker, apart from a few events."""
        self.scatter_top = max(map(_top, scatter), default=0)
        self.lowest = min(profile.low for profile in self._profiles)
        self.is_whole = all(profile.whole for profile in self._profiles)

    @cached_property
    def _bright_profiles(self) -> list[Profile]:
        """A channel that may be transformed says nothing about the instrument's noise."""
        return [profile for profile in self._profiles if profile.high > MAX_TRANSFORMED] or self._profiles

    @cached_property
    def noise(self) -> float:
        """How far from zero the dimmest events of the typical marker lie."""
        return median(map(_noise, self._bright_profiles))

    @cached_property
    def is_mass(self) -> bool:
        """Ion counts are told by their metals, or by many zeros and no optical channel. Jitter can reach -1."""
        channels = [channel for header in self._headers[:1] for channel in signals(header)]
        if is_mass(tuple((channel.name, channel.marker) for channel in channels)):
            return True
        has_optics = self.scatter_top or any(split_pulse(c.name)[1] or re.match(r"FL\d", c.name) for c in channels)
        are_counts = self.lowest >= -1 and MAX_DIM < self.brightest < 1e5 and self.noise < NARROW_NOISE
        return not has_optics and are_counts and median(p.share_not_positive for p in self._profiles) > 0.05

    @cached_property
    def log_floor(self) -> float | None:
        """The lowest value of the log amplifiers, 0.1 or 1, if most markers start there."""
        amplified = list(filter(could_be_log_amplified, self._profiles))
        if 2 * len(amplified) < len(self._profiles) or self.events < MIN_EVENTS:
            return None
        lowest = min(profile.low for profile in amplified)
        floor = 1.0 if lowest > 0.9 else 0.1
        starts_at_floor = lowest <= 2 and median(profile.p02 for profile in amplified) <= 10
        piles_up = any(profile.p25 < 1.3 * floor for profile in amplified)
        spans_decades = self.top > 50 * floor and (self.top > MAX_TRANSFORMED or piles_up)
        return floor if starts_at_floor and spans_decades else None

    @cached_property
    def scale(self) -> Scale:
        """A transform brings the top down to 16. A display scale brings it to 4,096, and lifts the dim events."""
        is_noise_with_rare_positives = self.lowest < 0 and self.top < MAX_NOISE and self.brightest > MAX_TRANSFORMED
        if self.top > MAX_DISPLAY or self.log_floor or is_noise_with_rare_positives:
            return "linear"
        if self.top <= MAX_TRANSFORMED and self.events >= MIN_EVENTS:
            return "doubtful" if self.brightest > IMPOSSIBLE_IF_TRANSFORMED else "transformed"
        near_zero = fmean(p.p02 < self.top / 50 and p.p25 < self.top / 6 for p in self._profiles)
        if self.scatter_top > MAX_DISPLAY and self.top > MAX_TRANSFORMED:  # A program may transform the markers alone.
            return "linear" if self.is_whole or near_zero >= 0.5 else "doubtful"
        is_too_few = self.events < MIN_EVENTS and not self.is_mass
        if is_too_few or self.top <= MAX_TRANSFORMED or (self.top <= MAX_DIM and self.brightest <= 20 * self.noise):
            return "unknown"
        if near_zero < 0.2 or (self.is_whole and self.lowest >= 0 and not self.is_mass):
            return "display"
        return "linear" if near_zero >= 0.5 else "doubtful"

    @property
    def instrument(self) -> Instrument | None:
        """The kind of instrument, if the values are linear and show it."""
        if self.scale != "linear":
            return None
        if self.is_mass or self.log_floor:
            return "mass" if self.is_mass else "log-amplified"
        return "digital" if self.lowest < -1 and self.noise >= NARROW_NOISE else None

    @cached_property
    def cofactor(self) -> float:
        """The usual cofactor of the kind of instrument, or its noise where that is far from the usual."""
        if self.is_mass or self.log_floor:
            return MASS_COFACTOR if self.is_mass else self.log_floor or 1.0
        if 0 < self.noise < NARROW_NOISE:
            return _rounded(median(map(_noise, self._profiles)) or self.noise)
        negatives = median(-profile.p02 for profile in self._bright_profiles)
        is_wide = max(self.brightest, self.scatter_top) > MAX_CONVENTIONAL
        others = (channel for header in self._headers for channel in header.channels if channel.kind == "instrument")
        if negatives > (300 if is_wide else 1000) or any(AUTOFLUORESCENCE.fullmatch(name_key(c.name)) for c in others):
            return _rounded(negatives) if negatives > SPECTRAL_COFACTOR else SPECTRAL_COFACTOR
        noise = min(self.noise, self.top / 1000)  # Without negatives, even the dimmest events may be bright ones.
        return _rounded(noise) if negatives <= 0 and noise > 2 * FLOW_COFACTOR else FLOW_COFACTOR

    def looks_transformed(self, profile: Profile) -> bool:
        """Tell whether one channel among these linear ones is too small to have come from their instrument."""
        is_small = max(profile.high, -profile.p25) <= MAX_TRANSFORMED and profile.low < profile.high
        if not is_small or profile.whole or self.events < MIN_EVENTS or self.top <= MAX_DIM:
            return False
        return self.cofactor >= FLOW_COFACTOR
