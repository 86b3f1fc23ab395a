"""The step that turns each channel into 0 or 1, at a given threshold or at a valley of its density."""

from collections.abc import Callable, Sequence
from typing import Literal, Self

import numpy as np

from cytodist.errors import PreparationError
from cytodist.metadata import as_text, values_of
from cytodist.numeric.arrays import Floats
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.functions import transformed_by_column
from cytodist.prepare.step import Block, Operation, RawSample, SurveyingStep
from cytodist.prepare.valleys import common_valley, corresponding, valleys_of
from cytodist.sample import SampleInfo
from cytodist.specs.prepare import GroupedThresholds, Levels, Prepare, Transform, Valley
from cytodist.text.messages import listed, quoted

SampleValleys = list[list[Valley]]
"""The valleys of each channel in one sample."""


def groups_of(asked: Levels | GroupedThresholds, samples: Sequence[SampleInfo]) -> list[str]:
    """Return the name of each sample's group. The samples of one group share their thresholds."""
    if isinstance(asked, GroupedThresholds) and asked.by != "sample":
        return [as_text(value) for value in values_of(samples, asked.by)]
    return [sample.id for sample in samples]


def _given_levels(asked: Levels | GroupedThresholds, cohort: Cohort, index: int, group: str) -> list[float | None]:
    """Return one sample's threshold for each compared channel: a number, or None for one that must be found."""
    name, channels, columns = cohort.names[index], cohort.channels[index], cohort.columns[index]
    layers = [asked]
    if isinstance(asked, GroupedThresholds):
        by_name = asked.values.get(name, {}) if asked.by == "sample" else {}
        layers = [asked.default, asked.values.get(group, by_name)]
    levels: dict[int | None, float | None] = {None: 0.0}  # A channel that the sample lacks needs no threshold.
    for layer in layers:
        if isinstance(layer, dict):
            for label, level in layer.items():
                levels[channels.require(label, "to threshold")] = None if level == "auto" else level
        else:
            levels |= {column: None for column in columns if column is not None}
    if missing := [channels.names[column] for column in columns if column is not None and column not in levels]:
        raise PreparationError(
            f"'{name}' has no threshold for {quoted(missing, 30)}. Give a number or \"auto\" for each channel, "
            "or leave channels out with prepare.channels."
        )
    return [levels[column] for column in columns]


def _levels_of_samples(asked: Levels | GroupedThresholds, cohort: Cohort) -> list[list[float | None]]:
    return [_given_levels(asked, cohort, index, group) for index, group in enumerate(groups_of(asked, cohort.infos))]


def are_all_given(cohort: Cohort) -> bool:
    """Tell whether the request has thresholds, and gives every one as a number."""
    asked = cohort.spec.thresholds
    return asked is not None and not any(None in levels for levels in _levels_of_samples(asked, cohort))


class ThresholdStep(SurveyingStep[SampleValleys], frozen=True):
    name: Literal["thresholds"] = "thresholds"
    labels: list[str]
    transforms: list[Transform]
    """The scale of each channel on which its valleys are sought."""
    valleys: list[Valley | None]
    """For each channel, the cohort's valley, or None until it is known. Each sample uses its corresponding valley."""
    groups: list[str]
    """For each sample, the group that shares its thresholds."""
    levels: list[list[float | None]]
    """Each sample's threshold in each channel, in the file's units. None stands for one that the survey must find."""
    is_surveyed: bool = False

    @classmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        spec, labels = cohort.spec, cohort.selection.labels
        if spec.thresholds is None:
            return None
        valleys = cohort.by_channel(spec.valleys, "valleys")
        return cls(
            labels=labels,
            transforms=[spec.transform_of(label) for label in labels],
            valleys=[valleys.get(channel) for channel in range(len(labels))],
            groups=groups_of(spec.thresholds, cohort.infos),
            levels=_levels_of_samples(spec.thresholds, cohort),
        )

    @property
    def needs_survey(self) -> bool:
        return any(None in levels for levels in self.levels)

    @property
    def findings_type(self) -> type[SampleValleys]:
        return SampleValleys

    def survey(self, sample: RawSample, prepare: Callable[[], WeightedEvents]) -> SampleValleys:
        events = prepare()
        linear, count = events.points, events.effective_events
        scaled = transformed_by_column(np.nan_to_num(linear), self.transforms)
        return [
            valleys_of(linear[:, c], scaled[:, c], events.weights, count) if level is None else []
            for c, level in enumerate(self.levels[sample.index])
        ]

    def refit(self, findings: Sequence[SampleValleys], samples: Sequence[SampleInfo]) -> Self:
        valleys = [
            frozen or common_valley([own[c] for own in findings], self.groups) for c, frozen in enumerate(self.valleys)
        ]
        levels = self._levels_at(valleys, findings)
        self._check_all_found(levels, valleys, findings, samples)
        return self.model_copy(update={"valleys": valleys, "levels": levels.tolist(), "is_surveyed": True})

    def _levels_at(self, valleys: Sequence[Valley | None], findings: Sequence[SampleValleys]) -> Floats:
        """Fill in each missing threshold with the median of its group's corresponding valleys, or with NaN."""
        matches = [map(corresponding, own, valleys) for own in findings]
        found = np.array([[valley.threshold if valley else np.nan for valley in row] for row in matches])
        levels, groups = np.array(self.levels, np.float64), np.array(self.groups)
        for group in set(self.groups):
            is_member = groups == group
            for c in np.flatnonzero(~np.isnan(found[is_member]).all(axis=0)).tolist():
                levels[is_member & np.isnan(levels[:, c]), c] = np.nanmedian(found[is_member, c])
        return levels

    def _check_all_found(
        self,
        levels: Floats,
        valleys: Sequence[Valley | None],
        findings: Sequence[SampleValleys],
        samples: Sequence[SampleInfo],
    ) -> None:
        """Refuse the job if any sample still lacks a threshold, and name the channels and samples that do."""
        lacking = []
        for c in np.flatnonzero(np.isnan(levels).any(axis=0)).tolist():
            without, usual = np.flatnonzero(np.isnan(levels[:, c])).tolist(), valleys[c]
            where = f"in {quoted((samples[index].name for index in without), 3)}"
            if usual and any(findings[index][c] for index in without):
                where += f", at least not the one that others have near {usual.threshold:.4g}"
            lacking.append(f"{self.labels[c]} ({where})")
        if lacking:
            raise PreparationError(
                f"There is no density valley to put a threshold in for {listed(lacking, 40)}. Give those thresholds as "
                "numbers, share them within a batch, or leave the channels out."
            )

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        return "made Boolean at a threshold in each channel" if spec.thresholds else None

    def key(self, index: int) -> str:
        return str(self.levels[index])

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation:
        levels = np.array(self.levels[sample.index], np.float64)

        def apply(block: Block) -> None:
            block.values = np.where(block.values > levels, 1.0, 0.0)

        return Operation(wanted, apply)

    def resolve(self, spec: Prepare) -> Prepare:
        if not self.is_surveyed:
            return spec
        by = spec.thresholds.by if isinstance(spec.thresholds, GroupedThresholds) else "sample"
        levels = [dict(zip(self.labels, own, strict=True)) for own in self.levels]
        found = GroupedThresholds.model_validate({"by": by, "values": dict(zip(self.groups, levels, strict=True))})
        return spec.model_copy(update={"thresholds": found})

    def freeze(self, asked: Prepare, resolved: Prepare) -> Prepare:
        """Keep the thresholds of the known batches, and the cohort's valleys.

        A later sample or batch then gets its own thresholds, at the valleys that correspond to the stored ones.
        """
        thresholds, found = asked.thresholds, resolved.thresholds
        if isinstance(thresholds, GroupedThresholds) and isinstance(found, GroupedThresholds) and found.by != "sample":
            thresholds = thresholds.model_copy(update={"values": thresholds.values | found.values})
        valleys = {label: valley for label, valley in zip(self.labels, self.valleys, strict=True) if valley}
        return resolved.model_copy(update={"thresholds": thresholds, "valleys": valleys})
