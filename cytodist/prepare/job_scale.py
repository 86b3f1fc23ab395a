"""The scale of a whole job, and the checks that its samples and channels agree with it."""

from collections.abc import Sequence
from functools import cached_property

from cytodist.errors import PreparationError
from cytodist.prepare.scale import (
    FLOW_COFACTOR,
    IMPOSSIBLE_IF_TRANSFORMED,
    MAX_DISPLAY,
    MAX_TRANSFORMED,
    MarkerSpread,
    Scale,
)
from cytodist.sample import Channel, Header
from cytodist.text.messages import listed, quoted

WAY_OUT = "Set prepare.transform explicitly, or leave the samples that differ out of the job."


def _is_too_wide(sample: MarkerSpread) -> bool:
    """Tell whether a sample's values reach further than transformed ones can."""
    return sample.top > IMPOSSIBLE_IF_TRANSFORMED or sample.lowest < -MAX_TRANSFORMED


class JobScale:
    """Decides whether a job's values are linear or transformed, and checks that its samples agree.

    In the methods that take `columns`, that argument describes one channel: it gives the channel's column in each
    sample, or None where a sample lacks the channel.
    """

    def __init__(self, names: Sequence[str], headers: Sequence[Header]) -> None:
        self._names, self._headers = names, headers
        self.of_samples = [MarkerSpread([header]) for header in headers]
        self.of_job = MarkerSpread(headers) if len(headers) > 1 else self.of_samples[0]

    def _named(self, scale: Scale) -> list[str]:
        return [name for name, own in zip(self._names, self.of_samples, strict=True) if own.scale == scale]

    def is_transformed(self, index: int) -> bool:
        """Tell whether one sample is transformed already. A sample whose own scale is unknown takes the job's scale."""
        own, job = self.of_samples[index], self.of_job
        if job.scale == "linear":
            return own.is_transformed_beside(job.cofactor, job.is_mass)
        return (job.scale if own.scale == "unknown" else own.scale) in ("transformed", "display")

    def _check_samples_agree(self) -> None:
        samples = list(zip(self._names, self.of_samples, strict=True))
        if self.of_job.scale == "linear":
            transformed = [name for index, name in enumerate(self._names) if self.is_transformed(index)]
            rest = [name for index, name in enumerate(self._names) if not self.is_transformed(index)]
            others = self._named("linear") or rest
        else:
            transformed = self._named("transformed")
            others = [name for name, own in samples if own.scale != "transformed" and _is_too_wide(own)]
        if transformed and others:
            raise PreparationError(
                f"The samples are on different scales: {quoted(transformed, 3)} are transformed already, but the "
                f"values of {quoted(others, 3)} are far larger. {WAY_OUT}"
            )
        examples = {own.instrument: name for name, own in samples}
        if len(kinds := [f"{kind} ('{name}')" for kind, name in examples.items() if kind]) > 1:
            raise PreparationError(f"The samples come from different kinds of instrument: {listed(kinds)}. {WAY_OUT}")

    @cached_property
    def is_linear(self) -> bool:
        """Whether the job holds linear intensities. Raises PreparationError if the scales differ or are unclear."""
        self._check_samples_agree()
        job = self.of_job
        if job.scale == "doubtful" or (job.scale != "linear" and self._named("linear")):
            rare = f" Nearly all are below {MAX_TRANSFORMED}, but some reach {job.brightest:g}."
            raise PreparationError(
                f"The values of {quoted(self._named('doubtful') or self._names, 3)} could be linear intensities or "
                f"transformed already.{rare if job.top <= MAX_TRANSFORMED else ''} "
                'Set prepare.transform to "none" or to a transform such as {"type": "arcsinh", "cofactor": 150}.'
            )
        return job.scale == "linear"

    def transformed_columns(self, index: int) -> set[int]:
        """Return the columns that look transformed in a sample that is otherwise linear."""
        own, channels = self.of_samples[index], self._headers[index].channels
        return {column for column, channel in enumerate(channels) if own.looks_transformed(channel.profile)}

    def channels_at(self, columns: Sequence[int | None]) -> list[tuple[int, Channel]]:
        """Return a pair of the sample's index and its `Channel`, for each sample that has the channel."""
        return [(k, self._headers[k].channels[column]) for k, column in enumerate(columns) if column is not None]

    def is_channel_linear(self, label: str, columns: Sequence[int | None]) -> bool:
        """Tell whether one channel holds linear values. Refuse it if it is transformed in only some linear samples."""
        present = self.channels_at(columns)
        if not self.is_linear:  # Scatter often stays linear in a file whose markers were transformed.
            return all(channel.kind != "marker" and channel.profile.high > MAX_DISPLAY for _, channel in present)
        done = [self._names[k] for k, channel in present if self.of_samples[k].looks_transformed(channel.profile)]
        if done and len(done) < len(present):
            raise PreparationError(f"'{label}' is transformed already in {quoted(done, 3)} but not in all. {WAY_OUT}")
        return not done

    def cofactor_of(self, columns: Sequence[int | None]) -> float:
        """Return a channel's arcsinh cofactor.

        This is the job's cofactor, except that a linear channel on an instrument with log amplifiers gets 150.
        """

        def lacks_amplifier(index: int, channel: Channel) -> bool:
            is_declared = any(other.log_floor for other in self._headers[index].channels)
            return not channel.log_floor if is_declared else channel.profile.whole

        if self.of_job.log_floor and all(lacks_amplifier(*found) for found in self.channels_at(columns)):
            return FLOW_COFACTOR
        return self.of_job.cofactor
