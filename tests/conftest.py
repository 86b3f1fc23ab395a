import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from cytodist.example import write_study
from tests.servers import ARE_INSTALLED, Servers
from tests.stack import Stack

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def public():
    """The folder that holds the public `data` and `reference` folders."""
    if not os.environ.get("CYTODIST_TEST_DATA"):
        pytest.skip("CYTODIST_TEST_DATA is not set")
    return Path(os.environ["CYTODIST_TEST_DATA"])


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    write_study(folder := tmp_path_factory.mktemp("study"))
    return folder


@pytest.fixture(scope="session")
def lasting_servers():
    if not ARE_INSTALLED:
        pytest.skip("needs PostgreSQL and MinIO")
    with Servers() as servers:
        yield servers


@pytest.fixture(params=["sqlite", "postgresql"])
def servers(request):
    """Runs a test twice: with None for SQLite and local files, and then with PostgreSQL and S3."""
    return request.getfixturevalue("lasting_servers") if request.param == "postgresql" else None


@pytest.fixture(scope="session")
def start_served(tmp_path_factory):
    @cache
    def start(servers):
        settings = {"inline_seconds": 0, "webhook_hosts": "127.0.0.1"}
        stack = stacks.enter_context(Stack(tmp_path_factory.mktemp("served"), servers, **settings))
        stack.key()
        return stack.start(workers=1)

    with ExitStack() as stacks:
        yield start


@pytest.fixture
def served(servers, start_served):
    """One server with keys, for tests that do it no harm. Every job goes through its worker."""
    return start_served(servers)


@pytest.fixture
def client(served):
    """A client with a project of its own."""
    with served.client(served.key()) as client:
        yield client


@pytest.fixture
def stack(servers, tmp_path):
    """A stack of the test's own, which has not been started."""
    with Stack(tmp_path, servers) as stack:
        yield stack


@pytest.fixture
def local_stack(tmp_path):
    """Like `stack`, for a test that is about the data directory, or has nothing to do with storage."""
    with Stack(tmp_path) as stack:
        yield stack
