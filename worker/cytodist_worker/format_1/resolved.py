"""Read the unfinished jobs of format 1, so that they run as they were accepted.

Format 1 keeps a job as `brief.json`, with all the steps of a sample's preparation in one record.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from cytodist.pipeline.provenance import provenance_of
from cytodist.pipeline.resolved import ResolvedCohort, ResolvedJob
from cytodist.prepare.compensation import CompensationStep
from cytodist.prepare.gates import GateNames, GateStep
from cytodist.prepare.preparation import AnyStep, Preparation
from cytodist.prepare.spillover import ColumnSpillover
from cytodist.prepare.standardization import StandardizationStep
from cytodist.prepare.step import PerSample
from cytodist.prepare.thresholds import ThresholdStep, groups_of
from cytodist.prepare.transforms import TransformStep
from cytodist.sample import Kind, SampleInfo
from cytodist.specs.prepare import Prepare, Transform
from cytodist.specs.recipe import FrozenRecipe
from cytodist.text.json_objects import JsonObject
from cytodist.text.messages import Notice
from cytodist_worker.jobs.inputs import RESOLVED_JOB
from cytodist_worker.records.samples import SampleRecord


class _OldSteps(BaseModel):
    columns: list[int | None]
    unmixing: ColumnSpillover | None
    gate: GateNames | None
    transforms: list[Transform]
    thresholds: list[float | None] | None
    standardizing: tuple[list[float], list[float]] | None


class _OldRecipe(BaseModel):
    spec: Prepare
    names: list[str]
    markers: list[str | None]
    left_out: dict[str, Kind]
    is_linear: bool
    is_mass: bool
    is_boolean: bool
    warnings: list[Notice]
    steps: list[_OldSteps]
    steps_of: list[int]
    """Each sample's index in `steps`."""


class _OldJob(BaseModel):
    kind: str
    spec: JsonObject
    members: list[SampleInfo]
    recipes: dict[str, _OldRecipe]
    frozen: FrozenRecipe | None
    library_size: int
    channels: list[str]
    warnings: list[Notice]


def _steps(old: _OldRecipe, samples: list[SampleInfo]) -> Iterator[AnyStep]:
    spec, first, indexes = old.spec, old.steps[0], old.steps_of
    spillovers = PerSample[ColumnSpillover | None](distinct=[own.unmixing for own in old.steps], indexes=indexes)
    yield CompensationStep.model_validate({"spillovers": spillovers, "choice": spec.compensation})
    if spec.gate:
        names = PerSample[GateNames](distinct=[own.gate for own in old.steps if own.gate], indexes=indexes)
        yield GateStep(gate=spec.gate, names=names)
    if spec.thresholds is not None:
        yield ThresholdStep(
            labels=spec.channels or [],
            transforms=first.transforms,
            valleys=[None] * len(first.transforms),
            groups=groups_of(spec.thresholds, samples),
            levels=[old.steps[index].thresholds or [] for index in indexes],
        )
    yield TransformStep(transforms=first.transforms, is_applied=spec.thresholds is None)
    if spec.standardize:
        means, spreads = first.standardizing or ([], [])
        yield StandardizationStep(means=means, spreads=spreads)


def _cohort(old: _OldRecipe, job: _OldJob) -> ResolvedCohort:
    preparation = Preparation(
        spec=old.spec.model_copy(update={"clean": "none"}),
        steps=list(_steps(old, job.members)),
        columns=PerSample[list[int | None]](distinct=[own.columns for own in old.steps], indexes=old.steps_of),
        channels=old.names,
        markers=old.markers,
        left_out=old.left_out,
        is_linear=old.is_linear,
        is_mass=old.is_mass,
        is_boolean=old.is_boolean,
        warnings=old.warnings,
    )
    reference = job.spec.get("reference")
    return ResolvedCohort(
        samples=job.members, preparation=preparation, frozen=job.frozen, reference=str(reference) if reference else None
    )


def resolved_job(brief: Path, stored: Mapping[str, SampleRecord]) -> ResolvedJob:
    """Convert a job of format 1. Its model is given the fields of every kind of job, and takes those that it needs."""
    old = _OldJob.model_validate_json(brief.read_bytes())
    for member in old.members:
        if record := stored.get(member.id):
            member.sha256, member.external_id = record.sha256, record.external_id
    cohorts = {name: _cohort(recipe, old) for name, recipe in old.recipes.items()}
    fields = {
        "kind": old.kind,
        "spec": old.spec,
        "cohort": cohorts.get("prepared"),
        "raw_cohort": cohorts.get("raw"),
        "library_size": old.library_size,
        "rows": old.members,
        "channels": old.channels,
        "warnings": old.warnings,
        "provenance": provenance_of(old.members, None, None),
    }
    return RESOLVED_JOB.validate_python(fields)
