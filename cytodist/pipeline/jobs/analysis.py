"""Find which samples of a finished matrix are alike, and test whether that is due to batch or to biology."""

import numpy as np
from msgspec import Struct

from cytodist import __version__
from cytodist.analysis.group_tests import GroupTests, TestOutcomes
from cytodist.analysis.groups import testable_groups
from cytodist.analysis.structure import dendrogram, ordination
from cytodist.errors import InputError
from cytodist.metadata import outcomes_of, repeated_subject_warnings, values_of
from cytodist.numeric.arrays import Floats
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import AnalysisJob, JobOutput
from cytodist.pipeline.schedule import Schedule, Stage
from cytodist.results.analysis import AnalysisResult, Dendrogram, Ordination
from cytodist.results.distances import DistancesResult
from cytodist.sample import SampleLabel
from cytodist.specs.jobs import AnalysisSpec
from cytodist.specs.summaries import Drawn, PureEvents


class Structure(Struct):
    ordination: Ordination
    dendrogram: Dendrogram


def _rows_of(result: DistancesResult, catalog: Catalog) -> list[SampleLabel]:
    """Return the samples of a matrix, each with the number of events that its distances were computed from."""
    summary = result.recipe.summary
    drawn = summary.count if isinstance(summary, PureEvents | Drawn) else None
    caps = [cap for cap in (result.request.depth, drawn) if isinstance(cap, int)]
    rows = zip(result.samples, result.names, result.events, catalog.current_metadata(result.samples), strict=True)
    return [SampleLabel(id=id, name=name, events=min([events, *caps]), metadata=own) for id, name, events, own in rows]


def resolve(spec: AnalysisSpec, catalog: Catalog) -> AnalysisJob:
    result = catalog.distances(spec.job)
    if result.against or len(result.samples) < 2:
        raise InputError("An analysis needs a square matrix of at least two samples: distances without 'against'.")
    rows = _rows_of(result, catalog)
    catalog.limits.check("max_memory_bytes", 64 * len(rows) ** 2, "The analysis would need about {} bytes")
    for key in filter(None, (spec.strata, spec.subject)):
        values_of(rows, key)
    if spec.outcome:
        outcomes_of(rows, spec.outcome)
    for key in filter(None, (spec.group, spec.batch)):
        testable_groups(rows, key)
    assumes_independence = spec.group and not spec.subject
    warnings = repeated_subject_warnings(rows, (spec.group, spec.batch, spec.strata)) if assumes_independence else []
    return AnalysisJob(
        spec=spec,
        rows=rows,
        channels=result.channels,
        noise_floors=result.noise_floor or [],
        removed=result.removed,
        warnings=warnings,
        provenance=result.provenance,
    )


class AnalysisRun:
    """The stages of an analysis. One ordinates and clusters the samples, while the other runs the tests."""

    def __init__(self, job: AnalysisJob, inputs: TaskInputs) -> None:
        self.job, self.inputs, self.names = job, inputs, [row.name for row in job.rows]
        count, permutations = len(job.rows), job.spec.permutations
        self.structure = Stage("structure", Structure, 1, self._find_structure, estimates.ordination_seconds(count))
        self.testing = Stage("tests", TestOutcomes, 1, self._test, estimates.group_test_seconds(count, permutations))

    def schedule(self) -> Schedule:
        return Schedule([[self.structure, self.testing]], self._assemble)

    def _matrix(self) -> Floats:
        if not np.isfinite(matrix := self.inputs.matrix()).all():
            raise InputError("The matrix has null distances, so it cannot be analysed. Use emd or jensen_shannon.")
        return matrix

    def _find_structure(self, _: int) -> Structure:
        matrix, spec = self._matrix(), self.job.spec
        return Structure(ordination(matrix, spec.axes), dendrogram(matrix, self.names, spec.linkage))

    def _test(self, _: int) -> TestOutcomes:
        return GroupTests(
            self.job.spec, self.job.rows, self._matrix(), np.array(self.job.noise_floors, np.float64)
        ).run()

    def _assemble(self) -> JobOutput:
        structure, tests = self.inputs.outputs.get(self.structure), self.inputs.outputs.get(self.testing)
        result = AnalysisResult(
            kind="analysis",
            spec=self.job.spec.as_json(),
            samples=[row.id for row in self.job.rows],
            names=self.names,
            channels=self.job.channels,
            warnings=self.job.warnings + tests.warnings,
            provenance=self.job.provenance | {"version": __version__},
            removed=self.job.removed,
            ordination=structure.ordination,
            dendrogram=structure.dendrogram,
            permanova=tests.permanova,
            assay_variation=tests.assay_variation,
            neighbor_correlation=tests.neighbors.correlation,
            neighbor_accuracy=tests.neighbors.accuracy,
        )
        return JobOutput(result)
