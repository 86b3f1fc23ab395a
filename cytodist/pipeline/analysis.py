"""Which samples of a finished matrix are alike, and whether that is batch or biology."""

import numpy as np

from cytodist.analysis import groups
from cytodist.analysis.group_tests import GroupTests
from cytodist.analysis.structure import dendrogram, ordination
from cytodist.bundle import Bundle
from cytodist.errors import InputError
from cytodist.metadata import as_groups, outcomes_of, repeated_subject_warnings, values_of
from cytodist.numeric.arrays import Floats, Ints
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.sample import SampleInfo
from cytodist.specs.jobs import AnalysisSpec


def grouping(members: list[SampleInfo], key: str) -> Ints:
    """Number the samples' groups under a metadata key, and refuse a key that gives nothing to test."""
    numbers = as_groups(values_of(members, key))
    if not groups.is_testable(numbers):
        raise InputError(f"A test on '{key}' needs at least two groups, and two samples in some group.")
    return numbers


def _rows_of(result: Bundle, catalog: Catalog) -> list[SampleInfo]:
    """Return the samples of a matrix, each with the number of events that its distances rest on."""
    summary = (result.get("frozen") or result["spec"])["summary"]
    drawn = summary["count"] if summary["type"] in ("events", "density", "cdf") else None
    caps = [cap for cap in (result["spec"].get("depth"), drawn) if isinstance(cap, int)]
    return [
        SampleInfo(id=id, name=name, hash="", events=min([events, *caps]), metadata=catalog.sample_metadata(id))
        for id, name, events in zip(result["samples"], result["names"], result["events"], strict=True)
    ]


def brief(spec: AnalysisSpec, catalog: Catalog) -> Brief:
    result = catalog.distances(spec.job)
    if "against" in result or len(result["samples"]) < 2:
        raise InputError("An analysis needs a square matrix of at least two samples: distances without 'against'.")
    members = _rows_of(result, catalog)
    catalog.limits.check("max_memory_bytes", 64 * len(members) ** 2, "The analysis would need about {} bytes")
    for key in filter(None, (spec.strata, spec.subject)):
        values_of(members, key)
    if spec.outcome:
        outcomes_of(members, spec.outcome)
    for key in filter(None, (spec.group, spec.batch)):
        grouping(members, key)
    may_repeat = spec.group and not spec.subject
    return Brief(
        kind=spec.KIND,
        spec=spec.model_dump(mode="json", exclude={"callback_url"}),
        members=members,
        channels=result["channels"],
        noise_floors=result.get("noise_floor", []),
        warnings=repeated_subject_warnings(members, (spec.group, spec.batch, spec.strata)) if may_repeat else [],
    )


def _finite(matrix: Floats) -> Floats:
    if not np.isfinite(matrix).all():
        raise InputError("The matrix has null distances, so it cannot be analysed. Use emd or jensen_shannon.")
    return matrix


def phases(brief: Brief, context: Context) -> Phases:
    spec, members = AnalysisSpec.model_validate(brief.spec), brief.members
    names, n = [member.name for member in members], len(members)

    def shape(_: int) -> Bundle:
        matrix = _finite(context.matrix())
        return {"ordination": ordination(matrix, spec.axes), "dendrogram": dendrogram(matrix, names, spec.linkage)}

    def tests(_: int) -> Bundle:
        return GroupTests(spec, members, _finite(context.matrix()), np.array(brief.noise_floors, np.float64)).result()

    def assemble(_: int) -> Bundle:
        own = {"spec": brief.spec, "samples": [m.id for m in members], "names": names, "channels": brief.channels}
        tested = context.output("tests", 0)
        return own | context.output("shape", 0) | tested | {"warnings": brief.warnings + tested["warnings"]}

    return [
        [
            Stage("shape", 1, shape, 2e-10 * n**3),
            Stage("tests", 1, tests, n * (3e-10 * n + 1e-7) * 4 * spec.permutations),
        ],
        [Stage("assemble", 1, assemble, 0)],
    ]
