"""Run jobs on samples in memory. `InMemoryStore` is both the `Catalog` and the `TaskInputs` of such a job."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeVar

from numpy.typing import ArrayLike

from cytodist import pipeline
from cytodist.analysis.library import Library, LibraryOutline
from cytodist.errors import InputError
from cytodist.io.files import from_anndata, from_array
from cytodist.limits import DEFAULT_LIMITS
from cytodist.numeric.arrays import Floats
from cytodist.pipeline import threads
from cytodist.pipeline.cache import Cache
from cytodist.pipeline.identity import matching_ids
from cytodist.pipeline.local_results import LocalDistances, LocalPreparation, keep_samples
from cytodist.pipeline.schedule import TaskOutputs
from cytodist.results import AnyResult, DistancesResult
from cytodist.sample import DescribedSample, Events, Metadata, Sample, SampleInfo
from cytodist.specs.arguments import Progress
from cytodist.specs.jobs import AnyJobSpec
from cytodist.specs.recipe import FrozenRecipe
from cytodist.summaries.types import Model, expect

R = TypeVar("R", bound=AnyResult)


def checked_distances(result: object) -> DistancesResult:
    """Return the argument if it is a result of `distances`, and otherwise raise InputError."""
    if not isinstance(result, DistancesResult):
        raise InputError(f"Expected the whole result that `distances` returned, but got {type(result).__name__}.")
    return result


def _checked_library(reference: object) -> Library:
    if not isinstance(reference, Library):
        raise InputError("Without a server, a reference is what build_reference or Library.load returns.")
    return reference


def _as_sample(given: Sample | ArrayLike, number: int) -> Sample:
    if isinstance(given, str | PathLike | dict):
        raise InputError(
            f"Sample {number} is neither a Sample nor an array. Read a file with cytodist.read first. For a sample "
            "that was uploaded, use the Client."
        )
    if isinstance(given, list) and given and isinstance(given[0], Sample):
        raise InputError(f"Sample {number} is a list of samples, as cytodist.read returns. Join such lists into one.")
    return given if isinstance(given, Sample) else from_array(given, name=str(number))


class InMemoryStore:
    """The data that one library call works on: samples, and perhaps a reference or an earlier result of `distances`.

    A sample's id is its name, with a number after it if that name is taken.
    """

    limits, cache, min_task_seconds = DEFAULT_LIMITS, Cache(), 0.01

    def __init__(self, reference: Library | None = None, earlier: DistancesResult | None = None) -> None:
        self._reference = None if reference is None else _checked_library(reference)
        self._earlier = None if earlier is None else checked_distances(earlier)
        self.outputs = TaskOutputs()
        self.samples: dict[str, Sample] = {}
        self.row_metadata: dict[str, Metadata] = {}
        """The metadata of the earlier matrix's samples, by id."""
        self._known_hashes = {member.id: member.hash for member in reference.members} if reference else {}

    def _is_free(self, id: str, sample: Sample) -> bool:
        """Tell whether the sample can have this id without clashing with another sample or with a known one."""
        return self.samples.get(id, sample) is sample and self._known_hashes.get(id, sample.hash) == sample.hash

    def add(self, samples: Iterable[Sample | ArrayLike]) -> list[str]:
        """Store samples or plain arrays, and return their ids."""
        ids = []
        for given in from_anndata(samples) if hasattr(samples, "obs_names") else samples:
            sample = _as_sample(given, len(self.samples) + 1)
            id, count = sample.name, 1
            while not self._is_free(id, sample):
                count += 1
                id = f"{sample.name} ({count})"
            self.samples[id] = sample
            ids.append(id)
        return ids

    def add_known(self, samples: Iterable[Sample | ArrayLike], known: Sequence[SampleInfo]) -> list[str]:
        """Like `add`, but a sample that holds the same data as one in `known` gets the known sample's id and name."""
        given = [_as_sample(sample, number) for number, sample in enumerate(samples, 1)]
        ids, by_id = matching_ids(given, known, may_repeat=True), {info.id: info for info in known}
        self._known_hashes |= {info.id: info.hash for info in known}
        for id, sample in zip(ids, given, strict=True):
            if id:
                self.samples[id] = replace(sample, name=by_id[id].name, metadata=by_id[id].metadata | sample.metadata)
        return [id or self.add([sample])[0] for id, sample in zip(ids, given, strict=True)]

    def run(self, spec: AnyJobSpec, kind: type[R], thread_count: int | None, progress: Progress | None) -> R:
        """Resolve a request, schedule its tasks, run them on threads, and return the result, whose class is `kind`."""
        if thread_count and thread_count < 0:
            raise InputError(f"threads cannot be negative, but is {thread_count}.")
        job = pipeline.resolve(spec, self)
        schedule = pipeline.schedule(job, self)
        result, fitted, library, tables = threads.run(schedule, self.outputs, thread_count or threads.cores(), progress)
        self.outputs, self._reference = TaskOutputs(), library or self._reference
        result = result.with_plain_values()
        if fitted:
            result = LocalDistances(result, fitted)
        if tables:
            result = LocalPreparation(result, tables(), [self.samples[id].metadata for id in result.samples])
        keep_samples(result, [self._info(id).model_copy(update={"metadata": {}}) for id in self.samples])
        return expect(result, kind)

    def _info(self, id: str) -> SampleInfo:
        own = self.samples[id]
        sha256 = own.source.sha256 if own.source else None
        return SampleInfo(
            id=id, name=own.name, hash=own.hash, events=own.header.events, metadata=own.metadata, sha256=sha256
        )

    # The Catalog protocol.

    def describe(self, samples: Sequence[str]) -> list[DescribedSample]:
        return [DescribedSample(self._info(id), self.samples[id].header, self.samples[id].file) for id in samples]

    def gate_file(self, name: str) -> Path:
        if not Path(name).is_file():
            raise InputError(f"There is no gate file '{name}'.")
        return Path(name)

    def outline(self, reference: str, revision: int | None = None) -> LibraryOutline:
        return self.library().outline

    def member_ids(self, reference: str) -> list[str]:
        return [member.id for member in self.library().members]

    def member(self, id: str) -> SampleInfo:
        return next(member for member in self.library().members if member.id == id)

    def distances(self, job: str) -> DistancesResult:
        return expect(self._earlier, DistancesResult)

    def recipe_of(self, job: str) -> FrozenRecipe:
        return expect(self._earlier, LocalDistances).fitted.frozen

    def current_metadata(self, samples: Sequence[str]) -> list[Metadata]:
        return [self.row_metadata.get(id, {}) for id in samples]

    # The TaskInputs protocol.

    def events(self, sample: SampleInfo) -> Events:
        return self.samples[sample.id].events

    def library(self) -> Library:
        return _checked_library(self._reference)

    def frozen_model(self) -> Model:
        return self._earlier.fitted.model if isinstance(self._earlier, LocalDistances) else self.library().model

    def matrix(self) -> Floats:
        return expect(self._earlier, DistancesResult).matrix

    def current_members(self, members: Sequence[SampleInfo]) -> list[SampleInfo]:
        return list(members)

    def new_reference_id(self, name: str) -> str:
        return name
