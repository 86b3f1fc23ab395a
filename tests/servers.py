"""A real PostgreSQL and a real S3 server on loopback, with dummy credentials of their own."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.processes import eventually, family, free_port, kill

PASSWORD = "only-for-tests"
LOCAL_PROGRAMS = Path(__file__).parents[1] / ".venv/minio/bin"


def _program(name, *folders):
    return shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))


POSTGRES = _program("postgres", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
MINIO = _program("minio", LOCAL_PROGRAMS)
ARE_INSTALLED = bool(POSTGRES and MINIO)


class Postgres:
    """The service's role is no superuser. It has the two grants that the operations page asks for."""

    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="cytodist-postgres-")), free_port()
        self.data, self._as_user = self.folder / "data", {}
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["-U", "admin", "-A", "password", "--pwfile", self.folder / "password", "--no-sync", "-E", "UTF8"]
        initdb = [Path(POSTGRES).with_name("initdb"), "-D", self.data, *options]
        subprocess.run(initdb, check=True, capture_output=True, cwd=self.folder, **self._as_user)
        self.start()
        self.run(f"CREATE ROLE service LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_checkpoint")

    def url(self, database, user="service"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def run(self, statement, database="postgres"):
        with psycopg.connect(self.url(database, "admin"), autocommit=True) as connection:
            connection.execute(statement)
        return True

    def _answers(self):
        try:
            return self.run("SELECT 1")
        except psycopg.OperationalError:
            return False

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "wal_recycle": "off"}
        settings |= {"port": self.port, "max_connections": 300, "shared_buffers": "32MB"}
        options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = psutil.Popen([POSTGRES, "-D", self.data, *options], cwd=self.folder, **quiet, **self._as_user)
        eventually(self._answers)

    def stop(self):
        """End it as a crash would, with no checkpoint."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self):
        self.run(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex}')} OWNER service")
        self.run("GRANT EXECUTE ON FUNCTION pg_switch_wal TO service", name)
        return self.url(name)


class Minio:
    def __init__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="cytodist-minio-")), free_port()
        (self.folder / "data/tests").mkdir(parents=True)
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
        }
        self.start()

    def start(self):
        variables = {"MINIO_ROOT_USER": "tests", "MINIO_ROOT_PASSWORD": PASSWORD, "HOME": str(self.folder)}
        variables |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "PATH": os.environ["PATH"]}
        command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.folder / "data"]
        self.process = psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with httpx.Client(base_url=self.variables["AWS_ENDPOINT_URL"]) as http:
            eventually(lambda: http.get("/minio/health/cluster").is_success)

    def stop(self):
        kill(*family(self.process))
        self.process.wait()

    def new_folder(self):
        return f"s3://tests/{uuid.uuid4().hex}"


class Servers:
    def __init__(self):
        self.postgres, self.minio = Postgres(), Minio()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in (self.postgres, self.minio):
            server.stop()
            shutil.rmtree(server.folder)

    def new_store(self):
        """Return the settings of an empty database and an empty place for blobs."""
        return {"database_url": self.postgres.new_database(), "storage_url": self.minio.new_folder()}
