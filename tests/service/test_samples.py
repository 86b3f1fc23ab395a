import hashlib
import re
import socket

import pytest

from cytodist.errors import ServiceError
from tests.library.test_gates import GATING_ML
from tests.processes import eventually
from tests.samples import as_fcs, cohort, upload, upload_cohort

JSON = {"name": "tube", "channels": ["CD3", "FSC-A"], "events": [[1, 2], [3, None]], "weights": [1, 3]}


def stored(served):
    return served.blobs("events") | served.blobs("uploads")


def unfinished(served):
    return set((served.data / "tmp").rglob("*"))


def test_three_ways_to_upload(client, study):
    data = (study / "healthy_1.fcs").read_bytes()
    [by_form] = client.upload(study / "healthy_1.fcs", {"site": 3}, external_id="L-1")
    assert (by_form["name"], by_form["events"], by_form["metadata"]) == ("healthy_1", 2000, {"site": 3})
    assert by_form["sha256"] == hashlib.sha256(data).hexdigest()
    assert [(c["name"], c["marker"], c["kind"]) for c in by_form["channels"][1:3]] == [
        ("SSC-A", None, "scatter"),
        ("FITC-A", "CD3", "marker"),
    ]
    raw = client.http.post("/v1/samples", params={"name": "healthy_1", "external_id": "L-1"}, content=data)
    assert (raw.status_code, raw.json()["samples"]) == (201, [by_form])
    [typed] = client.http.post("/v1/samples", json=JSON).json()["samples"]
    assert (typed["name"], [c["mean"] for c in typed["channels"]]) == ("tube", pytest.approx([2.5, 2]))
    assert client.http.get(f"/v1/samples/{typed['id']}").json() == typed


def test_data_goes_with_its_last_record_and_so_does_its_cache(served, client):
    bodies, blobs_before = list(map(as_fcs, cohort(11, 2, 500, 3))), stored(served)
    (first, other), [second] = upload(client, bodies), upload(client, bodies[:1], name="again")
    cache, before = served.connection("cache"), set(served.connection("cache").keys())
    client.distances([first, other])
    assert len(set(cache.keys("*:own:*")) - before) == 2
    for id in (first, other):
        client.request("DELETE", f"/v1/samples/{id}")
    assert client.diversity([second]).events == [500]
    client.request("DELETE", f"/v1/samples/{second}")
    eventually(lambda: stored(served) <= blobs_before)
    assert all(len(cache.get(key)) == 32 for key in set(cache.keys()) - before)  # Only ids of finished jobs are left.
    assert client.http.get(f"/v1/samples/{second}").status_code == 404


def test_one_bad_file_stores_nothing(served, client):
    good, before, blobs_before = as_fcs(next(cohort(0, 1, 50, 2))), unfinished(served), stored(served)
    with pytest.raises(ServiceError, match=r"'s1\.fcs'.*truncated"):
        upload(client, [good, good[:-1]])
    assert list(client.samples()) == [] and stored(served) <= blobs_before
    assert unfinished(served) <= before


def test_a_client_that_drops_mid_upload_leaves_nothing(served, client):
    head = f"POST /v1/samples HTTP/1.1\r\nHost: x\r\nAuthorization: {client.http.headers['authorization']}\r\n"
    before = unfinished(served)
    with socket.create_connection(("127.0.0.1", served.port)) as connection:
        connection.sendall(f"{head}Content-Length: 9999999\r\n\r\nA,B\n".encode() + b"1,2\n" * 2**21)
        eventually(lambda: len(unfinished(served) - before) >= 3)
    eventually(lambda: unfinished(served) <= before)
    assert list(client.samples()) == []


def test_paging_filters_and_patches(client):
    ids = upload_cohort(client, 0, 7, 5, 2, external_id="plate")
    for k, id in enumerate(ids):
        client.set_metadata(id, {"odd": k % 2, "k": k})
    client.set_metadata(ids[1], {"odd": None})
    pages, query = [], {"limit": 3}
    while query.get("cursor", True):
        page = client.http.get("/v1/samples", params=query).json()
        pages.append([sample["id"] for sample in page["samples"]])
        query["cursor"] = page["next_cursor"]
    assert pages == [ids[:3], ids[3:6], ids[6:]]
    assert [s["id"] for s in client.samples({"odd": "1"}, external_id="plate")] == [ids[3], ids[5]]
    assert [s["metadata"] for s in client.samples(name="s1")] == [{"k": 1}]


def test_a_sheet_reports_what_did_not_match(client):
    upload_cohort(client, 0, 3, 5, 2)
    report = client.request(
        "POST", "/v1/sample-sheets", content="File;Dose\nS0.fcs;0,5\ns1;2\ns9;1\n".encode("utf-16")
    ).json()
    assert [[row.get("name") or row["key"] for row in rows] for rows in report.values()] == [
        ["s0", "s1"],
        ["s9"],
        ["s2"],
    ]
    assert [sample["metadata"] for sample in client.samples()] == [{"Dose": 0.5}, {"Dose": 2}, {}]


def test_an_idempotent_upload_is_not_done_twice(client):
    def post(events):
        return client.http.post(
            '/v1/samples?metadata={"v":1}', json=JSON | {"events": events}, headers={"Idempotency-Key": "k"}
        )

    [sample] = post(JSON["events"]).json()["samples"]
    client.set_metadata(sample, {"v": 2})
    assert post(JSON["events"]).json()["samples"][0]["metadata"] == {"v": 2}
    assert post([[5, 5], [6, 6]]).status_code == 409


def test_stored_gates_gate_jobs_and_stay_while_a_reference_needs_them(client):
    ids = [
        client.http.post("/v1/samples", json={"channels": ["A"], "events": [[1], [x], [9]]}).json()["samples"][0]["id"]
        for x in (2, 7)
    ]
    gates = client.request("POST", "/v1/gates", content=GATING_ML.format("uncompensated", 5, "A")).json()
    assert (gates["format"], gates["populations"]) == ("gating-ml", ["Bright"])
    prepare = {"gate": {"type": "population", "file": gates["id"], "population": "Bright"}}
    assert client.distances(ids, prepare=prepare).events == [1, 2]
    client.build_reference(ids, "bright", prepare=prepare)
    assert "'bright'" in client.http.delete(f"/v1/gates/{gates['id']}").json()["detail"]


@pytest.mark.parametrize(
    ("path", "options", "status", "cause"),
    [
        ("/v1/samples", {"content": b""}, 422, "empty"),
        ("/v1/samples", {"files": {"other": b"A\n1"}}, 422, "named 'file'"),
        (
            "/v1/samples",
            {
                "content": b"--x\r\nContent-Disposition: form-data; name=file\r\n\r\nA\n1",
                "headers": {"Content-Type": "multipart/form-data; boundary=x"},
            },
            422,
            "cut short",
        ),
        ("/v1/samples?metadata=[1]", {"content": b"A\n1"}, 422, "JSON object"),
        ("/v1/samples?colour=red", {"content": b"A\n1"}, 422, "colour: No such field"),
        ("/v1/gates", {"content": b'<!DOCTYPE x [<!ENTITY e "e">]><Workspace/>'}, 422, "DOCTYPE"),
        ("/v1/gates", {"content": b"<Workspace/>"}, 422, "not saved by FlowJo 10"),
        ("/v1/distances", {"content": b'{"samples": ["a"], "seed": NaN}'}, 422, "not JSON"),
        ("/v1/distances", {"json": {"samples": ["../../format"]}}, 422, "no sample '../../format'"),
        (
            "/v1/distances",
            {"json": {"samples": ["a"], "summary": {"type": "kmeans", "bins": 10**6}}},
            422,
            "bins.*8192",
        ),
        ("/v1/distances", {"json": {"samples": ["a"] * 10_001}}, 422, "MAX_SAMPLES"),
        (
            "/v1/distances",
            {"json": {"samples": ["a"], "metric": {"type": "lp"}, "summary": {"type": "events"}}},
            422,
            "Those that do: emd",
        ),
        ("/v1/distances", {"content": b" " * (2**25 + 1)}, 413, "limit"),
        ("/v1/nothing", {}, 404, "Not Found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_a_problem_that_names_the_cause(client, path, options, status, cause):
    response = client.http.post(path, **options)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert re.search(cause, response.json()["detail"])
