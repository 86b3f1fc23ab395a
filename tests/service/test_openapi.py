import json
import re
import subprocess
import sys
from pathlib import Path

from cytodist_service.app import openapi
from tests.samples import upload_cohort

ROOT = Path(__file__).parents[2]
COMMITTED = ROOT / "openapi/openapi.json"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "response_headers_conformance",
]


def test_the_committed_description_is_current():
    assert json.loads(COMMITTED.read_text()) == openapi(), "Run: make openapi"


def test_every_error_code_is_described():
    source = "".join(path.read_text() for name in ("cytodist", "service") for path in (ROOT / name).rglob("*.py"))
    raised = set(re.findall(r'^    code = "(\w+)"', source, re.MULTILINE))
    raised_by_the_client = {"unreachable", "cancelled"}
    raised |= set(re.findall(r'ServiceError\(.*"(\w+)", \d{3}\)', source)) - raised_by_the_client
    assert len(raised) > 10 and raised <= set(
        openapi()["components"]["schemas"]["Problem"]["properties"]["code"]["enum"]
    )


def test_schemathesis_finds_no_fault(stack, servers, tmp_path):
    """This server lists no webhook host, so no generated callback is ever sent."""
    with stack.start().client() as client:
        client.distances(ids := upload_cohort(client, 0, 3, 50, 2))
        client.build_reference(ids, "library")
    options = [
        "--checks",
        ",".join(CHECKS),
        "--seed",
        "1",
        "--max-examples",
        "15",
        "--generation-database",
        "none",
        "--no-color",
    ]
    # The phase "coverage" is slow, and is about the checking of requests, in which the storage has no part.
    options += [
        "--phases",
        "examples,fuzzing" if servers else "examples,coverage,fuzzing",
        "--suppress-health-check",
        "all",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", COMMITTED, "--url", stack.url, *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-6000:]
    assert not stack.logged("request failed")
