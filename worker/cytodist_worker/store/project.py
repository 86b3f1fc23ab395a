"""One project's part of the store.

Projects share nothing: not a folder, an index or a cache entry.
"""

from contextlib import AbstractContextManager
from pathlib import Path

from redis import Redis

from cytodist.errors import ConflictError, NotFoundError
from cytodist.limits import Limits
from cytodist.pipeline.cache import VERSION
from cytodist.sample import Metadata, SampleInfo
from cytodist_worker.store.cache import CacheServer, RedisCache
from cytodist_worker.store.claims import TaskClaims
from cytodist_worker.store.directory import DataDirectory, checked_project
from cytodist_worker.store.files import locked, make_folder
from cytodist_worker.store.gates import Gates
from cytodist_worker.store.index import Index
from cytodist_worker.store.jobs import JobRecord, Jobs
from cytodist_worker.store.references import References
from cytodist_worker.store.samples import Samples


class Project:
    def __init__(self, name: str, directory: DataDirectory, redis: Redis, cache: CacheServer, limits: Limits) -> None:
        self.name, self.directory, self.redis, self.limits = checked_project(name), directory, redis, limits
        self.root, self.scratch = directory.projects / name, directory.scratch
        self.prefix = f"cytodist:{directory.instance}:{name}"
        self.cache = RedisCache(cache, f"{self.prefix}:cache")
        self.samples = Samples(self.root / "samples", self.scratch)
        self.gates = Gates(self.root / "gates", self.scratch)
        self.references = References(self.root / "references", self.scratch)
        self.jobs = Jobs(self.root / "jobs", self.scratch)
        self.sample_index = Index(redis, f"{self.prefix}:samples", self.samples.get, self.samples.ids)
        self.gate_index = Index(redis, f"{self.prefix}:gates", self.gates.get, self.gates.ids)
        self.reference_index = Index(redis, f"{self.prefix}:references", self.references.get, self.references.ids)
        self.job_index = Index(redis, f"{self.prefix}:jobs", self.jobs.get, self.jobs.ids)

    def lock(self, name: str = "records") -> AbstractContextManager[None]:
        """Lock `records` briefly around any change. `libraries` is locked while one is extended, and is taken first."""
        make_folder(self.root)
        return locked(self.root / f"{name}.lock")

    def marker(self, folder: Path, id: str) -> Path:
        """Return the path of one of this project's marker files, in one of `pending`, `webhooks` and `trash`."""
        return folder / f"{self.name}.{id}"

    def pending(self) -> list[str]:
        return [id for project, id in self.directory.markers(self.directory.pending) if project == self.name]

    def claims(self, job: str) -> TaskClaims:
        return TaskClaims(self.redis, f"{self.prefix}:work:{job}:v{VERSION}")

    def succeeded(self, id: str) -> JobRecord:
        """Return a job, or refuse if it has no result."""
        record = self.jobs.get(id)
        if record.ending != "succeeded":
            cause = f": {record.error['detail']}" if record.error else "."
            raise ConflictError(f"Job {id} has no result. Its status is {record.ending or 'unfinished'}{cause}")
        return record

    def require_samples(self, samples: list[SampleInfo]) -> None:
        for sample in samples:
            if not self.samples.exists(sample.id):
                raise ConflictError(f"The sample '{sample.name}' was deleted in the meantime.")

    def sample_metadata(self, sample: str) -> Metadata:
        """Return a sample's metadata, which is empty once it is deleted."""
        try:
            return self.samples.get(sample).metadata
        except NotFoundError:
            return {}
