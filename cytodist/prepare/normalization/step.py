"""The step that normalises batches. It works on the transformed scale, and so applies the transforms itself."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from msgspec import Struct

from cytodist.errors import PreparationError
from cytodist.metadata import as_text, value_of, values_of
from cytodist.numeric.arrays import Floats
from cytodist.numeric.weighted_events import WeightedEvents, resampled
from cytodist.prepare.cohort import Cohort
from cytodist.prepare.functions import transformed_by_column, untransformed_by_column
from cytodist.prepare.normalization import effect
from cytodist.prepare.normalization.alignment import align_with, align_with_each_other, target_of
from cytodist.prepare.normalization.curves import Curves
from cytodist.prepare.normalization.design import ANY_GROUP, groups_of
from cytodist.prepare.normalization.populations import Batch, FittedTarget, all_events
from cytodist.prepare.step import Block, Operation, PreparationReport, RawSample, SurveyingStep
from cytodist.results.base import CommonFields
from cytodist.results.preparation import Normalization
from cytodist.sample import SampleInfo, distinct_by_hash
from cytodist.specs.normalization import Curve, Normalize, Target
from cytodist.specs.prepare import Prepare, Transform
from cytodist.text.json import digest
from cytodist.text.messages import Notice, quoted, warn_about

BATCH_EVENTS, MIN_BATCH_EVENTS, MAX_VALUES = 16_000, 2000, 8_000_000
"""How many events are drawn from a batch. With many batches there are fewer, down to the second number."""
MIN_SAMPLE_EVENTS, MAX_REPEATS = 50, 10
"""Each sample counts the same in its batch, unless its events would have to be repeated more often than this."""
EFFECT_EVENTS = 2048
MIN_SAMPLES = 3
MIN_EVENTS = 25
"""A batch's curves cannot be fitted on fewer events."""


class Drawn(Struct):
    """One sample's part in the fit, on the transformed scale."""

    points: Floats
    quantiles: Floats


def _checked_curves(spec: Normalize, cohort: Cohort) -> dict[str, dict[str, Curve]]:
    """Return the given curves under the labels of the compared channels, and refuse a batch that lacks one."""
    labels, checked = cohort.selection.labels, {}
    for batch, curves in spec.curves.items():
        found = cohort.by_channel(curves, "normalize.curves")
        if missing := [label for c, label in enumerate(labels) if c not in found]:
            raise PreparationError(f"prepare.normalize.curves has none for {quoted(missing)} in the batch '{batch}'.")
        if len({len(curve.values) for curve in found.values()}) > 1:
            raise PreparationError(f"The curves of the batch '{batch}' must all have the same number of values.")
        checked[batch] = {label: found[c] for c, label in enumerate(labels)}
    return checked


def _check_channels(spec: Normalize, cohort: Cohort) -> None:
    if any(None in columns for columns in cohort.columns):
        raise PreparationError(
            "prepare.normalize needs every channel in every sample. Choose some with prepare.channels."
        )
    if cohort.is_boolean():
        raise PreparationError(
            "The channels hold only 0 and 1, which cannot be normalised. Leave out prepare.normalize."
        )
    if spec.target and spec.target.channels != cohort.selection.labels:
        raise PreparationError(
            f"prepare.normalize.target is for the channels {quoted(spec.target.channels, 60)}. Give the same in "
            "prepare.channels, or leave the target out."
        )


class NormalizationStep(SurveyingStep[Drawn], frozen=True):
    name: Literal["normalization"] = "normalization"
    spec: Normalize
    """The request. The survey adds the curves of all the batches, and the target."""
    labels: list[str]
    channels: list[tuple[str, str | None]]
    """The name and the marker of each compared channel."""
    transforms: list[Transform]
    returns_to_file_units: bool
    """Whether to undo the transforms afterwards, for the sake of thresholds."""
    batches: list[str]
    groups: list[str | None]
    """The group in which each sample is matched across batches, or None if it has no part in the fit."""
    counts: list[int]
    """How many events to draw from each sample."""
    small_batches: list[str]
    effect: Normalization | None = None

    @classmethod
    def fit(cls, cohort: Cohort) -> Self | None:
        if (spec := cohort.spec.normalize) is None:
            return None
        _check_channels(spec, cohort)
        spec, selection = spec.model_copy(update={"curves": _checked_curves(spec, cohort)}), cohort.selection
        batches = [as_text(value) for value in values_of(cohort.infos, spec.by)]
        groups = groups_of(spec, cohort.infos, batches)
        if spec.target:
            groups = [None if batch in spec.curves else group for batch, group in zip(batches, groups, strict=True)]
        sizes = Counter(batches[k] for k in distinct_by_hash(cohort.infos) if groups[k] is not None)
        new = set(batches) - spec.curves.keys()
        has_known_batch_to_fit_on = bool(sizes.keys() - new)
        if new and spec.curves and not (spec.target or has_known_batch_to_fit_on):
            raise PreparationError(
                f"prepare.normalize.curves lacks the batches {quoted(sorted(new))}, and the job holds nothing to align "
                "them with. Leave out the curves, or use a reference."
            )
        drawn = max(MIN_BATCH_EVENTS, min(BATCH_EVENTS, MAX_VALUES // len(selection.labels) // max(len(sizes), 1)))
        are_aligned = bool(spec.curves or spec.target) or len(new) > 1
        return cls(
            spec=spec,
            labels=selection.labels,
            channels=list(zip(selection.names, selection.markers, strict=True)),
            transforms=[cohort.spec.transform_of(label) for label in selection.labels],
            returns_to_file_units=cohort.spec.thresholds is not None,
            batches=batches,
            groups=groups,
            counts=[
                0 if group is None else max(MIN_SAMPLE_EVENTS, drawn // sizes[batch])
                for batch, group in zip(batches, groups, strict=True)
            ],
            small_batches=sorted(own for own in new if are_aligned and not spec.controls and sizes[own] < MIN_SAMPLES),
        )

    @property
    def needs_survey(self) -> bool:
        return self.effect is None

    @property
    def findings_type(self) -> type[Drawn]:
        return Drawn

    def survey(self, sample: RawSample, prepare: Callable[[], WeightedEvents]) -> Drawn:
        events = prepare()
        count = min(self.counts[sample.index], round(MAX_REPEATS * events.effective_events))
        for_fit, for_effect = resampled(events, [count, EFFECT_EVENTS])
        quantiles = np.sort(for_effect, axis=0)[(effect.QUANTILES * EFFECT_EVENTS).astype(int)]
        return Drawn(*(transformed_by_column(values, self.transforms) for values in (for_fit, quantiles)))

    @property
    def refit_seconds(self) -> float:
        return 0.01 * len(set(self.batches)) + 1e-7 * sum(self.counts) * len(self.labels)

    def _pooled(self, findings: Sequence[Drawn], samples: Sequence[SampleInfo]) -> dict[str, Batch]:
        """Gather the drawn events by batch and group, in an order that depends only on the data."""
        pooled: dict[str, dict[str, list[Floats]]] = defaultdict(lambda: defaultdict(list))
        for index in distinct_by_hash(samples):
            if (group := self.groups[index]) is not None:
                pooled[self.batches[index]][group].append(findings[index].points)
        return dict(pooled)

    def _aligned(self, pooled: dict[str, Batch]) -> tuple[dict[str, Curves], Target | None]:
        """Return the curves of the batches that had none, and the target."""
        known = {name: self._curves_of(name) for name in pooled if name in self.spec.curves}
        new = {name: batch for name, batch in pooled.items() if name not in known}
        if tiny := sorted(name for name, batch in new.items() if len(all_events(batch)) < MIN_EVENTS * MAX_REPEATS):
            whose = "controls" if self.spec.controls else "samples"
            raise PreparationError(
                f"The {whose} of the batches {quoted(tiny)} have fewer than {MIN_EVENTS} events left, which is too few "
                "to align them. Leave those batches out."
            )
        if self.spec.target:
            fitted = FittedTarget.of_spec(self.spec.target)
        elif known:
            fitted = target_of([pooled[name] for name in known], list(known.values()))
        elif new:
            curves, fitted = align_with_each_other(list(new.values()))
            return dict(zip(new, curves, strict=True)), fitted.as_spec(self.labels)
        else:
            return {}, None
        target = self.spec.target or fitted.as_spec(self.labels)
        return {name: align_with(fitted, batch) for name, batch in new.items()}, target

    def refit(self, findings: Sequence[Drawn], samples: Sequence[SampleInfo]) -> Self:
        fitted, target = self._aligned(self._pooled(findings, samples))
        curves = {name: dict(zip(self.labels, fitted[name].as_specs(), strict=True)) for name in sorted(fitted)}
        spec = self.spec.model_copy(update={"curves": self.spec.curves | curves, "target": target})
        of_batches = {name: Curves.of_specs(list(spec.curves[name].values())) for name in set(self.batches)}
        before = np.array([own.quantiles for own in findings])
        after = np.array([of_batches[name].applied(own) for name, own in zip(self.batches, before, strict=True)])
        groups = [as_text(value_of(sample.metadata, spec.keep)) if spec.keep else "" for sample in samples]
        measured = effect.batch_effect(before, after, self.batches, groups, self.channels)
        return self.model_copy(update={"spec": spec, "effect": measured})

    def _curves_of(self, batch: str) -> Curves:
        return Curves.of_specs(list(self.spec.curves[batch].values()))

    @classmethod
    def phrase(cls, spec: Prepare) -> str | None:
        if not (own := spec.normalize):
            return None
        how = " on control samples" if own.controls else f" within each {own.keep}" if own.keep else ""
        return f"normalised for {own.by} (quantiles of the transformed values, matched{how} at equal composition)"

    def key(self, index: int) -> str:
        return self._digests[self.batches[index]]

    @cached_property
    def _digests(self) -> dict[str, str]:
        curves = self.spec.curves
        return {batch: digest(list(curves[batch].values()), self.returns_to_file_units) for batch in set(self.batches)}

    def operation(self, sample: RawSample, wanted: list[int]) -> Operation:
        curves = self._curves_of(self.batches[sample.index])

        def apply(block: Block) -> None:
            block.values = curves.applied(transformed_by_column(block.values, self.transforms))
            if self.returns_to_file_units:
                block.values = untransformed_by_column(block.values, self.transforms)

        return Operation(wanted, apply)

    def resolve(self, spec: Prepare) -> Prepare:
        """The curves are all that a replay needs, so the target, which is large, is left out."""
        if self.needs_survey:
            return spec
        return spec.model_copy(update={"normalize": self.spec.model_copy(update={"target": None})})

    def freeze(self, asked: Prepare, resolved: Prepare) -> Prepare:
        return resolved.model_copy(update={"normalize": self.spec})

    def warnings(self, reports: Sequence[tuple[str, PreparationReport]]) -> list[Notice]:
        lacks_group = self.spec.keep and not self.spec.controls
        without_group = {batch for batch, group in zip(self.batches, self.groups, strict=True) if group == ANY_GROUP}
        return warn_about(
            sorted(without_group) if lacks_group else (),
            "no_group",
            f"Some samples of these batches have no '{self.spec.keep}', so they are taken to be the usual mix. If they "
            "are not, a part of their difference is removed, which controls would prevent",
        ) + warn_about(
            self.small_batches,
            "small_batches",
            f"These batches have fewer than {MIN_SAMPLES} samples and no controls, so normalisation also removes what "
            "is special about those samples' intensities",
        )

    def describe(self, fields: CommonFields, samples: Sequence[SampleInfo]) -> None:
        fields["normalization"] = self.effect
