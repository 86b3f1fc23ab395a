"""What a release stored opens whole in every later one."""

import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from standardwebhooks import Webhook

import cytodist
from cytodist.errors import ServiceError
from cytodist.text.json import digest
from tests.processes import eventually, is_running
from tests.samples import codes, numbers_in, upload
from tests.service.test_webhooks import receiving
from tests.stack import CYTODIST


def unpack(name, folder):
    """Unpack a data directory that a release wrote, and return what is known of it."""
    with tarfile.open(Path(__file__).parents[1] / "data" / name) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "known.json").read_text())


@pytest.fixture
def known(stack):
    known = unpack("format_1.tar.gz", stack.folder)
    work = stack.data / f"projects/lab/jobs/{known['unfinished']}/work"
    (work / "compare.0").write_bytes(b"anything")  # This stands for the output of one of that release's tasks.
    return known


def test_format_1_opens_whole(stack, known):
    check_format_1(stack, known)


def check_format_1(stack, known):
    with stack.start().client(known["key"]) as client:
        for path, reply in known["replies"].items():
            found = client.request("GET", path).json()
            if found.get("result"):
                assert found["result"].pop("kind") == found["kind"]
                provenance = found["result"].pop("provenance")
                assert provenance["version"] == "0.1.0" and all(each["sha256"] for each in provenance["inputs"])
            if "frozen" in found:
                assert found["frozen"]["prepare"].pop("clean") == "none"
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
    assert stack.command("verify").returncode == 0 and not (stack.data / "projects").exists()


def test_an_upgrade_that_is_killed_again_and_again_goes_on(stack, known):
    """Each start is killed as soon as it has stored another blob of one kind, or has begun to remove the old files."""
    for folder in ("", "events", "references", "jobs", None):
        api = stack.start_api()
        while not (stack.data / "upgrade.lock").exists():
            assert is_running(api)
        before = stack.blobs(folder) if folder else None
        while (stack.data / "projects/lab").exists() and (folder is None or (folder and stack.blobs(folder) == before)):
            assert is_running(api)
        stack.kill_all()
        assert json.loads((stack.data / "format.json").read_text())["format"] == 2
    check_format_1(stack, known)


def test_cursors_idempotency_keys_and_owed_webhooks_of_format_1_hold(stack, known):
    project = stack.data / "projects/lab"
    records = sorted(
        (json.loads(path.read_text()) for path in project.glob("samples/*/*/*.json")), key=lambda r: r["created"]
    )
    body = next(project.glob(f"samples/*/{records[0]['id'][:20]}/*.upload")).read_bytes()
    first = {"request": digest([(records[0]["id"], records[0]["sha256"], {"once": 1})]), "samples": [records[0]["id"]]}
    (project / f"requests/{digest('upload')}.json").write_text(json.dumps(first))
    (project / "webhook-secret").write_text(secret := "whsec_" + "A" * 32)
    stack.settings["webhook_hosts"] = "127.0.0.1"
    with receiving([]) as receiver:
        for id in (known["retry"]["id"], known["unfinished"]):
            job = project / f"jobs/{id}/job.json"
            job.write_text(json.dumps(json.loads(job.read_text()) | {"callback_url": receiver.url}))
            (stack.data / "webhooks").mkdir(exist_ok=True)
            (stack.data / f"webhooks/lab.{id}").write_text('{"attempts": 2, "due": 0}')
        with stack.start().client(known["key"]) as client:
            eventually(lambda: len(receiver.received) == 2)
            sent = {Webhook(secret).verify(body, headers)["data"]["id"] for _, headers, body in receiver.received}
            assert sent == {known["retry"]["id"], known["unfinished"]}
            page = client.request(
                "GET", "/v1/samples", params={"cursor": f"{records[1]['created']:016x}{records[1]['id']}"}
            )
            assert [sample["id"] for sample in page.json()["samples"]] == [record["id"] for record in records[2:]]
            query = {"name": records[0]["name"], "external_id": records[0]["external_id"], "metadata": '{"once": 1}'}
            retry = client.request(
                "POST", "/v1/samples", content=body, params=query, headers={"Idempotency-Key": "upload"}
            )
            assert retry.json()["samples"][0]["metadata"] == records[0]["metadata"]
            assert client.http.delete(f"/v1/samples/{records[0]['id']}?purge=true").status_code == 204
            for job in client.request("GET", "/v1/jobs").json()["jobs"]:
                assert records[0]["id"] not in client.request("GET", f"/v1/jobs/{job['id']}").text


def test_format_2_opens_whole(stack, tmp_path):
    known = unpack("format_2.tar.gz", tmp_path / "release")
    if stack.servers:
        assert stack.command("restore", tmp_path / "release/data").returncode == 0
    else:
        stack.data = tmp_path / "release/data"
    endpoints = {
        "neighbors": "neighbors",
        "distances": "distances",
        "explanation": "explanations",
        "analysis": "analyses",
        "preparation": "preparations",
    }
    with stack.start().client(known["key"]) as client:
        for path, reply in known["replies"].items():
            found = client.request("GET", path).json()
            assert (
                found == reply if path != "/v1/audit" else found["entries"][: len(reply["entries"])] == reply["entries"]
            )
        for replay in known["replays"]:
            found = client.run(f"/v1/{endpoints[replay['kind']]}", **replay["result"]["spec"])
            for field in replay["result"].keys() & {"matrix", "queries", "distance", "ordination", "rows"}:
                assert numbers_in(found[field]) == pytest.approx(numbers_in(replay["result"][field]), nan_ok=True)
        for id, content in known["files"].items():
            assert client.request("GET", f"/v1/samples/{id}/file").content.hex() == content
        for job, matrix in known["unfinished"].items():
            assert client.wait(job).matrix == pytest.approx(np.array(matrix), rel=1e-9)
    assert len(cytodist.Library.load(tmp_path / "release/saved.library").members) == 3


def test_an_unfinished_format_1_job_of_every_kind_gives_what_that_release_gave(stack):
    numbers = {
        "diversity": lambda rows: [row["values"] for row in rows],
        "queries": lambda queries: [near["distance"] for near in queries[0]["neighbors"]],
        "similarity": lambda ranking: ranking["consistency"],
        "ordination": lambda ordination: ordination["coordinates"],
    }
    jobs = unpack("format_1_unfinished.tar.gz", stack.folder)
    with stack.start().client() as client:
        for job, (field, right) in jobs.items():
            found = numbers.get(field, np.array)(client.wait(job)[field])
            assert np.array(found) == pytest.approx(np.array(right), rel=1e-9), field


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


def test_format_1_samples_get_the_defaults_of_a_fresh_upload(stack):
    cases = unpack("format_1_misread.tar.gz", stack.folder)
    with stack.start().client(stack.key("default")) as old, stack.client(stack.key()) as new:
        [pooled] = cases.pop("pooled")["samples"]
        assert "read_differently" in codes(old.distances([pooled["id"]]))
        for case, known in cases.items():
            for sample in known["samples"]:
                found = old.request("GET", f"/v1/samples/{sample['id']}").json()
                assert {field: found[field] for field in sample} == sample
            files = {sample["sha256"]: f"/v1/samples/{sample['id']}/file" for sample in known["samples"]}
            bodies = [old.request("GET", path).content for path in files.values()]
            stored = [sample["id"] for sample in known["samples"] if not sample["name"].endswith("#2")]
            found, fresh = (
                client.distances(ids, summary={"type": "sum_of_squares", "center": "mean"})
                for client, ids in ((old, stored), (new, upload(new, bodies, **known["query"])))
            )
            assert (found.channels, found.spec["prepare"]) == (fresh.channels, fresh.spec["prepare"]), case
            assert found.matrix == pytest.approx(fresh.matrix) and found.matrix[0, 1] > 0, case
            assert codes(found) == codes(fresh), case
        raw_halves = [sample["id"] for sample in cases["coulter_lmd_pair"]["samples"][1::2]]
        found = old.distances(raw_halves)
        assert found.channels == ["FL1-A", "FL2-A"] and "read_differently" in codes(found)
        as_named_before = {"channels": ["FITC-A___CD3"]}
        assert old.distances([s["id"] for s in cases["text"]["samples"]], prepare=as_named_before).matrix[0, 1] > 0
    assert json.loads((stack.data / "format.json").read_text())["format"] == 2


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 3, "instance": "x"}')
    run = subprocess.run([*CYTODIST, "keys", "create", "--data-dir", tmp_path], capture_output=True, text=True)
    assert "has format 3" in run.stderr and [path.name for path in tmp_path.iterdir()] == ["format.json"]
