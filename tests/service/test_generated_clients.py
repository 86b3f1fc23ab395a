"""Clients that other people's tools generate from the API's description."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
DESCRIPTION, CLIENTS, TOOLS = ROOT / "openapi/openapi.json", ROOT / "tests/clients", ROOT / ".venv/generators"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.mark.skipif(not (TOOLS / "bin/openapi-python-client").exists(), reason="`make test` installs the generator")
def test_a_generated_python_client_runs_jobs(served, tmp_path):
    environment = os.environ | {"PATH": f"{TOOLS / 'bin'}:{os.environ['PATH']}", "PYTHONPATH": str(tmp_path)}
    options = ["--path", DESCRIPTION, "--output-path", tmp_path / "generated", "--meta", "none", "--fail-on-warning"]
    run(TOOLS / "bin/openapi-python-client", "generate", *options, env=environment)
    arguments = served.url, (key := served.key()), ROOT / "examples/tubes.csv"
    found = json.loads(run(TOOLS / "bin/python", CLIENTS / "run_jobs.py", *arguments, env=environment))
    with served.client(key) as client:
        right = client.distances(found["ids"], summary={"type": "sum_of_squares", "bins": 32}).matrix
    assert np.array_equal(found["matrix"], right) and right[0, 1] > 0


@pytest.mark.skipif(not (TOOLS / "node_modules").exists(), reason="`make test` installs the generator if it finds npm")
def test_a_typescript_client_reads_the_matrix_with_no_cast(tmp_path):
    (tmp_path / "node_modules").symlink_to(TOOLS / "node_modules")
    shutil.copy(CLIENTS / "readme_request.ts", tmp_path)
    programs = TOOLS / "node_modules/.bin"
    run(programs / "openapi-typescript", DESCRIPTION, "--output", tmp_path / "cytodist.ts")
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "esnext", "--moduleResolution", "bundler"]
    run(programs / "tsc", *options, "readme_request.ts", cwd=tmp_path)
