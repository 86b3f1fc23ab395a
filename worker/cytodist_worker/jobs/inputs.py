"""What the tasks of a stored job can read."""

from collections.abc import Sequence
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
from cytodist.pipeline.resolved import FittedRecipe, ResolvedJob, samples_read_by
from cytodist.pipeline.schedule import Stage, TaskOutputs, Unsuited
from cytodist.sample import Events, SampleInfo
from cytodist.summaries.types import Model
from cytodist_worker import libraries
from cytodist_worker.backend import Project
from cytodist_worker.records import gates, sample_data, samples
from cytodist_worker.records.jobs import Source
from cytodist_worker.storage.blobs import WORK_FOLDER, Blobs, MissingBlobError

T = TypeVar("T")
RESOLVED_JOB: TypeAdapter[ResolvedJob] = TypeAdapter(ResolvedJob)
_OUTPUT, _UNSUITED = b"+", b"-"
"""The first byte of a task's blob says which of the two it holds."""


class LostOutputError(Exception):
    """A finished task's output is gone, because its job has ended or a backup has been restored."""


class BlobOutputs(TaskOutputs):
    """Keeps the output of each task in a blob, where every worker can read it."""

    def __init__(self, blobs: Blobs, job: str) -> None:
        self._blobs, self._folder = blobs, f"{WORK_FOLDER}/{job}"

    def _key(self, stage: Stage[object], task: int) -> str:
        return f"{self._folder}/{stage.name}.{task}.v{VERSION}"

    def save(self, stage: Stage[object], task: int, output: object) -> None:
        self._blobs.put(
            self._key(stage, task), (_UNSUITED if isinstance(output, Unsuited) else _OUTPUT) + encode(output)
        )

    def _load(self, stage: Stage[T], task: int) -> T | Unsuited:
        try:
            data = memoryview(self._blobs.read(self._key(stage, task)))
        except MissingBlobError:
            raise LostOutputError from None
        return decode(data[1:], Unsuited) if data[:1] == _UNSUITED else decode(data[1:], stage.output_type)


class StoredInputs:
    """The `TaskInputs` of a job in the service."""

    min_task_seconds = 0.08

    def __init__(self, project: Project, id: str, job: ResolvedJob, source: Source, outputs: TaskOutputs) -> None:
        self._project, self._id, self.job, self.source, self.outputs = project, id, job, source, outputs
        self.cache: Cache = project.cache

    @cached_property
    def _event_blobs(self) -> dict[str, sample_data.EventBlobs]:
        with self._project.reading() as tx:
            return sample_data.event_blobs(tx, list({sample.hash for sample in samples_read_by(self.job)}))

    def events(self, sample: SampleInfo) -> Events:
        if sample.hash not in self._event_blobs:
            raise ConflictError(f"The data of '{sample.name}' is gone. Upload it again.")
        return self._event_blobs[sample.hash].load(self._project.blobs)

    def gate_file(self, name: str) -> Path:
        with self._project.reading() as tx:
            key = gates.get(tx, name).blob
        return self._project.blobs.path(key)

    @cached_property
    def _library(self) -> Library:
        assert self.source.reference and self.source.revision
        return libraries.load(self._project, self.source.reference, self.source.revision)

    def library(self) -> Library:
        return self._library

    def frozen_model(self) -> Model:
        if self.source.blob:
            return FittedRecipe.load(self._project.blobs.path(self.source.blob)).model
        return self._library.model

    def matrix(self) -> Floats:
        assert self.source.blob
        return np.asarray(np.load(self._project.blobs.path(self.source.blob)))

    def current_members(self, members: Sequence[SampleInfo]) -> list[SampleInfo]:
        """A former member that has been deleted keeps the name and the metadata with which it was added."""
        with self._project.reading() as tx:
            found = samples.records(tx, [member.id for member in members])
        current = ((member, found.get(member.id, member)) for member in members)
        return [member.model_copy(update={"name": own.name, "metadata": own.metadata}) for member, own in current]

    def new_reference_id(self, name: str) -> str:
        """A new reference gets the id of the job that builds it."""
        return self._id
