"""Look up what a request names in one project."""

from collections.abc import Sequence
from pathlib import Path

from cytodist.analysis.library import LibraryOutline
from cytodist.errors import InputError
from cytodist.pipeline import resolved
from cytodist.results import DistancesResult
from cytodist.sample import DescribedSample, Metadata, SampleInfo
from cytodist.specs.recipe import FrozenRecipe
from cytodist_worker.backend import Project
from cytodist_worker.jobs import results
from cytodist_worker.records import gates, jobs, references, samples
from cytodist_worker.records.jobs import Source
from cytodist_worker.records.transaction import Transaction


class ProjectCatalog:
    """The `Catalog` for one request."""

    def __init__(self, project: Project, tx: Transaction) -> None:
        self._project, self._tx, self.limits = project, tx, project.store.limits
        self._revision: int | None = None

    def describe(self, ids: Sequence[str], /) -> list[DescribedSample]:
        return [sample.described() for sample in samples.get_all(self._tx, ids)]

    def current_metadata(self, ids: Sequence[str], /) -> list[Metadata]:
        return samples.current_metadata(self._tx, ids)

    def gate_file(self, name: str) -> Path:
        return self._project.blobs.path(gates.get(self._tx, name).blob)

    def outline(self, reference: str, revision: int | None = None) -> LibraryOutline:
        record = references.get(self._tx, reference)
        self._revision = revision or record.revision
        return references.outline(self._tx, record, self._revision)

    def member_ids(self, reference: str) -> list[str]:
        latest = references.get(self._tx, reference).revision
        return [member.sample for member in references.members_of(self._tx, reference, latest)]

    def member(self, id: str) -> SampleInfo:
        return samples.get(self._tx, id).described().info

    def distances(self, job: str) -> DistancesResult:
        result = results.load(self._project, jobs.get(self._tx, job))
        if not isinstance(result, DistancesResult):
            raise InputError(f"Job {job} is of the kind '{result.kind}', so it has no matrix. Name a distances job.")
        return result

    def recipe_of(self, job: str) -> FrozenRecipe:
        if not (recipe := jobs.get(self._tx, job).result_blobs().recipe):
            raise InputError(f"Job {job} has not kept its bins. Send its spec again, and use the new job.")
        return resolved.FittedRecipe.load(self._project.blobs.path(recipe)).frozen

    def source_of(self, job: resolved.ResolvedJob) -> Source:
        """Say what a job that was resolved with this catalog reads."""
        if earlier := resolved.earlier_job_of(job):
            blobs = jobs.get(self._tx, earlier).result_blobs()
            return Source(blob=blobs.matrix if isinstance(job, resolved.AnalysisJob) else blobs.recipe)
        if reference := resolved.reference_of(job):
            return Source(reference=reference, revision=self._revision)
        return Source()
