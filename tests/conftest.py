import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from cytodist.example import write_study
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
def served(tmp_path_factory):
    """One server with keys, for tests that do it no harm. Every job goes through its worker."""
    with Stack(tmp_path_factory.mktemp("served"), inline_seconds=0, webhook_hosts="127.0.0.1") as stack:
        stack.key()
        yield stack.start(workers=1)


@pytest.fixture
def client(served):
    """A client with a project of its own."""
    with served.client(served.key()) as client:
        yield client


@pytest.fixture
def stack(tmp_path):
    with Stack(tmp_path) as stack:
        yield stack
