"""Real servers, workers and Redis as separate processes, for the tests and the benchmarks."""

import json
import os
import shutil
import socket
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import redis

from cytodist.client import Client
from cytodist_service.embedded_redis import server_program
from cytodist_worker.store.directory import DataDirectory
from cytodist_worker.store.keys import Keys

CYTODIST = [sys.executable, "-m", "cytodist_service"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=120):
    """Return the first true value of `check`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, redis.RedisError):
            if value := check():
                return value
        time.sleep(0.02)
    raise AssertionError(f"Still false after {seconds} s: {check}")


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(*processes):
    """kill -9, and wait until they are gone."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not any(map(is_running, processes)))


class Stack:
    def __init__(self, folder, **settings):
        self.folder, self.data, self.log = Path(folder), Path(folder, "data"), Path(folder, "log")
        self.sockets = Path(tempfile.mkdtemp(prefix="cytodist-test-"))
        self.settings = {"log_level": "DEBUG"} | settings
        self.port, self.processes, self.workers = free_port(), [], []
        self.redis = self.cache = self.api = None
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_all()
        shutil.rmtree(self.sockets)

    def kill_all(self):
        living = list(filter(is_running, self.processes))
        kill(*living, *(child for process in living for child in process.children(recursive=True)))
        for process in self.processes:
            process.poll()
        self.workers = []

    def spawn(self, command, **settings):
        settings = {"data_dir": self.data, "port": self.port} | self.settings | settings
        variables = {f"CYTODIST_{name.upper()}": str(value) for name, value in settings.items()}
        with self.log.open("ab") as log:
            options = {"stdout": log, "stderr": log, "env": os.environ | {"TMPDIR": str(self.sockets)} | variables}
            self.processes.append(psutil.Popen(command, **options))
        return self.processes[-1]

    def start_redis(self, name="redis", *options, prefix=()):
        path = self.sockets / name
        command = [server_program(), "--port", "0", "--unixsocket", path, "--save", "", "--dir", self.sockets, *options]
        setattr(self, name, self.spawn([*prefix, *map(str, command)]))
        self.settings[f"{name}_url"] = f"unix://{path}"
        eventually(self.connection(name).ping)

    def connection(self, name="redis"):
        return redis.Redis.from_url(self.settings[f"{name}_url"])

    def start_api(self, **settings):
        self.api = self.spawn([*CYTODIST, "serve"], **{"workers": 0} | settings)
        return self.api

    def start_worker(self, *prefix, **settings):
        self.workers.append(self.spawn([*prefix, *CYTODIST, "worker"], **settings))
        return self.workers[-1]

    def start(self, workers=1):
        if not (self.redis and is_running(self.redis)):
            self.start_redis()
            self.start_redis("cache")
        ready = len(self.logged("worker ready")) + workers
        self.start_api()
        for _ in range(workers):
            self.start_worker()
        self.wait_for("/healthz")
        eventually(lambda: len(self.logged("worker ready")) >= ready)
        if workers:
            self.wait_for("/readyz")
        return self

    def wait_for(self, path):
        with httpx.Client() as http:
            eventually(lambda: http.get(self.url + path).is_success)

    def horses(self):
        return [
            horse for worker in filter(is_running, self.workers) for horse in worker.children() if is_running(horse)
        ]

    def logged(self, message):
        lines = self.log.read_text().splitlines(keepends=True) if self.log.exists() else []
        return [json.loads(line) for line in lines if f'"message":"{message}"' in line and line.endswith("}\n")]

    def key(self, project=None, read_only=False):
        return Keys(DataDirectory(self.data)).create(project or uuid.uuid4().hex, read_only)

    def stored_keys(self):
        return Keys(DataDirectory(self.data)).all()

    def client(self, key=None):
        return Client(self.url, key, retry_seconds=30)
