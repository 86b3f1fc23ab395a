"""Which samples of a finished matrix are alike, and whether that is batch or biology."""

import numpy as np

from cytodist.analysis import groups
from cytodist.analysis.structure import dendrogram, ordination
from cytodist.arrays import Floats, Ints
from cytodist.bundle import Bundle
from cytodist.errors import InputError
from cytodist.jobs.model import Brief, Catalog, Context, Phases, Stage
from cytodist.metadata import as_groups, outcomes_of, values_of
from cytodist.notices import Notice, notice_if
from cytodist.sample import Member
from cytodist.specs.jobs import AnalysisSpec

CONFOUNDED = 0.6
"""Cramér's V from which batch and group cannot be told apart."""


def grouping(members: list[Member], key: str) -> Ints:
    """Number the samples' groups under a metadata key, and refuse a key that gives nothing to test."""
    numbers = as_groups(values_of(members, key))
    if not groups.is_testable(numbers):
        raise InputError(f"A test on '{key}' needs at least two groups, and two samples in some group.")
    return numbers


def brief(spec: AnalysisSpec, catalog: Catalog) -> Brief:
    members, channels = catalog.compared(spec.job)
    if len(members) < 2:
        raise InputError("An analysis needs a matrix of at least two samples.")
    catalog.limits.check("max_memory_bytes", 40 * len(members) ** 2, "The analysis would need about {} bytes")
    if spec.strata:
        values_of(members, spec.strata)
    if spec.outcome:
        outcomes_of(members, spec.outcome)
    for key in filter(None, (spec.group, spec.batch)):
        grouping(members, key)
    fields = spec.model_dump(mode="json", exclude={"callback_url"})
    return Brief(kind=spec.KIND, spec=fields, members=members, channels=channels)


def _finite(matrix: Floats) -> Floats:
    if not np.isfinite(matrix).all():
        raise InputError("The matrix has null distances, so it cannot be analysed. Use emd or jensen_shannon.")
    return matrix


def phases(brief: Brief, context: Context) -> Phases:
    spec, members = AnalysisSpec.model_validate(brief.spec), brief.members
    names, n = [member.name for member in members], len(members)
    tested = {role: key for role, key in (("group", spec.group), ("batch", spec.batch)) if key}
    test = as_groups(values_of(members, spec.strata)) if spec.strata else None, spec.permutations, spec.seed

    def shape(_: int) -> Bundle:
        matrix = _finite(context.matrix())
        return {"ordination": ordination(matrix, spec.axes), "dendrogram": dendrogram(matrix, names, spec.linkage)}

    def tests(_: int) -> Bundle:
        matrix, outcome = _finite(context.matrix()), spec.outcome or spec.group
        found = {
            role: {"key": key} | groups.permanova(matrix, grouping(members, key), *test) for role, key in tested.items()
        }
        variation = groups.assay_variation(matrix, grouping(members, spec.batch), *test) if spec.batch else None
        agreement = groups.neighbor_agreement(matrix, values_of(members, outcome)) if outcome else {}
        fixed = (row["key"] for row in found.values() if spec.permutations and row["p_value"] != row["p_value"])
        warnings = notice_if(
            fixed, "constant_in_strata", f"There is no p-value for a key that never varies within '{spec.strata}'"
        )
        if (
            len(tested) == 2
            and (v := groups.association(*(grouping(members, key) for key in tested.values()))) >= CONFOUNDED
        ):
            message = (
                f"'{spec.group}' and '{spec.batch}' are confounded (Cramér's V is {v:.2f}), so a difference between "
                "groups may be a difference between batches."
            )
            warnings.append(Notice(code="confounded", message=message))
        blank = {"neighbor_correlation": None, "neighbor_accuracy": None}
        return {"permanova": found, "assay_variation": variation, "warnings": warnings} | blank | agreement

    def assemble(_: int) -> Bundle:
        own = {"spec": brief.spec, "samples": [m.id for m in members], "names": names, "channels": brief.channels}
        return own | context.output("shape", 0) | context.output("tests", 0)

    return [
        [
            Stage("shape", 1, shape, 2e-10 * n**3),
            Stage("tests", 1, tests, n * (3e-10 * n + 1e-7) * 3 * spec.permutations),
        ],
        [Stage("assemble", 1, assemble, 0)],
    ]
