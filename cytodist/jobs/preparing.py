"""A job's prepared samples, and the survey that settles what headers cannot: valleys, spreads and depth."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cytodist.arrays import Floats
from cytodist.bundle import Bundle
from cytodist.jobs.briefing import MAIN
from cytodist.jobs.model import Brief, Context, Phases, Stage
from cytodist.jobs.schedule import batches
from cytodist.prepare.quality import event_warnings
from cytodist.prepare.steps import Prepared, Steps, prepare, transformed
from cytodist.prepare.thresholds import groups_of, settle_levels, valleys
from cytodist.specs.base import digest
from cytodist.specs.prepare import GroupedThresholds, Prepare, Standardizing

MOST_KEPT_VALUES = 2_000_000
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
        self._keeps = sum(member.events for member in self.members) * self.channels <= MOST_KEPT_VALUES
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
            cloud, _, events = self._prepare(k, steps)
            mean = cloud.shares @ cloud.points
            return {"events": events, "moments": [mean, cloud.shares @ (cloud.points - mean) ** 2]}
        linear = steps.model_copy(update={"thresholds": None, "transforms": ["none"] * self.channels})
        (points, weights, _), _, events = self._prepare(k, linear)
        scaled = transformed(np.nan_to_num(points), steps.transforms, np.empty_like(points))
        wanted = [level is None for level in steps.thresholds or ()]
        return {"events": events, "valleys": valleys(points, scaled, weights, wanted)}

    def _survey(self, task: int) -> Bundle:
        looks = [self._look(k) for k in self._batches[task]]
        return {name: np.array([look[name] for look in looks]) for name in looks[0]}

    def _surveyed(self, name: str) -> Floats:
        return np.concatenate([self.context.output(f"survey-{self.name}", t)[name] for t in range(len(self._batches))])

    @cached_property
    def depth(self) -> int | None:
        """The number of events to which samples are rarefied, if they are."""
        return int(self._surveyed("events").min()) if isinstance(self._depth, str) else self._depth

    @cached_property
    def _groups(self) -> list[str]:
        return groups_of(self.recipe.spec.thresholds or {}, self.members)

    @cached_property
    def _levels(self) -> list[list[float]]:
        given = np.array([self._planned(k).thresholds for k in range(len(self.members))], np.float64)
        levels: list[list[float]] = settle_levels(
            given, self._surveyed("valleys"), self._groups, self.members, self.labels
        ).tolist()
        return levels

    @cached_property
    def _standardizing(self) -> tuple[list[float], list[float]]:
        """The whole cohort's mean and standard deviation, with each sample counting the same."""
        order = sorted(self.distinct, key=lambda k: self.members[k].hash)
        means, variances = self._surveyed("moments")[order].transpose(1, 0, 2)
        mean, spread = np.nanmean(means, axis=0), np.sqrt(np.nanmean(variances, axis=0) + np.nanvar(means, axis=0))
        is_constant = spread <= np.maximum(1e-13 * np.abs(mean), 1e-100)
        return mean.tolist(), np.where(is_constant, 1.0, np.minimum(spread, 1e100)).tolist()

    def _surveyed_part(self, k: int) -> dict[str, Any]:
        part: dict[str, Any] = {"depth": (self.depth, self._seed)} if self.depth else {}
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

    def result(self, counts: Sequence[Sequence[int]], settled: Bundle, shown: Sequence[int] | None = None) -> Bundle:
        """Return the fields that every result on samples has, given each sample's events and dropped events."""
        events, dropped = ([int(row[column]) for row in counts] for column in (0, 1))
        shown = range(len(self.members)) if shown is None else shown
        frozen = self.brief.frozen
        return {
            "spec": self.brief.spec | ({} if frozen else {"prepare": self.resolved()} | settled),
            "samples": [self.members[k].id for k in shown],
            "names": [self.members[k].name for k in shown],
            "events": [events[k] for k in shown],
            "channels": self.recipe.names,
            "markers": self.recipe.markers,
            "channels_left_out": [{"name": name, "kind": kind} for name, kind in self.recipe.left_out.items()],
            "warnings": self.brief.warnings + self.recipe.warnings + event_warnings(self.members, events, dropped),
        } | (
            {"frozen": {"prepare": self.resolved(), "summary": frozen.summary, "metric": frozen.metric}}
            if frozen
            else {}
        )
