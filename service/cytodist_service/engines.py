"""Where `cytodist compare` does its work: in this process, or on a server."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from cytodist.io.files import read
from cytodist.pipeline.in_memory import InMemoryStore
from cytodist.pipeline.threads import cores
from cytodist.results import AnyResult, ContrastResult, DistancesResult, DiversityResult
from cytodist.sample import Metadata
from cytodist.specs.arguments import Progress
from cytodist.specs.jobs import ContrastSpec, DistancesSpec, DiversitySpec, Prepared
from cytodist.specs.prepare import Combination, Gate, Not, Population
from cytodist.summaries.types import expect

T = TypeVar("T")


class LoadedSample(NamedTuple):
    id: str
    name: str
    file: str
    metadata: Metadata


class Engine(Protocol):
    """What `cytodist compare` needs in order to load samples and run jobs on them."""

    def load(self, files: Sequence[Path]) -> Iterator[list[LoadedSample]]:
        """Yield the samples of each file in turn."""

    def set_metadata(self, sample: LoadedSample, metadata: Metadata) -> None: ...

    def distances(self, spec: DistancesSpec, progress: Progress) -> DistancesResult: ...

    def diversity(self, spec: DiversitySpec, progress: Progress) -> DiversityResult: ...

    def contrast(self, spec: ContrastSpec, progress: Progress) -> ContrastResult: ...


def _on_every_core(function: Callable[[Path], T], files: Sequence[Path]) -> Iterator[tuple[Path, T]]:
    pool = ThreadPoolExecutor(cores())
    try:
        yield from zip(files, pool.map(function, files), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


class LocalEngine:
    """The engine that reads files and computes in this process."""

    def __init__(self) -> None:
        self._store = InMemoryStore()

    def load(self, files: Sequence[Path]) -> Iterator[list[LoadedSample]]:
        for file, samples in _on_every_core(read, files):
            ids = self._store.add(samples)
            yield [LoadedSample(id, own.name, file.name, own.metadata) for id, own in zip(ids, samples, strict=True)]

    def set_metadata(self, sample: LoadedSample, metadata: Metadata) -> None:
        sample.metadata.update(metadata)  # The sample in the store has this same dictionary.

    def distances(self, spec: DistancesSpec, progress: Progress) -> DistancesResult:
        return self._store.run(spec, DistancesResult, None, progress)

    def diversity(self, spec: DiversitySpec, progress: Progress) -> DiversityResult:
        return self._store.run(spec, DiversityResult, None, progress)

    def contrast(self, spec: ContrastSpec, progress: Progress) -> ContrastResult:
        return self._store.run(spec, ContrastResult, None, progress)


class RemoteEngine:
    """The engine that uploads files to a server, and runs the jobs there."""

    def __init__(self, url: str, key: str | None) -> None:
        from cytodist.client import Client

        with Client(url, key, retry_seconds=0) as impatient:  # A wrong address should fail at once.
            impatient.request("GET", "/healthz")
        self._client = Client(url, key)

    def load(self, files: Sequence[Path]) -> Iterator[list[LoadedSample]]:
        for file, samples in _on_every_core(self._client.upload, files):
            yield [LoadedSample(sample["id"], sample["name"], file.name, sample["metadata"]) for sample in samples]

    def set_metadata(self, sample: LoadedSample, metadata: Metadata) -> None:
        sample.metadata.update(metadata)
        self._client.set_metadata(sample.id, metadata)

    def _with_uploaded_files(self, gate: Gate) -> Gate:
        """Upload each gate file that the gate names by a local path, and return the gate with ids in place of paths."""
        match gate:
            case Population() if Path(gate.file).is_file():
                return gate.model_copy(update={"file": self._client.upload_gates(gate.file)["id"]})
            case Combination():
                return gate.model_copy(update={"gates": list(map(self._with_uploaded_files, gate.gates))})
            case Not():
                return gate.model_copy(update={"gate": self._with_uploaded_files(gate.gate)})
            case _:
                return gate

    def _run(self, endpoint: str, spec: Prepared, progress: Progress) -> AnyResult:
        if spec.prepare.gate:
            prepare = spec.prepare.model_copy(update={"gate": self._with_uploaded_files(spec.prepare.gate)})
            spec = spec.model_copy(update={"prepare": prepare})
        return self._client.run(endpoint, progress, **spec.model_dump(mode="json", exclude_unset=True))

    def distances(self, spec: DistancesSpec, progress: Progress) -> DistancesResult:
        return expect(self._run("/v1/distances", spec, progress), DistancesResult)

    def diversity(self, spec: DiversitySpec, progress: Progress) -> DiversityResult:
        return expect(self._run("/v1/diversity", spec, progress), DiversityResult)

    def contrast(self, spec: ContrastSpec, progress: Progress) -> ContrastResult:
        return expect(self._run("/v1/contrasts", spec, progress), ContrastResult)
