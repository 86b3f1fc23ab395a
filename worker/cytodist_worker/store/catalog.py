"""Look up what a request names in one project."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from cytodist.analysis.library import FrozenRecipe, LibraryOutline
from cytodist.bundle import Bundle
from cytodist.errors import InputError
from cytodist.prepare.recipe import DescribedSample
from cytodist.sample import Metadata
from cytodist_worker.store.project import Project
from cytodist_worker.store.references import load_library

T = TypeVar("T")


class ParserPool(Protocol):
    def call(self, what: str, function: Callable[[], T]) -> T:
        """Call a function in another process. If that process stops, the refusal names `what` it was reading."""


class ProjectCatalog:
    def __init__(self, project: Project, parsers: ParserPool) -> None:
        self.project, self.parsers, self.limits = project, parsers, project.limits

    def run_parser(self, call: Callable[[], T]) -> T:
        return self.parsers.call("the request's tables and gate files", call)

    def sample_metadata(self, sample: str) -> Metadata:
        return self.project.sample_metadata(sample)

    def describe(self, sample: str) -> DescribedSample:
        return self.project.samples.get(sample).described()

    def gate_file(self, name: str) -> Path:
        return self.project.gates.path(name)

    def outline(self, reference: str) -> LibraryOutline:
        return self.project.references.get(reference)

    def distances(self, job: str) -> Bundle:
        record = self.project.succeeded(job)
        if record.kind != "distances":
            raise InputError(f"Job {job} is of the kind '{record.kind}', so it has no matrix. Name a distances job.")
        return self.project.jobs.result(job)

    def frozen_of(self, job: str) -> FrozenRecipe:
        try:
            return load_library(self.project.jobs.library_path(job)).frozen
        except FileNotFoundError:
            raise InputError(f"Job {job} has not kept its bins. Send its spec again, and use the new job.") from None
