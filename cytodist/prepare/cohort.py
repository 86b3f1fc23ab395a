"""The cohort: what the steps of preparation know about a job's samples while they are being fitted.

The steps see the samples' headers, but not their events.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from cytodist.errors import PreparationError
from cytodist.prepare.cleaning.dyes import mark_dyes
from cytodist.prepare.job_scale import JobScale
from cytodist.prepare.labelling import with_panel
from cytodist.prepare.matching import SampleChannels, select
from cytodist.prepare.spillover import ColumnSpillover
from cytodist.sample import DescribedSample, Kind
from cytodist.specs.prepare import Prepare

T = TypeVar("T")


class Cohort:
    """A job's samples, with the channels to compare found in each of them.

    Each list attribute has one item for each sample, unless its docstring says otherwise.
    """

    def __init__(
        self,
        spec: Prepare,
        samples: Sequence[DescribedSample],
        gate_files: Mapping[str, Path],
        *,
        may_be_missing: bool,
        by_marker: bool,
        is_frozen: bool,
    ) -> None:
        self.is_frozen = is_frozen
        """Whether the spec was fitted on other samples, which may have had channels that these lack."""
        self.samples, self.gate_files = with_panel(spec, samples), gate_files
        self.infos, self.headers = [s.info for s in self.samples], [s.header for s in self.samples]
        self.names = [info.name for info in self.infos]
        self._layouts, layout_indexes = self._distinct_layouts(spec.aliases)
        for index, layout in enumerate(self._layouts):
            mark_dyes(spec, layout, [h for h, own in zip(self.headers, layout_indexes, strict=True) if own == index])
        self.selection = select(self._layouts, spec.channels, may_be_missing, by_marker)
        self.channels = [self._layouts[index] for index in layout_indexes]
        self.columns = [self.selection.columns[index] for index in layout_indexes]
        """The column of each compared channel, or None where the sample lacks it."""
        self.used_columns = [{column for column in columns if column is not None} for columns in self.columns]
        """The columns that are compared or that a step reads. A step that needs other columns adds them in `fit`."""
        self.spec = spec.model_copy(update={"channels": self.selection.labels})
        """The request, with the choices of the steps that have been fitted so far."""
        self.scale = JobScale(self.names, self.headers)
        self.is_linear = False
        """Whether a transform has been chosen because the values are linear intensities."""
        self.spillovers: list[ColumnSpillover | None] = [None] * len(samples)
        """The matrix that compensates each sample, once compensation has been fitted."""

    def _distinct_layouts(self, aliases: Mapping[str, str]) -> tuple[list[SampleChannels], list[int]]:
        """Return each distinct list of channels once, and each sample's index among them."""
        known: dict[tuple[tuple[str, str | None, Kind], ...], int] = {}
        layouts: list[SampleChannels] = []
        indexes = []
        for name, header in zip(self.names, self.headers, strict=True):
            layout = tuple((channel.name, channel.marker, channel.kind) for channel in header.channels)
            if layout not in known:
                known[layout] = len(layouts)
                layouts.append(SampleChannels(name, header.channels, aliases))
            indexes.append(known[layout])
        return layouts, indexes

    def by_channel(self, settings: Mapping[str, T], field: str) -> dict[int, T]:
        """Return `settings` keyed by the index of the compared channel instead of by its name.

        `field` names the field of `prepare` that the settings come from, for the error message.
        """
        labels, by_index = self.selection.labels, {}
        for name, setting in settings.items():
            if name in labels:
                by_index[labels.index(name)] = setting
                continue
            columns = [layout.find(name) for layout in self._layouts]
            if all(column is None for column in columns):
                listing = self._layouts[0].listing()
                raise PreparationError(f"prepare.{field} names '{name}', which is not a channel. {listing}")
            for column, compared in zip(columns, self.selection.columns, strict=True):
                if column is not None and column in compared:
                    by_index[compared.index(column)] = setting
        return by_index

    def left_out(self) -> dict[str, Kind]:
        """Return the name and kind of each channel that is not compared."""
        return {
            channel.name: channel.kind
            for layout, compared in zip(self._layouts, self.selection.columns, strict=True)
            for column, channel in enumerate(layout.channels)
            if column not in compared
        }

    def is_boolean(self) -> bool:
        """Tell whether the compared channels hold only 0 and 1."""
        profiles = (
            header.channels[column].profile
            for header, columns in zip(self.headers, self.columns, strict=True)
            for column in columns
            if column is not None
        )
        return all(profile.whole and profile.lowest >= 0 and profile.highest <= 1 for profile in profiles)
