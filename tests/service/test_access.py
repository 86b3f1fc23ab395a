import re

import httpx
import pytest

from cytodist_service.access import is_loopback
from cytodist_worker.storage.files import now
from tests.processes import eventually
from tests.samples import upload_cohort


def test_everything_but_health_and_docs_needs_a_key(served):
    statuses = {
        path: httpx.get(served.url + path).status_code
        for path in ("/healthz", "/readyz", "/readyz/api", "/docs", "/openapi.json")
    }
    assert set(statuses.values()) == {200}
    with httpx.Client(base_url=served.url) as http:
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            for method in methods if path not in statuses else ():
                for headers in ({}, {"Authorization": f"Bearer {served.key()[:-1]}x"}):
                    assert http.request(method, path, headers=headers).status_code == 401, path


def test_a_project_sees_only_its_own(served, client):
    ids = upload_cohort(client, 0, 2, 50, 2)
    job, reference = client.distances(ids).job, client.build_reference(ids, "ours")
    with served.client(served.key()) as other:
        for path in (f"samples/{ids[0]}", f"jobs/{job}", f"references/{reference}"):
            assert [other.http.request(method, f"/v1/{path}").status_code for method in ("GET", "DELETE")] == [404, 404]
        for kind in ("samples", "jobs", "references"):
            assert other.http.get(f"/v1/{kind}").json()[kind] == []
        assert other.http.post("/v1/distances", json={"samples": ids}).status_code == 422
        assert other.http.post("/v1/analyses", json={"job": job}).status_code == 422
        assert other.distances(upload_cohort(other, 0, 2, 50, 2)).stats["summaries_cached"] == 0


def test_keys_from_the_command_line(served):
    token = served.command("keys", "create", "--project", "readers", "--read-only", "--label", "QA desk").stdout.strip()
    with served.client(token) as client:
        assert [client.http.request(method, "/v1/samples").status_code for method in ("GET", "POST")] == [200, 403]
        listed = served.command("keys", "list").stdout
        assert token[-64:] not in listed
        served.command("keys", "revoke", re.search(r"(\w+)\treaders\tread-only\t[\d-]+\tnever\tQA desk", listed)[1])
        assert client.http.get("/v1/samples").status_code == 401


def test_a_key_expires(served):
    assert "in the past" in served.command("keys", "create", "--expires", "2020-01-01").stderr
    lasting = served.command("keys", "create", "--project", "lasting", "--expires", "2099-01-01").stdout.strip()
    assert served.client(lasting).http.get("/v1/jobs").status_code == 200
    refusal = served.client(served.key(expires=now() - 1)).http.get("/v1/jobs")
    assert refusal.status_code == 401 and "expired" in refusal.json()["detail"]


def test_a_key_that_cannot_delete_can_do_all_else(served):
    with served.client(served.key(role="no-delete")) as client:
        ids = upload_cohort(client, 0, 3, 50, 2)
        reference = client.build_reference(ids, "ours")
        for path in (f"samples/{ids[0]}?purge=true", f"jobs/{reference}", f"references/{reference}/samples/{ids[0]}"):
            assert client.http.delete(f"/v1/{path}").status_code == 403
        assert client.http.post("/v1/diversity", json={"samples": ids, "keep_days": 1}).status_code == 403
        assert client.http.patch(f"/v1/samples/{ids[0]}", json={"name": "other"}).status_code == 200


def test_a_browser_can_read_with_a_key_as_its_password_but_not_write(served):
    assert httpx.get(served.url, headers={"Accept": "text/html"}).headers["www-authenticate"].startswith("Basic")
    assert httpx.get(served.url, auth=("", served.key())).status_code == 200
    assert httpx.post(f"{served.url}/v1/samples", auth=("", served.key()), content="A\n1").status_code == 401


def test_logs_carry_ids_and_no_sample_data(served, client):
    ids = upload_cohort(client, 0, 1, 50, 2, name="Doe-Jane", metadata='{"diagnosis": "Doe-AML"}')
    reply = client.request(
        "POST", "/v1/diversity", json={"samples": ids}, headers={"Prefer": "wait=30", "X-Request-Id": "lims-7"}
    )
    assert reply.headers["x-request-id"] == "lims-7"
    assert any(
        (line["request_id"], line["job_id"]) == ("lims-7", reply.json()["id"]) for line in served.logged("job accepted")
    )
    assert eventually(lambda: any(line["job_id"] == reply.json()["id"] for line in served.logged("job ended")))
    assert "Doe-" not in served.log.read_text()
    metrics = client.http.get("/metrics").text
    assert "cytodist_workers 1.0" in metrics and 'route="/v1/diversity",status="200"' in metrics


def test_without_keys_only_local_requests_are_served_and_limits_hold(stack):
    limits = {
        "max_upload_bytes": 9000,
        "max_channels": 3,
        "max_events": 100,
        "max_queued_jobs": 1,
        "max_memory_bytes": 6000,
    }
    stack.settings |= limits
    with stack.start(workers=0).client() as client:
        get, post = client.http.get, client.http.post
        for headers, status in (
            ({}, 200),
            ({"Origin": stack.url}, 200),
            ({"Host": "lims.example"}, 403),
            ({"Origin": "null"}, 403),
        ):
            assert get("/v1/samples", headers=headers).status_code == status
        assert (get("/readyz").status_code, get("/readyz/api").status_code) == (503, 200)
        small, large = upload_cohort(client, 0, 2, 10, 2), upload_cohort(client, 0, 1, 100, 3)
        assert client.distances(small).matrix[0, 1] > 0  # A cheap job needs no worker.
        slow = {"samples": small, "permutations": 99_999}
        assert post("/v1/explanations", json=slow).json()["status"] == "queued"
        refusals = {
            "max_upload_bytes": post("/v1/samples", content=iter([b"A\n" + b"1\n" * 4500])),
            "max_channels": post("/v1/samples", content="A,B,C,D\n1,2,3,4"),
            "max_events": post("/v1/samples", content="A\n" + "1\n" * 101),
            "max_memory_bytes": post("/v1/distances", json={"samples": large}),
            "max_queued_jobs": post("/v1/explanations", json=slow),
        }
        assert all(limit.upper() in refusal.json()["detail"] for limit, refusal in refusals.items())
        assert [refusal.status_code for refusal in refusals.values()] == [413, 422, 422, 422, 429]
        stack.key()
        assert get("/v1/samples").status_code == 401


def test_a_server_beyond_loopback_makes_a_key_and_shows_it_once(stack):
    stack.settings["host"] = "0.0.0.0"
    stack.start(workers=0).kill_all()
    [token] = re.findall(r"cyd_\w+", stack.start(workers=0).log.read_text())
    assert [stack.client(key).http.get("/v1/jobs").status_code for key in (None, token)] == [401, 200]


@pytest.mark.parametrize(
    ("host", "local"),
    [("127.0.0.9", True), ("[::1]", True), ("LocalHost", True), ("", False), ("localhost.example", False)],
)
def test_what_counts_as_loopback(host, local):
    assert is_loopback(host) == local
