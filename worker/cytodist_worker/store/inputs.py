"""What the tasks of a stored job can read."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter

from cytodist.analysis.library import Library
from cytodist.errors import ConflictError
from cytodist.numeric.arrays import Floats
from cytodist.pipeline.cache import VERSION, Cache
from cytodist.pipeline.encoding import decode, encode
from cytodist.pipeline.resolved import (
    AdditionJob,
    AnalysisJob,
    DistancesJob,
    ExplanationJob,
    FittedRecipe,
    NeighborsJob,
    ResolvedJob,
    samples_read_by,
)
from cytodist.pipeline.schedule import Stage, TaskOutputs, Unsuited
from cytodist.sample import Events, Metadata, SampleInfo
from cytodist.summaries.types import Model
from cytodist_worker.store.files import Scratch, missing
from cytodist_worker.store.project import Project
from cytodist_worker.store.references import load_library

T = TypeVar("T")
SOURCE_DELETED = "The reference or job that this job reads was deleted in the meantime."
RESOLVED_JOB: TypeAdapter[ResolvedJob] = TypeAdapter(ResolvedJob)
RESOLVED_FILE, SOURCE_LINK = "resolved.json", "source"
"""In a queued job's work folder: the resolved job, and its link to the file that `source_of` names."""
_OUTPUT, _UNSUITED = b"+", b"-"
"""The first byte of a task's file says which of the two it holds."""


class LostOutputError(Exception):
    """Redis says that a task is done, but its file is gone: the job has ended, or a backup was restored."""


def source_of(project: Project, job: ResolvedJob) -> Path | None:
    """Return the stored file that a job reads: another job's matrix or bins, or a reference."""
    if isinstance(job, AnalysisJob):
        return project.jobs.matrix_path(job.spec.job)
    if isinstance(job, ExplanationJob) and job.spec.job:
        return project.jobs.recipe_path(job.spec.job)
    if isinstance(job, DistancesJob | ExplanationJob | NeighborsJob | AdditionJob) and job.spec.reference:
        return project.references.library_path(job.spec.reference)
    return None


class InlineInputs:
    """For a job that the API runs at once. The outputs of its tasks stay in memory."""

    def __init__(self, project: Project, id: str, job: ResolvedJob) -> None:
        self.project, self.id, self.job = project, id, job
        self.cache: Cache = project.cache
        self.outputs = TaskOutputs()
        self._source = source_of(project, job)

    def events(self, sample: SampleInfo) -> Events:
        try:
            return self.project.samples.events(sample.hash)
        except FileNotFoundError:
            raise ConflictError(f"The data of '{sample.name}' is gone. Upload it again.") from None

    def gate_file(self, name: str) -> Path:
        return self.project.gates.path(name)

    def _existing_source(self) -> Path:
        if not (self._source and self._source.exists()):
            raise ConflictError(SOURCE_DELETED)
        return self._source

    @cached_property
    def _library(self) -> Library:
        return load_library(self._existing_source())

    def library(self) -> Library:
        return self._library

    def frozen_model(self) -> Model:
        if isinstance(self.job, ExplanationJob) and self.job.spec.job:
            return FittedRecipe.load(self._existing_source()).model
        return self._library.model

    def matrix(self) -> Floats:
        return np.asarray(np.load(self._existing_source()))

    def member_metadata(self, member: SampleInfo) -> Metadata:
        return self.project.sample_metadata(member.id)

    def is_wanted(self) -> bool:
        """Tell whether the job has been neither ended nor deleted."""
        return True

    def save_library(self, change: Callable[[Library | None], Library]) -> str:
        """A new reference gets the id of the job that builds it."""
        project, id = self.project, self.job.spec.reference if isinstance(self.job, AdditionJob) else self.id
        with project.lock("libraries"):
            existed = project.references.exists(id)
            library = change(project.references.library(id) if existed else None)
            data = library.to_bytes()
            with project.lock():
                if existed != project.references.exists(id) or not self.is_wanted():
                    raise missing("reference", id)
                project.require_samples(samples_read_by(self.job))
                record = project.references.record_for(id, library)
                with project.reference_index.adding([record]):
                    project.references.put(record, data)
        return id


class DiskOutputs(TaskOutputs):
    """Keeps the output of each task in a file, where every worker can read it."""

    def __init__(self, folder: Path, scratch: Scratch) -> None:
        self._folder, self._scratch = folder, scratch

    def _path(self, stage: Stage[object], task: int) -> Path:
        return self._folder / f"{stage.name}.{task}.v{VERSION}"

    def has(self, stage: Stage[object], task: int) -> bool:
        return self._path(stage, task).exists()

    def save(self, stage: Stage[object], task: int, output: object) -> None:
        data = (_UNSUITED if isinstance(output, Unsuited) else _OUTPUT) + encode(output)
        self._scratch.write(self._path(stage, task), data, durable=False)

    def _load(self, stage: Stage[T], task: int) -> T | Unsuited:
        try:
            data = memoryview(self._path(stage, task).read_bytes())
        except FileNotFoundError:
            raise LostOutputError from None
        return decode(data[1:], Unsuited) if data[:1] == _UNSUITED else decode(data[1:], stage.output_type)


class QueuedInputs(InlineInputs):
    """For a job on the workers. It reads its source through a link of its own, which outlives a deletion."""

    outputs: DiskOutputs

    def __init__(self, project: Project, id: str) -> None:
        work = project.jobs.work_folder(id)
        super().__init__(project, id, RESOLVED_JOB.validate_json((work / RESOLVED_FILE).read_bytes()))
        self.outputs, self._source = DiskOutputs(work, project.scratch), work / SOURCE_LINK
        self._pending = project.marker(project.directory.pending, id)

    def is_wanted(self) -> bool:
        return self._pending.exists()
