"""A job's prepared samples, and the survey that settles what headers cannot: valleys, spreads and depth."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.weighted_events import Rarefaction
from cytodist.pipeline.briefing import MAIN
from cytodist.pipeline.model import Brief, Context, Phases, Stage
from cytodist.pipeline.schedule import batches
from cytodist.prepare.quality import event_warnings
from cytodist.prepare.steps import Prepared, Steps, Tally, prepare, transformed
from cytodist.prepare.thresholds import groups_of, settle_levels
from cytodist.prepare.valleys import Valley, common_valley, valleys_of
from cytodist.specs.base import digest
from cytodist.specs.jobs import DiversitySpec
from cytodist.specs.prepare import GroupedThresholds, Prepare, Standardizing
from cytodist.text.messages import notice_if

MAX_KEPT_VALUES = 2_000_000
"""A cohort this small stays in memory between stages."""


class Preparing:
    def __init__(
        self, brief: Brief, context: Context, name: str = MAIN, depth: int | str | None = None, seed: int = 0
    ) -> None:
        self.brief, self.context, self.name = brief, context, name
        self.members, self.recipe = brief.members, brief.recipes[name]
        self.labels = self.recipe.spec.channels or []
        self.channels = len(self.labels)
        self.seconds = [2e-4 + member.events * (1e-8 + 3e-9 * self.channels) for member in self.members]
        self.distinct = list({member.id: k for k, member in enumerate(self.members)}.values())
        """One place for each sample, however often the job names it."""
        self._finds_thresholds = any(None in (steps.thresholds or ()) for steps in self.recipe.steps)
        self._standardizes, self._depth, self._seed = self.recipe.spec.standardize is True, depth, seed
        surveys = self._finds_thresholds or self._standardizes or depth == "smallest"
        self._batches = batches(self.seconds) if surveys else []
        self._keeps = sum(member.events for member in self.members) * self.channels <= MAX_KEPT_VALUES
        self._kept: dict[int, Prepared] = {}

    def phases(self) -> Phases:
        return [
            [
                Stage(
                    f"survey-{self.name}", len(self._batches), self._survey, 3 * sum(self.seconds) * bool(self._batches)
                )
            ]
        ]

    def _planned(self, k: int) -> Steps:
        return self.recipe.steps[self.recipe.steps_of[k]]

    def _prepare(self, k: int, steps: Steps) -> Prepared:
        return prepare(self.members[k].name, self.context.events(self.members[k]), steps, self.context.gate_file)

    def _look(self, k: int) -> Bundle:
        """Return one sample's count of events, with its valleys or with its means and variances."""
        steps = self._planned(k)
        if not self._finds_thresholds:
            cloud, tally = self._prepare(k, steps)
            mean = cloud.shares @ cloud.points
            return {"events": tally.events, "moments": [mean, cloud.shares @ (cloud.points - mean) ** 2]}
        linear = steps.model_copy(update={"thresholds": None, "transforms": ["none"] * self.channels})
        cloud, tally = self._prepare(k, linear)
        scaled = transformed(np.nan_to_num(cloud.points), steps.transforms, np.empty_like(cloud.points))
        valleys = [
            valleys_of(cloud.points[:, c], scaled[:, c], cloud.weights, cloud.effective_events) if level is None else []
            for c, level in enumerate(steps.thresholds or ())
        ]
        return {"events": tally.events, "valleys": valleys}

    def _survey(self, task: int) -> Bundle:
        looks = [self._look(k) for k in self._batches[task]]
        found = {name: [look[name] for look in looks] for name in looks[0]}
        return {name: values if name == "valleys" else np.array(values) for name, values in found.items()}

    def _surveyed(self, name: str) -> list[Any]:
        outputs = (self.context.output(f"survey-{self.name}", task) for task in range(len(self._batches)))
        return [value for output in outputs for value in output[name]]

    @cached_property
    def depth(self) -> int | None:
        """The number of events to which samples are rarefied, if they are."""
        return int(min(self._surveyed("events"))) if isinstance(self._depth, str) else self._depth

    @cached_property
    def _groups(self) -> list[str]:
        return groups_of(self.recipe.spec.thresholds or {}, self.members)

    @cached_property
    def _valleys(self) -> list[list[list[Valley]]]:
        """Each sample's valleys in each channel."""
        return [[list(map(Valley.model_validate, found)) for found in own] for own in self._surveyed("valleys")]

    @cached_property
    def common_valleys(self) -> list[Valley | None]:
        """The valley in which each channel's automatic thresholds lie: the reference's, or else the cohort's."""
        if not self._finds_thresholds:
            return []
        frozen = self.context.library().valleys if self.brief.frozen else []
        return [
            kept or common_valley([own[c] for own in self._valleys], self._groups)
            for c, kept in enumerate(frozen or [None] * self.channels)
        ]

    @cached_property
    def _levels(self) -> list[list[float]]:
        given = np.array([self._planned(k).thresholds for k in range(len(self.members))], np.float64)
        levels: list[list[float]] = settle_levels(
            given, self._valleys, self.common_valleys, self._groups, self.members, self.labels
        ).tolist()
        return levels

    @cached_property
    def _standardizing(self) -> tuple[list[float], list[float]]:
        """The whole cohort's mean and standard deviation, with each sample counting the same."""
        order = sorted(self.distinct, key=lambda k: self.members[k].hash)
        means, variances = np.array(self._surveyed("moments"))[order].transpose(1, 0, 2)
        mean, spread = np.nanmean(means, axis=0), np.sqrt(np.nanmean(variances, axis=0) + np.nanvar(means, axis=0))
        is_constant = spread <= np.maximum(1e-13 * np.abs(mean), 1e-100)
        return mean.tolist(), np.where(is_constant, 1.0, np.minimum(spread, 1e100)).tolist()

    def _surveyed_part(self, k: int) -> dict[str, Any]:
        is_for_distances = self.brief.kind != DiversitySpec.KIND
        part: dict[str, Any] = {"depth": Rarefaction(self.depth, self._seed, is_for_distances)} if self.depth else {}
        if self._finds_thresholds:
            return part | {"thresholds": self._levels[k]}
        return part | {"standardizing": self._standardizing} if self._standardizes else part

    @cached_property
    def _digests(self) -> list[str]:
        return [digest(steps) for steps in self.recipe.steps]

    def key(self, k: int) -> str:
        """Return a hash of one sample and of all that is done to it."""
        return digest(self.members[k].hash, self._digests[self.recipe.steps_of[k]], self._surveyed_part(k))

    def prepared(self, k: int) -> Prepared:
        found = self._kept.get(k) or self._prepare(k, self._planned(k).model_copy(update=self._surveyed_part(k)))
        if self._keeps:
            self._kept[k] = found
        return found

    def resolved(self) -> Prepare:
        """Return the preparation with nothing left to choose."""
        spec = self.recipe.spec
        if self._finds_thresholds:
            by = spec.thresholds.by if isinstance(spec.thresholds, GroupedThresholds) else "sample"
            rows = (dict(zip(self.labels, row, strict=True)) for row in self._levels)
            values: Any = dict(zip(self._groups, rows, strict=True))
            return spec.model_copy(update={"thresholds": GroupedThresholds(by=by, values=values)})
        if self._standardizes:
            mean, spread = (dict(zip(self.labels, row, strict=True)) for row in self._standardizing)
            return spec.model_copy(update={"standardize": Standardizing(mean=mean, spread=spread)})
        return spec

    def result(self, tallies: Sequence[Tally], settled: Bundle, shown: Sequence[int] | None = None) -> Bundle:
        """Return the fields that every result on samples has."""
        events = [tally.events for tally in tallies]
        shown = range(len(self.members)) if shown is None else shown
        frozen, depth = self.brief.frozen, {"depth": self.depth} if self.depth else {}
        short = (member.name for member, count in zip(self.members, events, strict=True) if count < (self.depth or 0))
        warnings = [
            *self.brief.warnings,
            *self.recipe.warnings,
            *event_warnings(self.members, tallies),
            *notice_if(short, "below_depth", f"These have fewer than {self.depth} events, and are used whole"),
        ]
        return {
            "spec": self.brief.spec | depth | ({} if frozen else {"prepare": self.resolved()} | settled),
            "samples": [self.members[k].id for k in shown],
            "names": [self.members[k].name for k in shown],
            "events": [events[k] for k in shown],
            "channels": self.recipe.names,
            "markers": self.recipe.markers,
            "channels_left_out": [{"name": name, "kind": kind} for name, kind in self.recipe.left_out.items()],
            "warnings": warnings,
        } | (
            {"frozen": {"prepare": self.resolved(), "summary": frozen.summary, "metric": frozen.metric}}
            if frozen
            else {}
        )
