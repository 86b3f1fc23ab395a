"""Tell whether samples hold linear intensities, and which arcsinh cofactor suits them.

The decision uses the columns' names and each marker's quantiles in each sample, so neither a few outliers nor the order
of the rows can change it. The only FCS keyword that it uses is $PnE, which declares a log amplifier. The FCS reader has
already used that keyword to make the values linear.
"""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from statistics import median
from typing import Literal

from cytodist.io.kinds import AUTOFLUORESCENCE, is_mass
from cytodist.sample import Channel, Header, Kind, Profile
from cytodist.text.names import name_key, split_pulse

MAX_TRANSFORMED = 16
"""No usual transform gives a value above this. For example, arcsinh(2^18 / 5) is 11.6."""
IMPOSSIBLE_IF_TRANSFORMED = 8 * MAX_TRANSFORMED
MIN_STAINED = 3
"""After any usual arcsinh, a stained marker reaches past this."""
MAX_DIM = 200
"""If the top is no higher than this, the values need a bright tail to count as linear intensities."""
MAX_DISPLAY = 4096
"""The highest channel number of the display scales that analysis programs export."""
MAX_FOUR_DECADES = 10_300
MAX_CONVENTIONAL = 300_000
"""A little past the 18 bits of a conventional cytometer."""
MIN_EVENTS = 50
"""With fewer events than this, the shape of a distribution cannot be judged."""
DECADES = 50
"""Values are said to span decades if the highest are more than this many times the lowest."""
MASS_COFACTOR, FLOW_COFACTOR, SPECTRAL_COFACTOR = 5.0, 150.0, 6000.0
NARROW_NOISE = 8
"""An instrument whose noise is below this has a narrow range, as a MACSQuant or a Guava does."""

Scale = Literal["linear", "transformed", "display", "unknown", "doubtful"]
"""`unknown` means that the events show no sign of either scale, and `doubtful` that they show signs of both."""
Instrument = Literal["mass", "log-amplified", "narrow-range", "digital"]


def signals(header: Header) -> list[Channel]:
    """Return the channels whose values show the scale: the markers or, without any, the next best kind."""
    for kinds in (("marker",), ("detector",), ("twin", "scatter", "unlabelled", "dna")):
        if found := [channel for channel in header.channels if channel.kind in kinds]:
            return found
    return header.channels


def _top(profile: Profile) -> float:
    """Return how far a channel reaches: its 99th percentile, or the size of a negative 25th percentile if larger.

    Display scales keep long negative tails, so the negative side counts only if a quarter of the events are there.
    """
    return max(profile.p99, -profile.p25)


def _noise(profile: Profile) -> float:
    """Return how far from zero a channel's dim events lie."""
    return max(-profile.p02, profile.p25)


def _rounded(value: float) -> float:
    """Return the nearest of 1, 2 and 5 times a power of ten."""
    power = math.floor(math.log10(value))
    steps = (float(f"{digit}e{power}") for digit in (1, 2, 5, 10))
    return min(steps, key=lambda step: max(step / value, value / step))


def _top_of_kind(headers: Sequence[Header], kind: Kind) -> float:
    return max((_top(c.profile) for header in headers for c in header.channels if c.kind == kind), default=0)


class MarkerSpread:
    """The spread of the marker values in one sample or a whole job, and the scale and cofactor that it implies."""

    def __init__(self, headers: Sequence[Header]) -> None:
        self._headers = headers
        self._channels = [channel for header in headers for channel in signals(header)]
        self._profiles = [channel.profile for channel in self._channels]
        self.events = sum(header.events for header in headers)
        self.top = max(map(_top, self._profiles))
        """The highest 99th percentile of any marker in any sample."""
        self.brightest = max(profile.high for profile in self._profiles)
        self.lowest = min(profile.low for profile in self._profiles)
        """`brightest` and `lowest` are the highest and lowest values of any marker, ignoring a few outliers."""
        self.scatter_top = _top_of_kind(headers, "scatter")
        self.is_whole = all(profile.whole for profile in self._profiles)

    @cached_property
    def _bright_profiles(self) -> list[Profile]:
        """The profiles of the channels that are too bright to be transformed, or all profiles if there are none.

        A channel that may be transformed says nothing about the instrument's noise.
        """
        return [profile for profile in self._profiles if profile.high > MAX_TRANSFORMED] or self._profiles

    @cached_property
    def noise(self) -> float:
        """How far from zero the dimmest events of the median marker lie."""
        return median(map(_noise, self._bright_profiles))

    @cached_property
    def _negatives(self) -> float:
        """How far below zero the median marker reaches."""
        return median(-profile.p02 for profile in self._bright_profiles)

    @cached_property
    def is_mass(self) -> bool:
        """Whether the values come from a mass cytometer.

        Mass data has metal names, or else many zeros and no optical channel. Its randomised counts can be as low as -1.
        """
        names = {(channel.name, channel.marker or "") for channel in self._channels}
        if is_mass(tuple(sorted(names))):
            return True
        if self.scatter_top or any(split_pulse(name)[1] or re.match(r"FL\d", name) for name, _ in names):
            return False
        is_bright = (MAX_DIM if self.is_whole else MAX_TRANSFORMED) < self.brightest < 1e5
        has_many_zeros = median(profile.share_not_positive for profile in self._profiles) > 0.05
        return is_bright and has_many_zeros and self.lowest >= -1 and self.noise < NARROW_NOISE

    @cached_property
    def log_floor(self) -> float | None:
        """The lowest value that the log amplifiers can give, or None if the markers are not log-amplified.

        An exported table has no $PnE, so log amplifiers are then recognised from the values. The markers are fractional
        numbers from 0.1 or 1 upwards that span decades, and they either start near that floor or end within four
        decades.
        """
        if declared := [channel.log_floor for channel in self._channels if channel.log_floor]:
            return float(f"{max(declared):.1g}")
        fractional = [profile for profile in self._profiles if not profile.whole]
        lowest = min((profile.low for profile in fractional), default=0)
        if lowest < 0.09 or self.events < MIN_EVENTS:
            return None
        floor = 1.0 if lowest > 0.9 else 0.1
        piles_up_at_floor = any(profile.p25 < 1.3 * floor for profile in fractional)
        spans_decades = self.top > DECADES * lowest and (self.top > MAX_TRANSFORMED or piles_up_at_floor)
        starts_near_floor = lowest <= 2 and median(profile.p02 for profile in fractional) <= 10
        ends_in_four_decades = max(self.brightest, self.scatter_top) <= MAX_FOUR_DECADES
        return floor if spans_decades and (starts_near_floor or ends_in_four_decades) else None

    def _has_bright_tail(self) -> bool:
        return self.brightest > 20 * self.noise

    def _scale_of_small_values(self) -> Scale:
        """Judge values whose top is at most `MAX_TRANSFORMED`.

        Such values are transformed, unless the instrument's range is narrow or the tube is unstained.
        """
        has_narrow_scatter = MAX_TRANSFORMED < self.scatter_top <= MAX_FOUR_DECADES
        if has_narrow_scatter and self.lowest < 0 and (self.top < MIN_STAINED or self._has_bright_tail()):
            return "linear"
        if self.brightest > IMPOSSIBLE_IF_TRANSFORMED:
            return "doubtful"
        is_wide_noise = self.top > MIN_STAINED and self._negatives > self.top / 2
        has_linear_dna = _top_of_kind(self._headers, "dna") > MAX_TRANSFORMED
        return "unknown" if self.is_whole or is_wide_noise or has_linear_dna else "transformed"

    def _scale_of_middling_values(self) -> Scale:
        """Judge values whose top is between `MAX_TRANSFORMED` and `MAX_DISPLAY`.

        Linear markers start near zero. A display scale lifts the dim events away from zero, or holds whole channel
        numbers.
        """
        starts_near_zero = [p for p in self._profiles if p.p02 < self.top / DECADES and p.p25 < self.top / 6]
        share_near_zero = len(starts_near_zero) / len(self._profiles)
        if self.scatter_top > MAX_DISPLAY:  # The scatter is linear, but a program may transform the markers alone.
            return "linear" if self.is_whole or share_near_zero >= 0.5 else "doubtful"
        is_dim_and_flat = self.top <= MAX_DIM and not self._has_bright_tail()
        if is_dim_and_flat or (self.events < MIN_EVENTS and not self.is_mass):
            return "unknown"
        if share_near_zero < 0.2 or (self.is_whole and self.lowest >= 0 and not self.is_mass):
            return "display"
        return "linear" if share_near_zero >= 0.5 else "doubtful"

    @cached_property
    def scale(self) -> Scale:
        if self.top > MAX_DISPLAY or self.log_floor:
            return "linear"
        if self.top > MAX_TRANSFORMED:
            return self._scale_of_middling_values()
        return self._scale_of_small_values() if self.events >= MIN_EVENTS else "unknown"

    @property
    def instrument(self) -> Instrument | None:
        """The kind of instrument, if the values are linear and show it."""
        if self.scale != "linear":
            return None
        if self.is_mass or self.log_floor:
            return "mass" if self.is_mass else "log-amplified"
        if self.lowest < 0 and self.noise < 1:
            return "narrow-range"
        return "digital" if self.lowest < -1 and self.noise >= NARROW_NOISE else None

    def _is_unmixed_spectral(self) -> bool:
        """Tell whether the values are unmixed spectral data.

        The signs are an autofluorescence channel, or negative events that spread far wider than compensation leaves
        them.
        """
        is_wide = max(self.brightest, self.scatter_top) > MAX_CONVENTIONAL
        others = (c.name for header in self._headers for c in header.channels if c.kind == "instrument")
        return self._negatives > (300 if is_wide else 1000) or any(
            AUTOFLUORESCENCE.fullmatch(name_key(n)) for n in others
        )

    @cached_property
    def cofactor(self) -> float:
        """The arcsinh cofactor: the usual one for the kind of instrument, or the noise if that is far from usual."""
        if self.is_mass:
            return MASS_COFACTOR
        if self.log_floor:
            return self.log_floor
        if 0 < self.noise < NARROW_NOISE:
            return _rounded(median(map(_noise, self._profiles)) or self.noise)
        if self._is_unmixed_spectral():
            return _rounded(self._negatives) if self._negatives > SPECTRAL_COFACTOR else SPECTRAL_COFACTOR
        noise = min(self.noise, self.top / 1000)  # Without negatives, even the dimmest events may be bright ones.
        return _rounded(noise) if self._negatives <= 0 and noise > 2 * FLOW_COFACTOR else FLOW_COFACTOR

    def is_transformed_beside(self, cofactor: float, is_mass: bool) -> bool:
        """Tell whether this sample, in a job of linear samples, is transformed and not just an unstained control.

        `cofactor` and `is_mass` describe the whole job.
        """
        if self.scale == "display":  # Autofluorescence lifts a control's events off zero too, but not far.
            return self.is_whole or self.noise > 2 * cofactor
        return self.scale == "transformed" and (is_mass or cofactor > NARROW_NOISE)

    def looks_transformed(self, profile: Profile) -> bool:
        """Tell whether a channel of a linear sample has values so small that it must have been transformed."""
        is_small = max(profile.high, -profile.p25) <= MAX_TRANSFORMED and profile.low < profile.high
        if not is_small or profile.whole or self.events < MIN_EVENTS or self.top <= MAX_DIM:
            return False
        return self.cofactor >= FLOW_COFACTOR
