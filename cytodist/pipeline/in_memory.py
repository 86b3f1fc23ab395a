"""Jobs on samples in memory: the catalogue and context that stand in for a service's store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from cytodist import pipeline as jobs
from cytodist.analysis.library import FrozenRecipe, Library, LibraryOutline
from cytodist.bundle import Bundle
from cytodist.errors import InputError
from cytodist.io.files import from_array
from cytodist.limits import DEFAULT_LIMITS
from cytodist.numeric.arrays import Floats
from cytodist.pipeline import local
from cytodist.pipeline.identity import matching_ids
from cytodist.pipeline.model import Cache, T
from cytodist.prepare.recipe import DescribedSample
from cytodist.results import Result
from cytodist.sample import Events, Metadata, Sample, SampleInfo
from cytodist.specs.base import parse
from cytodist.specs.jobs import JobSpec


class Session:
    """Holds what one call works on. A sample's id is its name, with a number after it if that is taken."""

    limits, cache = DEFAULT_LIMITS, Cache()

    def __init__(self, reference: Library | None = None) -> None:
        if not isinstance(reference, Library | None):
            raise InputError("Without a server, a reference is what build_reference or Library.load returns.")
        self.reference = reference
        self.samples: dict[str, Sample] = {}
        self.source: Result | None = None
        self.source_metadata: dict[str, Metadata] = {}
        self.outputs: local.Outputs = {}
        self._taken = {member.id: member.hash for member in reference.members} if reference else {}

    def add(self, samples: Iterable[Sample | ArrayLike]) -> list[str]:
        """Take samples or plain arrays in, and return their ids."""
        ids = []
        for given in samples:
            sample = given if isinstance(given, Sample) else from_array(given, name=str(len(self.samples) + 1))
            id, count = sample.name, 1
            while self.samples.get(id, sample) is not sample or self._taken.get(id, sample.hash) != sample.hash:
                id = f"{sample.name} ({(count := count + 1)})"
            self.samples[id] = sample
            ids.append(id)
        return ids

    def add_known(self, samples: Iterable[Sample | ArrayLike], members: Sequence[SampleInfo]) -> list[str]:
        """Take samples in under the ids and names that they had among `members`. Others get new ids."""
        given = [s if isinstance(s, Sample) else from_array(s, name=str(k)) for k, s in enumerate(samples, 1)]
        ids = matching_ids(given, members, may_repeat=True)
        known = {member.id: member for member in members}
        for id, sample in zip(ids, given, strict=True):
            if id:
                self.samples[id] = replace(sample, name=known[id].name, metadata=known[id].metadata | sample.metadata)
        return [id or self.add([sample])[0] for id, sample in zip(ids, given, strict=True)]

    def run(self, model: type[JobSpec], fields: dict[str, Any]) -> Result:
        """Run a job. Beside the request, `fields` may hold `threads` and `progress`."""
        threads, progress = fields.pop("threads", None) or local.cores(), fields.pop("progress", None)
        brief = jobs.brief(parse(model, fields), self)
        if brief.frozen is None:  # A rebuilt reference takes the old one's place, and is not added to it.
            self.reference = None
        schedule = jobs.schedule(brief, self)
        return Result.of(local.run(schedule, self.outputs, threads, progress))

    def run_parser(self, call: Callable[[], T]) -> T:
        return call()

    def describe(self, sample: str) -> DescribedSample:
        own = self.samples[sample]
        member = SampleInfo(id=sample, name=own.name, hash=own.hash, events=own.header.events, metadata=own.metadata)
        return DescribedSample(member, own.header, own.file)

    def gate_file(self, name: str) -> Path:
        if not Path(name).is_file():
            raise InputError(f"There is no gate file '{name}'.")
        return Path(name)

    def outline(self, reference: str) -> LibraryOutline:
        return self.library().outline

    def distances(self, job: str) -> Bundle:
        assert self.source
        return self.source

    def frozen_of(self, job: str) -> FrozenRecipe:
        return self.library().frozen

    def sample_metadata(self, sample: str) -> Metadata:
        return self.source_metadata.get(sample, {})

    def events(self, member: SampleInfo) -> Events:
        return self.samples[member.id].events

    def output(self, stage: str, task: int) -> Bundle:
        return self.outputs[stage, task]

    def library(self) -> Library:
        assert self.reference
        return self.reference

    def matrix(self) -> Floats:
        assert self.source
        return self.source.table("matrix")[2]

    def metadata(self, member: SampleInfo) -> Metadata:
        return member.metadata

    def keep_library(self, change: Callable[[Library | None], Library]) -> str:
        self.reference = change(self.reference)
        return self.reference.name
