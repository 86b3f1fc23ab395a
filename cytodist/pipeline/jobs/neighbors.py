"""Find each sample's nearest members of a reference."""

import numpy as np
from msgspec import Struct

from cytodist.analysis.search import search
from cytodist.analysis.verdict import library_warnings, outlier_limits, predict
from cytodist.errors import PreparationError
from cytodist.metadata import check_spellings, value_of
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.resolved import JobOutput, NeighborsJob
from cytodist.pipeline.resolving import reference_cohort
from cytodist.pipeline.schedule import Schedule, Stage, batches
from cytodist.pipeline.stages.preparing import Preparing
from cytodist.pipeline.stages.summarising import Summarising
from cytodist.prepare.compensation import was_found_compensated
from cytodist.results.distances import PairStats
from cytodist.results.references import Neighbor, NeighborsResult, Query
from cytodist.specs.jobs import NeighborsSpec
from cytodist.text.messages import Notice, warn_about

NO_DRIFT = Notice(
    code="no_drift",
    message="Drift is null, because the reference has only one distinct member, or was built by cytodist 0.1 "
    "and must be rebuilt to measure drift.",
)


class Answer(Struct):
    query: Query
    pairs_solved: int


def resolve(spec: NeighborsSpec, catalog: Catalog) -> NeighborsJob:
    library = catalog.outline(spec.reference, spec.revision)
    cohort = reference_cohort(library, spec.samples, spec.prepare, catalog)
    neighbors = len(spec.samples) * min(spec.k, library.size)
    catalog.limits.check("max_memory_bytes", 600 * neighbors, "The result would need about {} bytes")
    spec = spec.model_copy(update={"revision": library.revision})
    return NeighborsJob(spec=spec, cohort=cohort, library_size=library.size)


class NeighborsRun:
    """The stages of a search for neighbours: summarise each query, and then search the reference for it."""

    def __init__(self, job: NeighborsJob, inputs: TaskInputs) -> None:
        self.spec, self.cohort, self.inputs = job.spec, job.cohort, inputs
        frozen = job.cohort.frozen
        assert frozen
        self.preparing = Preparing(job.cohort, inputs)
        self.summarising = Summarising.for_library(self.preparing, frozen.summary, frozen.metric)
        each = self.summarising.costs.search_seconds(frozen.metric, job.library_size, job.spec.k)
        seconds = [each] * len(job.cohort.samples)
        self.batches = batches(seconds, inputs.min_task_seconds)
        self.searching = Stage("search", list[Answer], len(self.batches), self._search, sum(seconds))

    def schedule(self) -> Schedule:
        return Schedule([*self.preparing.phases(), *self.summarising.phases(), [self.searching]], self._assemble)

    def _search(self, task: int) -> list[Answer]:
        return [self._answer(index) for index in self.batches[task]]

    def _answer(self, index: int) -> Answer:
        library, info, key = self.inputs.library(), self.cohort.samples[index], self.spec.predict
        [sample] = self.summarising.summarised([index])
        if library.is_from_format_1 and was_found_compensated(sample.report):
            raise PreparationError(
                f"'{info.name}' is compensated already. The reference was built by cytodist 0.1, which compensated "
                "such files twice, so the two cannot be compared. Build the reference anew."
            )
        distances = search(library, sample.summary, self.spec.k)
        solved = np.flatnonzero(np.isfinite(distances))
        nearest = solved[np.argsort(distances[solved], kind="stable")[: self.spec.k]]
        members = self.inputs.current_members([library.members[member] for member in nearest])
        values = [value_of(member.metadata, key) for member in members] if key else []
        check_spellings(filter(None, values), key or "")
        query: Query = {
            "sample": info.id,
            "name": info.name,
            "neighbors": [
                Neighbor(sample=member.id, name=member.name, distance=distance)
                for member, distance in zip(members, distances[nearest].tolist(), strict=True)
            ],
            **outlier_limits(library).judge(sample, float(distances.min())),
            **predict(values),
        }
        return Answer(query, len(solved))

    def _warnings(self, queries: list[Query]) -> list[Notice]:
        members = (q["name"] for q in queries if any(near["sample"] == q["sample"] for near in q["neighbors"]))
        warnings = warn_about(
            members, "own_neighbor", "These samples are members of the reference, and so are their own neighbours"
        )
        if key := self.spec.predict:
            unknown = (query["name"] for query in queries if query["prediction"] is None)
            unlike = (query["name"] for query in queries if query["unlike_any"])
            warnings += warn_about(
                unknown, "no_prediction", f"No neighbour of these samples has the metadata key '{key}'"
            )
            warnings += warn_about(
                unlike, "unlike_any", "These samples are unlike any member, so do not rely on their prediction"
            )
        return warnings + library_warnings(self.inputs.library()) + ([] if queries[0]["drift"] else [NO_DRIFT])

    def _assemble(self) -> JobOutput:
        answers = [answer for batch in self.inputs.outputs.all(self.searching) for answer in batch]
        limits, solved = outlier_limits(self.inputs.library()), sum(answer.pairs_solved for answer in answers)
        cached = self.summarising.cached_count
        result = NeighborsResult(
            kind="neighbors",
            spec=self.spec.as_json(),
            **self.summarising.common_fields(),
            markers=self.cohort.preparation.markers,
            noise_floor=self.summarising.noise_floors(),
            queries=[answer.query for answer in answers],
            distance_limit=limits.max_distance,
            drift_limit=limits.drift.max_z if limits.drift else np.nan,
            stats=PairStats(pairs_solved=solved, pairs_cached=0, pairs_reused=0, summaries_cached=cached),
        )
        result.warnings += self._warnings(result.queries)
        return JobOutput(result)
