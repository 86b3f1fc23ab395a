"""Real APIs, workers and Redis as separate processes, for the tests and the benchmarks."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from functools import cached_property
from pathlib import Path
from unittest import mock

import httpx
import psutil
import redis

from cytodist.client import Client
from cytodist_service.embedded_redis import server_program
from cytodist_worker.backend import Backend, Project
from cytodist_worker.records import keys
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.settings import Settings
from cytodist_worker.storage import installation
from cytodist_worker.storage.store import Store
from tests.processes import eventually, family, free_port, is_running, kill

CYTODIST = [sys.executable, "-m", "cytodist_service"]


class Stack:
    """With `servers`, it keeps its data in PostgreSQL and S3, and no two of its processes share a folder."""

    def __init__(self, folder, servers=None, **settings):
        self.folder, self.data, self.log = Path(folder), Path(folder, "data"), Path(folder, "log")
        self.sockets, self.servers = Path(tempfile.mkdtemp(prefix="cytodist-test-")), servers
        self.settings = {"log_level": "DEBUG"} | (servers.new_store() if servers else {}) | settings
        self.variables = {"TMPDIR": str(self.sockets)} | (servers.minio.variables if servers else {})
        self.port, self.processes, self.workers = free_port(), [], []
        self.redis = self.cache = self.api = None
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_all()
        if "store" in vars(self):
            self.store.database.close()
        shutil.rmtree(self.sockets)

    def kill_all(self):
        kill(*(each for process in self.processes if is_running(process) for each in family(process)))
        for process in self.processes:
            process.poll()
        self.workers = []

    def environment(self, **settings):
        settings = {"data_dir": self.data, "port": self.port} | self.settings | settings
        own = {f"CYTODIST_{name.upper()}": str(value) for name, value in settings.items()}
        return {name: value for name, value in os.environ.items() if name[:4] != "AWS_"} | self.variables | own

    def spawn(self, command, **settings):
        with self.log.open("ab") as log:
            self.processes.append(psutil.Popen(command, stdout=log, stderr=log, env=self.environment(**settings)))
        return self.processes[-1]

    def command(self, *words, **settings):
        """Run a command of cytodist on this stack's store, and return the finished process."""
        options = {"env": self.environment(**settings), "capture_output": True, "text": True, "timeout": 100}
        return subprocess.run([*CYTODIST, *map(str, words)], **options)

    def start_redis(self, name="redis", *options, prefix=()):
        path = self.sockets / name
        command = [server_program(), "--port", "0", "--unixsocket", path, "--save", "", "--dir", self.sockets, *options]
        setattr(self, name, self.spawn([*prefix, *map(str, command)]))
        self.settings[f"{name}_url"] = f"unix://{path}"
        eventually(self.connection(name).ping)

    def connection(self, name="redis"):
        return redis.Redis(unix_socket_path=str(self.sockets / name))

    def start_api(self, **settings):
        self.api = self.spawn([*CYTODIST, "serve"], **{"workers": 0} | settings)
        return self.api

    def start_worker(self, *prefix, **settings):
        own_folder = {"data_dir": self.folder / f"worker-{len(self.processes)}"} if self.servers else {}
        self.workers.append(self.spawn([*prefix, *CYTODIST, "worker"], **own_folder | settings))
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
        eventually(lambda: len(self.logged("worker ready")) >= ready, 60)
        if workers:
            self.wait_for("/readyz")
        return self

    def wait_for(self, path):
        def answers():
            assert is_running(self.api), self.log.read_text()[-3000:]
            return http.get(self.url + path).is_success

        with httpx.Client() as http:
            eventually(answers)

    def task_processes(self):
        """Return the workers' children: one for small jobs and one for large, for each worker."""
        return [
            child for worker in filter(is_running, self.workers) for child in worker.children() if is_running(child)
        ]

    def computing(self):
        """Return the task processes that are using the processor just now."""
        children = self.task_processes()
        for child in children:
            child.cpu_percent()
        time.sleep(0.1)
        return [child for child in children if child.cpu_percent() > 15]

    def logged(self, message):
        lines = self.log.read_text().splitlines(keepends=True) if self.log.exists() else []
        return [json.loads(line) for line in lines if f'"message":"{message}"' in line and line.endswith("}\n")]

    @cached_property
    def store(self):
        """The stack's store, opened in this process. It is set up if it is new."""
        with mock.patch.dict(os.environ, self.environment(), clear=True):
            installation.set_up(store := Store(Settings()))
        return store

    def project(self, name="default"):
        return Project(Backend(self.store, installation.instance_of(self.store)), name)

    def blobs(self, folder):
        return {blob.key for blob in self.store.blobs.under(folder)}

    def key(self, project=None, role="read-write", **options):
        with self.store.database.writing(project := project or uuid.uuid4().hex) as connection:
            return keys.create(Transaction(connection, project), role, **options)

    def client(self, key=None):
        return Client(self.url, key, retry_seconds=30)
