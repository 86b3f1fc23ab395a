"""Choose one transform for each channel of a job, and apply it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flowutils.transforms import logicle

from cytodist.arrays import Floats
from cytodist.errors import PreparationError
from cytodist.notices import quoted
from cytodist.prepare import scale
from cytodist.prepare.arcsinh import arcsinh
from cytodist.sample import Channel, Header
from cytodist.specs.prepare import Arcsinh, Auto, Log, Logicle, Transform

SETTLE = "Say what to do with prepare.transform, or leave them out."


def apply(transform: Transform, values: Floats, out: Floats | None = None) -> Floats:
    """Transform finite values, into `out` if it is given. That must be another C-ordered array."""
    out = np.empty(values.shape) if out is None else out
    if isinstance(transform, Arcsinh):
        arcsinh(values.ravel(), float(transform.cofactor), out.ravel())
    elif isinstance(transform, Log):
        np.log10(np.maximum(values, transform.floor, out=out), out=out)
    elif isinstance(transform, Logicle) and values.size:
        out.ravel()[:] = logicle(
            values.reshape(-1, 1), [0], t=transform.t, m=transform.m, w=transform.w, a=transform.a
        )[:, 0]
    else:
        out[:] = values
    return out


@dataclass
class Scales:
    """The scales of a job's samples, judged together."""

    names: Sequence[str]
    headers: Sequence[Header]

    @cached_property
    def each(self) -> list[scale.Scale]:
        return list(map(scale.scale_of, self.headers, self.families))

    @cached_property
    def transformed_columns(self) -> list[set[int]]:
        return list(map(scale.transformed_among_linear, self.headers, self.families))

    @cached_property
    def families(self) -> list[scale.Family]:
        return [scale.family_of(header) for header in self.headers]

    def named(self, *scales: scale.Scale) -> list[str]:
        return [name for name, found in zip(self.names, self.each, strict=True) if found in scales]

    @cached_property
    def is_linear(self) -> bool:
        """Whether the job holds linear intensities. Refuses a job that is mixed or in doubt."""
        linear, small, display = self.named("linear"), self.named("small"), self.named("display")
        if linear and small and "mass" not in self.families and self._usual_cofactor < scale.NARROW_NOISE:
            small = []  # Dim tubes of a narrow-range instrument.
        if linear and (small or display):
            raise PreparationError(
                f"The samples are on different scales: {quoted(linear, 3)} hold linear intensities, but "
                f"{quoted(small + display, 3)} are transformed already. {SETTLE}"
            )
        if small and display:
            raise PreparationError(
                f"The samples are on different scales: {quoted(display, 3)} run into the hundreds, but "
                f"{quoted(small, 3)} stay below {scale.SMALL}. {SETTLE}"
            )
        if not linear and (doubtful := self.named("doubtful")):
            raise PreparationError(
                f"The values of {quoted(doubtful, 3)} could be linear intensities or transformed already. "
                'Set prepare.transform to "none" or to a transform such as {"type": "arcsinh", "cofactor": 150}.'
            )
        return bool(linear)

    def _channels(self, columns: Sequence[int | None]) -> list[tuple[int, int, Channel]]:
        return [(k, c, self.headers[k].channels[c]) for k, c in enumerate(columns) if c is not None]

    def _channel_is_linear(self, label: str, columns: Sequence[int | None]) -> bool:
        present = self._channels(columns)
        if not self.is_linear:  # Scatter often stays linear in a file whose markers were transformed.
            return all(c.kind != "marker" and c.profile.high > scale.DISPLAY_TOP for _, _, c in present)
        done = [self.names[k] for k, column, _ in present if column in self.transformed_columns[k]]
        if done and len(done) < len(present):
            raise PreparationError(f"'{label}' is transformed already in {quoted(done, 3)} but not in all. {SETTLE}")
        return not done

    @cached_property
    def _usual_cofactor(self) -> float:
        """The cofactor of the job's linear samples. Those with no sign of their instrument follow the others."""
        judged = [k for k, found in enumerate(self.each) if found == "linear"] or range(len(self.headers))
        families = {self.families[k]: k for k in judged}
        floors = [floor for k in judged if (floor := scale.amplifier_floor(self.headers[k]))]
        rest = [self.headers[k] for k in judged if self.families[k] in ("digital", "spectral")]
        flow = scale.flow_cofactor(rest, "spectral" in families) if rest else None
        clashes = "mass" in families or (floors and flow and flow > scale.NARROW_NOISE and scale.has_negatives(rest))
        if len(families) > 1 and clashes:
            kinds = " and ".join(f"{family} ('{self.names[k]}')" for family, k in families.items())
            raise PreparationError(f"The samples come from different kinds of instrument: {kinds}. {SETTLE}")
        if "mass" in families:
            return scale.MASS_COFACTOR
        return max(floors) if floors and (not flow or not scale.has_negatives(rest)) else flow or scale.FLOW_COFACTOR

    def _cofactor(self, columns: Sequence[int | None]) -> float:
        """In a file that declares its log amplifiers, the channels without one are linear on another range."""
        present, usual = self._channels(columns), self._usual_cofactor
        if floors := [channel.log_floor for _, _, channel in present if channel.log_floor]:
            return float(f"{max(floors):.1g}")
        is_beside_log = all(any(other.log_floor for other in self.headers[k].channels) for k, _, _ in present)
        return scale.FLOW_COFACTOR if is_beside_log else usual

    def limit(self, k: int, used: set[int], chosen: Sequence[Transform]) -> float | None:
        """Return the size past which a sample's values are impossible, or None if it has no such value."""
        header, stays = self.headers[k], all(transform == "none" for transform in chosen)
        profiles = [header.channels[column].profile for column in used]
        largest = scale.largest_possible(header, profiles, is_transformed=stays and self.each[k] == "small")
        return largest if any(max(profile.highest, -profile.lowest) > largest for profile in profiles) else None

    def _logicle(self, asked: Logicle, columns: Sequence[int | None]) -> Logicle:
        """Put the top of the scale above the job's values, and fit the linear part to its negatives."""
        bits = math.ceil(math.log2(min(max(scale.cohort_top(self.headers), 2**18), 1e14)))
        top = 2.0**bits if asked.t == "auto" else asked.t
        negative = -min(channel.profile.p02 for _, _, channel in self._channels(columns))
        width = (asked.m - math.log10(top / negative)) / 2 if negative > 0 else 0.0
        width = min(round(max(width, 0.0), 2), (asked.m - asked.a) / 2) if asked.w == "auto" else asked.w
        return asked.model_copy(update={"t": top, "w": width})

    def settle(self, label: str, columns: Sequence[int | None], asked: Transform | Auto) -> Transform:
        """Resolve each `auto` in the transform of one channel, whose column in each sample is given."""
        if asked == "auto":
            asked = Arcsinh() if self._channel_is_linear(label, columns) else "none"
        if isinstance(asked, Arcsinh) and asked.cofactor == "auto":
            return Arcsinh(cofactor=self._cofactor(columns))
        return self._logicle(asked, columns) if isinstance(asked, Logicle) else asked


def choose(
    scales: Scales, labels: Sequence[str], columns: Sequence[Sequence[int | None]], asked: Sequence[Transform | Auto]
) -> list[Transform]:
    """Return each channel's transform. Linear and transformed channels do not mix unless asked to."""
    chosen = [scales.settle(*channel) for channel in zip(labels, columns, asked, strict=True)]
    chosen = [chosen[chosen.index(transform)] for transform in chosen]  # Equal ones become one, which compares faster.
    done = [label for label, old, new in zip(labels, asked, chosen, strict=True) if old == "auto" and new == "none"]
    linear = [label for label, old in zip(labels, asked, strict=True) if old == "auto" and label not in done]
    if done and linear:
        raise PreparationError(
            f"{quoted(done, 30)} are transformed already, but {quoted(linear, 30)} are linear. Choose one kind with "
            "prepare.channels, or give prepare.transform for each channel of one kind."
        )
    return chosen
