"""What a release stored opens whole in every later one."""

import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest

from cytodist import bundle
from cytodist.errors import ServiceError
from tests.samples import codes
from tests.stack import CYTODIST


@pytest.fixture
def known(stack):
    """Unpack a data directory of format 1, and return what is known of it."""
    with tarfile.open(Path(__file__).parents[1] / "data/format_1.tar.gz") as archive:
        archive.extractall(stack.folder, filter="data")
    return json.loads((stack.folder / "known.json").read_text())


def test_format_1_opens_whole(stack, known):
    work = stack.data / f"projects/lab/jobs/{known['unfinished']}/work"
    (work / "compare.0").write_bytes(bundle.dumps({"values": np.zeros(6), "cached": 0}))  # Of another release's tasks.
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


def test_a_format_1_reference_is_extended_and_rebuilt(stack, known):
    _, request, _, distances = known["requests"][0]
    with stack.start().client(known["key"]) as client:
        old = client.run("/v1/neighbors", **request)
        assert old.queries[0]["drift"] is None and {"no_drift"} <= codes(old)
        new = client.neighbors(request["samples"], client.rebuild_reference(request["reference"]))
        assert new.frozen["summary"]["center"] == "sample" and len(new.queries[0]["drift"]) == 3
        client.extend_reference(request["reference"], request["samples"])
        [query] = client.run("/v1/neighbors", **request).queries
        assert [near["distance"] for near in query["neighbors"]] == pytest.approx([0, *distances])
        assert query["drift"] is None and not query["unlike_any"]
        jobs = client.request("GET", "/v1/jobs?kind=distances&status=succeeded").json()["jobs"]
        with pytest.raises(ServiceError, match="has not kept its bins"):
            client.explain(*client.wait(jobs[-1]["id"]).samples[:2], job=jobs[-1]["id"])


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 2, "instance": "x"}')
    run = subprocess.run([*CYTODIST, "keys", "create", "--data-dir", tmp_path], capture_output=True, text=True)
    assert "has format 2" in run.stderr and [path.name for path in tmp_path.iterdir()] == ["format.json"]
