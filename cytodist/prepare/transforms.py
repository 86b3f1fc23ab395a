"""Choose one transform for each channel of a job, and apply it."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from flowutils.transforms import logicle

from cytodist.errors import PreparationError
from cytodist.numeric.arrays import Floats
from cytodist.prepare import scale
from cytodist.prepare.arcsinh import arcsinh
from cytodist.prepare.scale import PooledMarkers
from cytodist.sample import Channel, Header
from cytodist.specs.prepare import Arcsinh, Auto, Log, Logicle, Transform
from cytodist.text.messages import listed, quoted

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


class Scales:
    """The scale of a job, and a check that each of its samples agrees with it."""

    def __init__(self, names: Sequence[str], headers: Sequence[Header]) -> None:
        self.names, self.headers = names, headers
        self.samples = [PooledMarkers([header]) for header in headers]
        self.job = PooledMarkers(headers) if len(headers) > 1 else self.samples[0]

    def _named(self, *scales: scale.Scale) -> list[str]:
        return [name for name, own in zip(self.names, self.samples, strict=True) if own.scale in scales]

    def _check_agreement(self) -> None:
        linear, small, display = self._named("linear"), self._named("transformed"), self._named("display")
        if linear and not self.job.is_mass and self.job.cofactor <= scale.NARROW_NOISE:
            small = []  # On a narrow range these are the unstained tubes.
        if linear and (small or display):
            raise PreparationError(
                f"The samples are on different scales: {quoted(linear, 3)} hold linear intensities, but "
                f"{quoted(small + display, 3)} are transformed already. {SETTLE}"
            )
        if small and display:
            raise PreparationError(
                f"The samples are on different scales: {quoted(display, 3)} run into the hundreds, but "
                f"{quoted(small, 3)} stay below {scale.MAX_TRANSFORMED}. {SETTLE}"
            )
        instruments = {own.instrument: name for name, own in zip(self.names, self.samples, strict=True)}
        if len(kinds := [f"{kind} ('{name}')" for kind, name in instruments.items() if kind]) > 1:
            raise PreparationError(f"The samples come from different kinds of instrument: {listed(kinds)}. {SETTLE}")

    @cached_property
    def is_linear(self) -> bool:
        """Whether the job holds linear intensities. Refuses a job that is mixed or in doubt."""
        self._check_agreement()
        if self.job.scale == "doubtful" or (self.job.scale != "linear" and self._named("linear")):
            rare = f" Nearly all are below {scale.MAX_TRANSFORMED}, but some reach {self.job.brightest:g}."
            raise PreparationError(
                f"The values of {quoted(self._named('doubtful') or self.names, 3)} could be linear intensities or "
                f"transformed already.{rare if self.job.top <= scale.MAX_TRANSFORMED else ''} "
                'Set prepare.transform to "none" or to a transform such as {"type": "arcsinh", "cofactor": 150}.'
            )
        return self.job.scale == "linear"

    def is_transformed(self, k: int) -> bool:
        """Tell whether a sample is transformed already, and is not just an unstained tube of a narrow range."""
        is_narrow = self.job.scale == "linear" and self.job.cofactor <= scale.NARROW_NOISE
        return self.samples[k].scale == "display" or (self.samples[k].scale == "transformed" and not is_narrow)

    def transformed_columns(self, k: int) -> set[int]:
        """Return the columns of a linear sample that were transformed while its others were not."""
        channels = enumerate(self.headers[k].channels)
        return {column for column, channel in channels if self.samples[k].looks_transformed(channel.profile)}

    def _channels(self, columns: Sequence[int | None]) -> list[tuple[int, Channel]]:
        return [(k, self.headers[k].channels[column]) for k, column in enumerate(columns) if column is not None]

    def _channel_is_linear(self, label: str, columns: Sequence[int | None]) -> bool:
        present = self._channels(columns)
        if not self.is_linear:  # Scatter often stays linear in a file whose markers were transformed.
            return all(c.kind != "marker" and c.profile.high > scale.MAX_DISPLAY for _, c in present)
        done = [self.names[k] for k, channel in present if self.samples[k].looks_transformed(channel.profile)]
        if done and len(done) < len(present):
            raise PreparationError(f"'{label}' is transformed already in {quoted(done, 3)} but not in all. {SETTLE}")
        return not done

    def _cofactor(self, columns: Sequence[int | None]) -> float:
        """Beside log amplifiers, a channel without one is on the range of a conventional cytometer."""
        if self.job.log_floor and not any(scale.could_be_log_amplified(c.profile) for _, c in self._channels(columns)):
            return scale.FLOW_COFACTOR
        return self.job.cofactor

    def limit(self, k: int, used: set[int], chosen: Sequence[Transform]) -> float | None:
        """Return the size past which a sample's values are impossible, or None if it has no such value."""
        own, profiles = self.samples[k], [self.headers[k].channels[column].profile for column in used]
        extent = max(1.0, own.brightest, -own.lowest, *(max(profile.high, -profile.low) for profile in profiles))
        if own.scale == "transformed" and all(transform == "none" for transform in chosen):
            largest = max(8 * extent, scale.IMPOSSIBLE_IF_TRANSFORMED)
        else:
            largest = 1e5 * max(extent, own.scatter_top)
        return largest if any(max(profile.highest, -profile.lowest) > largest for profile in profiles) else None

    def _logicle(self, asked: Logicle, columns: Sequence[int | None]) -> Logicle:
        """Put the top of the scale above the job's values, and fit the linear part to its negatives."""
        brightest = np.quantile([own.brightest for own in self.samples], 0.9, method="higher")
        bits = math.ceil(math.log2(min(max(brightest, 2**18), 1e14)))
        top = 2.0**bits if asked.t == "auto" else asked.t
        negative = -min(channel.profile.p02 for _, channel in self._channels(columns))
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
