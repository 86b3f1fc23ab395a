"""What a release stored opens whole in every later one."""

import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from cytodist_worker.store.directory import DataDirectory
from cytodist_worker.store.intake import UploadOptions, stage
from cytodist_worker.store.upgrade import upgrade

from cytodist.errors import ServiceError
from cytodist.limits import DEFAULT_LIMITS
from tests.samples import codes, upload
from tests.stack import CYTODIST


def unpack(name, folder):
    """Unpack a data directory that a release wrote, and return what is known of it."""
    with tarfile.open(Path(__file__).parents[1] / "data" / name) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((folder / "known.json").read_text())


@pytest.fixture
def known(stack):
    return unpack("format_1.tar.gz", stack.folder)


def test_format_1_opens_whole(stack, known):
    work = stack.data / f"projects/lab/jobs/{known['unfinished']}/work"
    (work / "compare.0").write_bytes(b"anything")  # Of another release's tasks.
    with stack.start().client(known["key"]) as client:
        for path, reply in known["replies"].items():
            found = client.request("GET", path).json()
            if found.get("result"):
                assert found["result"].pop("kind") == found["kind"]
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
    old_key, new_key = stack.key("default"), stack.key()
    with stack.start().client(old_key) as old, stack.client(new_key) as new:
        [pooled] = cases.pop("pooled")["samples"]
        assert "read_differently" in codes(old.distances([pooled["id"]]))
        for case, known in cases.items():
            for sample in known["samples"]:
                found = old.request("GET", f"/v1/samples/{sample['id']}").json()
                assert {field: found[field] for field in sample} == sample
            kept = dict.fromkeys(sample["sha256"] for sample in known["samples"])
            bodies = [next(stack.data.glob(f"projects/default/samples/*/*/{sha}.upload")).read_bytes() for sha in kept]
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


def test_an_upgrade_that_is_cut_short_goes_on_where_it_stopped(tmp_path):
    def upgraded(name, cut_after=None):
        unpack("format_1_misread.tar.gz", tmp_path / name)
        directory, read_files = DataDirectory(tmp_path / name / "data"), []

        def read(upload):
            if len(read_files) == cut_after:
                raise OSError("The disk is full.")
            read_files.append(upload.sha256)
            return stage(upload, UploadOptions(), DEFAULT_LIMITS)

        if cut_after:
            with pytest.raises(OSError, match="full"):
                list(upgrade(directory, read))
            assert directory.needs_upgrade() and '"format":2' in (directory.root / "format.json").read_text()
            cut_after = None
        list(upgrade(directory, read))
        assert not directory.needs_upgrade() and len(read_files) == len(set(read_files)) == 14
        return {path.name + path.parent.name: path.read_bytes() for path in directory.projects.glob("*/samples/*/*/*")}

    assert upgraded("cut", cut_after=5) == upgraded("whole")


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 3, "instance": "x"}')
    run = subprocess.run([*CYTODIST, "keys", "create", "--data-dir", tmp_path], capture_output=True, text=True)
    assert "has format 3" in run.stderr and [path.name for path in tmp_path.iterdir()] == ["format.json"]
