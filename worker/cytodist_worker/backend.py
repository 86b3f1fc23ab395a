"""What the API and the workers share: the data directory, Redis, the cache and the queue."""

from rq import Queue
from rq.serializers import JSONSerializer

from cytodist.errors import InputError
from cytodist_worker.settings import Settings
from cytodist_worker.store.cache import CacheServer
from cytodist_worker.store.claims import Heartbeats
from cytodist_worker.store.connection import connect
from cytodist_worker.store.directory import DataDirectory
from cytodist_worker.store.project import Project


class Backend:
    def __init__(self, settings: Settings, is_worker: bool = False) -> None:
        """A worker waits out a short outage of Redis. The API gives up at once, and answers 503."""
        if not settings.redis_url:
            raise InputError("Give --redis-url, or set CYTODIST_REDIS_URL.")
        self.settings, self.directory = settings, DataDirectory(settings.data_dir)
        self.redis = connect(settings.redis_url, retries=5 if is_worker else 1, timeout=12 if is_worker else 3)
        self.cache = CacheServer(
            connect(settings.cache_url or settings.redis_url, retries=1, timeout=1), settings.cache_seconds
        )
        self.prefix = f"cytodist:{self.directory.instance}"
        self.queue = Queue(f"cytodist-{self.directory.instance}", connection=self.redis, serializer=JSONSerializer)
        self.workers = Heartbeats(self.redis, f"{self.prefix}:workers")
        self._projects: dict[str, Project] = {}

    def project(self, name: str) -> Project:
        if name not in self._projects:
            self._projects[name] = Project(name, self.directory, self.redis, self.cache, self.settings)
        return self._projects[name]
