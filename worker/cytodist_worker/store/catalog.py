"""Look up what a request names in one project."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from cytodist.analysis.library import LibraryOutline
from cytodist.errors import InputError
from cytodist.pipeline.resolved import FittedRecipe
from cytodist.results import DistancesResult
from cytodist.sample import DescribedSample, Metadata
from cytodist.specs.recipe import FrozenRecipe
from cytodist_worker.store.project import Project

T = TypeVar("T")


class ParserPool(Protocol):
    def call(self, what: str, function: Callable[[], T]) -> T:
        """Call a function in another process. If that process stops, the refusal names `what` it was reading."""


class ProjectCatalog:
    def __init__(self, project: Project, parsers: ParserPool) -> None:
        self.project, self.parsers, self.limits = project, parsers, project.limits

    def run_parser(self, call: Callable[[], T]) -> T:
        return self.parsers.call("prepare", call)

    def sample_metadata(self, sample: str) -> Metadata:
        return self.project.sample_metadata(sample)

    def describe(self, sample: str) -> DescribedSample:
        return self.project.samples.get(sample).described()

    def gate_file(self, name: str) -> Path:
        return self.project.gates.path(name)

    def outline(self, reference: str) -> LibraryOutline:
        return self.project.references.get(reference)

    def distances(self, job: str) -> DistancesResult:
        result = self.project.jobs.result(self.project.succeeded(job))
        if not isinstance(result, DistancesResult):
            raise InputError(f"Job {job} is of the kind '{result.kind}', so it has no matrix. Name a distances job.")
        return result

    def recipe_of(self, job: str) -> FrozenRecipe:
        try:
            return FittedRecipe.load(self.project.jobs.recipe_path(job)).frozen
        except FileNotFoundError:
            raise InputError(f"Job {job} has not kept its bins. Send its spec again, and use the new job.") from None
