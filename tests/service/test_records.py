"""Provenance, revisions, the audit log, and finding and expiring jobs."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import delete, exc, update

import cytodist
from cytodist.errors import ServiceError
from cytodist_worker.storage import schema
from tests.processes import eventually
from tests.samples import as_fcs, codes, cohort, upload, upload_cohort

FEW_BINS = {"type": "sum_of_squares", "bins": 16}


def entries(client, **query):
    return client.request("GET", "/v1/audit", params=query).json()["entries"]


def test_every_result_says_where_it_came_from(client):
    bodies = list(map(as_fcs, cohort(0, 3, 200, 2)))
    ids = upload(client, bodies, external_id="L-7")
    inputs = [
        {"sample": id, "sha256": hashlib.sha256(body).hexdigest(), "external_id": "L-7"}
        for id, body in zip(ids, bodies, strict=True)
    ]
    own = {"version": cytodist.__version__, "inputs": inputs, "reference": None, "revision": None}
    matrix = client.distances(ids)
    assert matrix.provenance == client.distances(ids[:1], ids[1:]).provenance == client.diversity(ids).provenance == own
    reference = client.build_reference(ids, "ours")
    on_reference = client.distances(ids, reference=reference)
    results = [client.wait(reference), on_reference, client.neighbors(ids, reference), client.analyse(on_reference)]
    assert all(result.provenance == own | {"reference": reference, "revision": 1} for result in results)
    assert client.explain(*ids[:2], job=on_reference).provenance["revision"] == 1
    assert client.request("GET", f"/v1/samples/{ids[1]}/file").content == bodies[1]


def test_a_spec_replays_on_its_revision(client):
    *members, query, twin = upload_cohort(client, 1, 8, 400, 3)
    reference = client.build_reference(members, "ours", summary=FEW_BINS)
    first = client.neighbors([query], reference)
    assert client.extend_reference(reference, [query, twin]).provenance["revision"] == 2
    assert client.extend_reference(reference, [twin]).provenance["revision"] == 2  # Nothing was new.
    second = client.neighbors([query], reference)
    assert (first.spec["revision"], second.spec["revision"], second.queries[0]["neighbors"][0]["distance"]) == (1, 2, 0)
    removal = client.http.delete(f"/v1/references/{reference}/samples/{query}")
    assert (removal.status_code, removal.json()["result"]["provenance"]["revision"]) == (200, 3)
    for earlier in (first, second):
        assert client.run("/v1/neighbors", **earlier.spec).queries == earlier.queries
    shown = [client.http.get(f"/v1/references/{reference}", params=own).json() for own in ({"revision": 1}, {})]
    assert [(each["revision"], each["samples"]) for each in shown] == [(1, members), (3, [*members, twin])]
    revisions = client.http.get(f"/v1/references/{reference}/revisions").json()["revisions"]
    assert [each["members"] for each in revisions] == [6, 8, 7]
    assert client.http.delete(f"/v1/references/{reference}/samples/{query}").status_code == 404
    assert client.http.delete(f"/v1/samples/{query}").status_code == 204
    with pytest.raises(ServiceError, match="no revision 4"):
        client.neighbors([twin], reference, revision=4)


def test_additions_that_come_at_once_all_arrive(client):
    ids = upload_cohort(client, 2, 14, 200, 2)
    reference = client.build_reference(ids[:4], "ours", summary=FEW_BINS)
    with ThreadPoolExecutor(10) as threads:
        additions = list(threads.map(lambda id: client.extend_reference(reference, [id], timeout=60), ids[4:]))
    assert sorted(each.provenance["revision"] for each in additions) == list(range(2, 12))
    assert set(client.http.get(f"/v1/references/{reference}").json()["samples"]) == set(ids)


def test_the_key_of_a_deleted_job_makes_a_new_reference(client):
    ids = upload_cohort(client, 3, 4, 200, 2)

    def build(members):
        headers = {"Idempotency-Key": "library", "Prefer": "wait=60"}
        job = client.http.post("/v1/references", json={"samples": members, "name": "ours"}, headers=headers).json()
        client.request("DELETE", f"/v1/jobs/{job['id']}")
        return client.http.get(f"/v1/references/{job['result']['reference']}").json()["samples"]

    assert [build(ids[:2]), build(ids[2:])] == [ids[:2], ids[2:]]


def test_a_tube_with_renamed_channels_is_compared_with_a_reference(client):
    *tubes, new = cohort(4, 5, 300, 2)
    reference = client.build_reference(upload(client, map(as_fcs, tubes)), "ours")
    usual, renamed = upload(client, [as_fcs(new), as_fcs(new, ["FL1-A", "FL2-A"])])
    with pytest.raises(ServiceError, match=r"prepare\.aliases"):
        client.neighbors([renamed], reference)
    prepare = {"aliases": {"FL1-A": "M0-A", "FL2-A": "M1-A"}}
    found = client.neighbors([renamed], reference, prepare=prepare)
    assert found.queries[0]["neighbors"] == client.neighbors([usual], reference).queries[0]["neighbors"]
    matrix = client.distances([usual, renamed], reference=reference, prepare=prepare)
    assert matrix.matrix[0, 1] == client.run("/v1/distances", **matrix.spec).matrix[0, 1] == 0
    assert client.extend_reference(reference, [renamed], prepare=prepare).spec["prepare"] == prepare


def test_a_renamed_sample_keeps_its_id(client):
    body, other = map(as_fcs, cohort(5, 2, 50, 2))
    [id] = upload(client, [body], name="wrong", external_id="L-1")
    patched = client.request("PATCH", f"/v1/samples/{id}", json={"name": "right", "external_id": "L-2"}).json()
    assert (patched["id"], patched["name"], patched["external_id"]) == (id, "right", "L-2")
    assert list(client.samples(name="wrong")) == [] and list(client.samples(external_id="L-2")) == [patched]
    assert upload(client, [body], name="right", external_id="L-2") == [id]
    [again] = upload(client, [body], name="wrong", external_id="L-1")
    assert again != id and client.distances([id, again]).matrix[0, 1] == 0
    assert client.http.patch(f"/v1/samples/{again}", json={"name": "right", "external_id": "L-2"}).status_code == 409
    [namesake] = upload(client, [other], name="right", external_id="L-2")
    assert codes(client.http.get(f"/v1/samples/{namesake}").json()) == {"same_name_and_external_id"}


def test_the_audit_log_says_who_did_what_and_holds_no_values(served):
    token = served.key(label="LIMS")
    with served.client(token) as client:
        ids = upload_cohort(client, 0, 2, 50, 2, external_id="Doe-1", metadata='{"diagnosis": "Doe-AML"}')
        client.request(
            "PATCH", f"/v1/samples/{ids[0]}", json={"name": "Doe", "metadata": {"age": 54, "diagnosis": None}}
        )
        client.request("POST", "/v1/sample-sheets", content="name,site\ns1,Doe-ward\n")
        reference = client.build_reference(ids, "Doe's")
        for path in (f"references/{reference}", f"jobs/{reference}", f"samples/{ids[1]}"):
            client.request("DELETE", f"/v1/{path}")
        log = entries(client)
        assert [(each["action"], each["id"], each["metadata_keys"], each["fields"]) for each in log[1:]] == [
            *(("sample.create", id, ["diagnosis"], []) for id in ids),
            ("sample.update", ids[0], ["diagnosis", "age"], ["name"]),
            ("sample.update", ids[1], ["site"], []),
            *((action, reference, [], []) for action in ("job.create", "reference.create", "reference.delete")),
            ("job.delete", reference, [], []),
            ("sample.delete", ids[1], [], []),
        ]
        assert {(each["key"], each["key_label"]) for each in log[1:]} == {(token[4:36], "LIMS")} and "Doe" not in str(
            log
        )
        assert [each["number"] for each in log] == list(range(1, 11))
        page = client.http.get("/v1/audit", params={"id": ids[1], "limit": 2}).json()
        assert page["entries"] + entries(client, id=ids[1], cursor=page["next_cursor"]) == [log[2], log[4], log[9]]
        assert entries(client, since=log[-1]["time"]) == entries(client, action="sample.delete") == log[-1:]
    for change in (delete(schema.audit), update(schema.audit).values(action="job.create")):
        with pytest.raises(exc.DBAPIError, match="append-only"), served.store.database.writing() as connection:
            connection.execute(change)


def test_jobs_are_found_by_sample_age_and_their_own_metadata(client):
    def found(**query):
        return [job["id"] for job in client.request("GET", "/v1/jobs", params=query).json()["jobs"]]

    ids = upload_cohort(client, 0, 3, 50, 2)
    first = client.diversity(ids[:2], name="first", metadata={"order": 7, "site": "A"})
    between = datetime.now(UTC).isoformat()
    second = client.diversity(ids[1:], metadata={"order": 8, "site": "A"}).job
    assert "name" not in first.spec and client.http.get(f"/v1/jobs/{first.job}").json()["name"] == "first"
    assert found(sample=ids[0]) == found(created_before=between) == found(name="first") == [first.job]
    assert found(sample=ids[1]) == found(metadata='{"site": "A"}') == [second, first.job]
    assert found(metadata='{"site": "A", "order": "8"}', sample=ids[1], status="succeeded") == [second]


def test_only_a_job_that_is_set_to_expire_does(client):
    ids = upload_cohort(client, 0, 1, 50, 2)
    kept, passing = client.diversity(ids).job, client.diversity(ids, keep_days=2 / 86_400).job
    eventually(lambda: client.http.get(f"/v1/jobs/{passing}").status_code == 404, 20)
    assert client.http.get(f"/v1/jobs/{kept}").json()["expires"] is None
    assert [each["id"] for each in entries(client, action="job.expire")] == [passing]


def test_a_server_can_expire_every_job(local_stack):
    local_stack.settings["keep_jobs_days"] = 1 / 86_400
    with local_stack.start(workers=0).client() as client:
        reference = client.build_reference(upload_cohort(client, 0, 2, 50, 2), "stays")
        eventually(lambda: not client.http.get("/v1/jobs").json()["jobs"] and not local_stack.blobs("jobs"), 20)
        assert client.http.get(f"/v1/references/{reference}").status_code == 200


def test_a_job_that_is_read_as_it_is_deleted_is_there_or_not_found(client):
    ids = upload_cohort(client, 0, 3, 50, 2)
    with ThreadPoolExecutor(5) as threads:
        for _ in range(12):
            url = f"/v1/jobs/{client.distances(ids).job}"
            ends = ("", "/result", "/result?format=csv", "/report")
            reads = [threads.submit(client.http.get, url + end) for end in ends * 2]
            client.request("DELETE", url)
            assert {read.result().status_code for read in reads} <= {200, 404}
