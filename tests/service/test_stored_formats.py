"""What a release stored opens whole in every later one."""

import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.stack import CYTODIST


def test_format_1_opens_whole(stack):
    with tarfile.open(Path(__file__).parents[1] / "data/format_1.tar.gz") as archive:
        archive.extractall(stack.folder, filter="data")
    known = json.loads((stack.folder / "known.json").read_text())
    with stack.start().client(known["key"]) as client:
        for path, reply in known["replies"].items():
            found = client.request("GET", path).json()
            assert {field: found[field] for field in reply} == reply, path
        for endpoint, request, field, value in known["requests"]:
            found = client.run(endpoint, **request)[field]
            found = [near["distance"] for near in found[0]["neighbors"]] if field == "queries" else found
            assert np.array(found) == pytest.approx(np.array(value), rel=1e-9), request
        assert client.wait(known["unfinished"]).matrix == pytest.approx(np.array(known["its matrix"]), rel=1e-9)
        retry = client.request(
            "POST", "/v1/diversity", json=known["retry"]["body"], headers={"Idempotency-Key": "first"}
        )
        assert retry.json()["id"] == known["retry"]["id"]


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 2, "instance": "x"}')
    run = subprocess.run([*CYTODIST, "keys", "create", "--data-dir", tmp_path], capture_output=True, text=True)
    assert "has format 2" in run.stderr and [path.name for path in tmp_path.iterdir()] == ["format.json"]
