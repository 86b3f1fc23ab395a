"""What clean-up does to each sample, and how a result tells of that."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from cytodist.prepare.cleaning.margins import Margin
from cytodist.prepare.cleaning.stretches import UNSTEADY, Stretches
from cytodist.prepare.step import PreparationReport, Removal
from cytodist.results.preparation import AppliedBoundary, Cleaning, SkippedStep, Stretch
from cytodist.sample import SampleInfo
from cytodist.specs.cleaning import Boundary, BoundaryStep, CleaningStep
from cytodist.text.messages import Notice, warn_about

MIN_EXTRA_LOSS, EXTRA_DEVIATIONS = 0.15, 4
"""A sample stands out if it loses this much more than the median sample, and this many standard deviations more."""


class Removed(NamedTuple):
    """What one step removes. A result counts those events under the step's name."""

    step: CleaningStep
    noun: str

    @property
    def removal(self) -> Removal:
        return Removal(self.step, f"removing {self.noun} (set prepare.clean.{self.step} to false to keep them)")


REMOVALS: Mapping[CleaningStep, Removed] = {
    own.step: own
    for own in (
        Removed("time", "disturbed stretches of time"),
        Removed("margins", "margin events"),
        Removed("beads", "calibration beads"),
        Removed("debris", "debris"),
        Removed("doublets", "doublets"),
        Removed("viability", "dead cells"),
    )
}


class Plan(BaseModel):
    """What to remove from one sample, and the reason for each step that leaves it alone."""

    stretches: Stretches = []
    margins: list[Margin] = []
    boundaries: dict[BoundaryStep, Boundary] = {}
    skipped: dict[CleaningStep, str] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.stretches or self.margins or self.boundaries)


def described(samples: Sequence[SampleInfo], plans: Sequence[Plan]) -> Cleaning:
    by_id = {sample.id: plan for sample, plan in zip(samples, plans, strict=True)}
    skips: dict[tuple[CleaningStep, str], list[str]] = defaultdict(list)
    uses: dict[tuple[BoundaryStep, str], list[str]] = defaultdict(list)
    for id, plan in by_id.items():
        for skip in plan.skipped.items():
            skips[skip].append(id)
        for step, boundary in plan.boundaries.items():
            uses[step, repr(boundary)].append(id)
    cleaning = Cleaning(stretches=[], boundaries=[], skipped=[])
    for id, plan in by_id.items():
        cleaning["stretches"] += [Stretch(sample=id, start=start, end=end) for start, end in plan.stretches]
    for (step, _), ids in uses.items():
        applied = AppliedBoundary(step=step, boundary=by_id[ids[0]].boundaries[step].as_json())
        cleaning["boundaries"].append(applied if len(ids) == len(by_id) else applied | {"samples": ids})
    for (skipped_step, reason), ids in sorted(skips.items(), key=lambda skip: list(REMOVALS).index(skip[0][0])):
        skipped = SkippedStep(step=skipped_step, reason=reason)
        cleaning["skipped"].append(skipped if len(ids) == len(by_id) else skipped | {"samples": ids})
    return cleaning


def _heavy_losers(reports: Sequence[tuple[str, PreparationReport]]) -> list[str]:
    """Describe the samples that lose far more of their events to clean-up than the others, the worst first."""
    counts = np.array([[report.removed.get(step, 0) for step in REMOVALS] for _, report in reports])
    totals = np.array([report.events + sum(report.removed.values()) for _, report in reports])
    shares = counts / np.maximum(totals, 1)[:, None]
    lost, usual_shares = shares.sum(axis=1), np.quantile(shares, 0.5, axis=0, method="lower")
    usual = np.quantile(lost, 0.5, method="lower")
    deviation = 1.48 * np.quantile(np.abs(lost - usual), 0.5, method="lower")
    stands_out = (lost - usual > max(MIN_EXTRA_LOSS, EXTRA_DEVIATIONS * deviation)) | (3 * (1 - lost) < 1 - usual)
    nouns = [removed.noun for removed in REMOVALS.values()]
    return [
        f"{reports[k][0]} ({lost[k]:.0%} against a usual {usual:.0%}, with more "
        f"{nouns[(shares[k] - usual_shares).argmax()]})"
        for k in np.argsort(-lost, kind="stable")
        if stands_out[k]
    ]


def warnings(
    reports: Sequence[tuple[str, PreparationReport]],
    plans: Sequence[Plan],
    shared: Mapping[BoundaryStep, Sequence[Boundary]],
) -> list[Notice]:
    named = [(name, plan) for (name, _), plan in zip(reports, plans, strict=True)]
    unusual = (
        (
            name,
            [step for step, boundaries in shared.items() if boundaries and plan.boundaries.get(step) != boundaries[0]],
        )
        for name, plan in named
    )
    return [
        *warn_about(
            _heavy_losers(reports), "many_removed", "Clean-up removed far more of these samples than of others"
        ),
        *warn_about(
            (f"{name} ({', '.join(steps)})" for name, steps in unusual if steps),
            "cleaned_differently",
            "The usual boundary does not suit these samples, which may have another gain or other contents. They got "
            "their own boundary, or none",
        ),
        *warn_about(
            (name for name, plan in named if plan.skipped.get("time") == UNSTEADY),
            "unsteady_run",
            "The signals of these samples change throughout the run, so no stretch of time was removed",
        ),
    ]
