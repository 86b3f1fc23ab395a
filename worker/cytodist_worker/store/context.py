"""What a stored job's tasks can reach."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from cytodist import bundle
from cytodist.analysis.library import Library
from cytodist.bundle import Bundle
from cytodist.errors import ConflictError
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.local import Outputs
from cytodist.pipeline.model import VERSION, Brief, Cache
from cytodist.sample import Events, Metadata, SampleInfo
from cytodist_worker.store.files import missing
from cytodist_worker.store.project import Project
from cytodist_worker.store.references import load_library

SOURCE_DELETED = "The reference or job that this job reads was deleted in the meantime."


class LostOutputError(Exception):
    """The ledger says that a task is done, but its file is gone: the job ended, or a backup was restored."""


def source_of(project: Project, brief: Brief) -> Path | None:
    """Return the file that a job reads: a reference, or another job's bins or matrix."""
    if job := brief.spec.get("job"):
        return project.jobs.library_path(job) if brief.frozen else project.jobs.matrix_path(job)
    return project.references.library_path(brief.spec["reference"]) if brief.frozen else None


class InlineContext:
    """For a job that runs at once, and keeps its tasks' outputs in memory."""

    def __init__(self, project: Project, id: str, brief: Brief) -> None:
        self.project, self.id, self.brief = project, id, brief
        self.cache: Cache = project.cache
        self.source = source_of(project, brief)
        self.outputs: Outputs = {}

    def events(self, member: SampleInfo) -> Events:
        try:
            return self.project.samples.events(member.hash)
        except FileNotFoundError:
            raise ConflictError(f"The data of '{member.name}' is gone. Upload it again.") from None

    def gate_file(self, name: str) -> Path:
        return self.project.gates.path(name)

    def output(self, stage: str, task: int) -> Bundle:
        return self.outputs[stage, task]

    def _existing_source(self) -> Path:
        if not (self.source and self.source.exists()):
            raise ConflictError(SOURCE_DELETED)
        return self.source

    @cached_property
    def _library(self) -> Library:
        return load_library(self._existing_source())

    def library(self) -> Library:
        return self._library

    def matrix(self) -> Floats:
        return np.asarray(np.load(self._existing_source()))

    def metadata(self, member: SampleInfo) -> Metadata:
        return self.project.sample_metadata(member.id)

    def is_wanted(self) -> bool:
        """Tell whether the job has been neither ended nor deleted."""
        return True

    def keep_library(self, change: Callable[[Library | None], Library]) -> str:
        project, id = self.project, str(self.brief.spec.get("reference") or self.id)
        with project.lock("libraries"):
            existed = project.references.exists(id)
            library = change(project.references.library(id) if existed else None)
            data = library.dumps()
            with project.lock():
                if existed != project.references.exists(id) or not self.is_wanted():
                    raise missing("reference", id)
                project.require_samples(self.brief.members)
                record = project.references.record_for(id, library)
                with project.reference_index.adding([record]):
                    project.references.put(record, data)
        return id


class QueuedContext(InlineContext):
    """For a job on the workers, whose tasks' outputs are files in its folder."""

    def __init__(self, project: Project, id: str) -> None:
        self.work = project.jobs.folder(id) / "work"
        super().__init__(project, id, Brief.model_validate_json((self.work / "brief.json").read_bytes()))
        self.source = self.work / "source"
        self._pending = project.mark(project.directory.pending, id)

    def is_wanted(self) -> bool:
        return self._pending.exists()

    def _path(self, stage: str, task: int) -> Path:
        return self.work / f"{stage}.{task}.v{VERSION}"

    def has_output(self, stage: str, task: int) -> bool:
        return self._path(stage, task).exists()

    def put_output(self, stage: str, task: int, output: Bundle) -> None:
        self.project.scratch.write(self._path(stage, task), bundle.dumps(output), durable=False)

    def output(self, stage: str, task: int) -> Bundle:
        try:
            return bundle.loads(self._path(stage, task).read_bytes())
        except FileNotFoundError:
            raise LostOutputError from None
