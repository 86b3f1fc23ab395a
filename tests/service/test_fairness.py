"""No request or job holds up the API or small jobs. These check the order in which things end, and time nothing."""

import pytest

from tests.processes import eventually
from tests.samples import upload_cohort
from tests.stack import Stack

SLOW_DENSITY = {"summary": {"type": "density", "count": 400, "draws": 100_000}, "metric": {"type": "lp", "p": 1}}


@pytest.fixture(scope="module")
def one_worker(tmp_path_factory):
    """Cheap jobs run without a worker here, as they do by default."""
    with Stack(tmp_path_factory.mktemp("fairness")) as stack:
        stack.key()
        yield stack.start(workers=1)


def status(client, job):
    return client.http.get(f"/v1/jobs/{job}").json()["status"]


def run_small_job_on_the_worker(stack):
    with stack.client(stack.key()) as other:
        job = other.explain(*upload_cohort(other, 0, 2, 3000, 4), timeout=20).job
    assert any(line["job_id"] == job for line in stack.logged("task done"))


def test_a_small_job_passes_one_long_task(one_worker):
    with one_worker.client(one_worker.key()) as client:
        samples = upload_cohort(client, 1, 2, 400_000, 12)
        job = client.submit("/v1/distances", samples=samples, summary={"type": "kmeans", "bins": 8192})
        eventually(lambda: status(client, job) == "running")
        run_small_job_on_the_worker(one_worker)
        assert client.http.get(f"/v1/jobs/{job}").json()["progress"]["done"] == 0
        client.cancel(job)


def test_a_job_that_only_looks_cheap_leaves_the_api_and_then_the_queue_of_small_jobs(one_worker):
    with one_worker.client(one_worker.key()) as client:
        job = client.submit("/v1/distances", samples=upload_cohort(client, 2, 8, 400, 40), **SLOW_DENSITY)
        assert one_worker.logged("job accepted")[-1]["status"] == "queued"
        eventually(lambda: status(client, job) == "running")
        run_small_job_on_the_worker(one_worker)
        assert "too long" in one_worker.logged("a task's process ended")[-1]["cause"]
        assert client.http.post(f"/v1/jobs/{job}/cancel").json()["status"] == "cancelled"


def test_a_flood_of_small_jobs_does_not_hold_up_another_project(one_worker):
    with one_worker.client(one_worker.key()) as client:
        pair = upload_cohort(client, 3, 2, 3000, 4)
        flood = [client.submit("/v1/explanations", samples=pair, seed=seed, permutations=400) for seed in range(40)]
        run_small_job_on_the_worker(one_worker)
        assert status(client, flood[-5]) == "queued"
        for job in flood:
            client.cancel(job)


def test_a_large_addition_holds_up_no_other_reference(one_worker):
    with one_worker.client(one_worker.key()) as client:
        ids = upload_cohort(client, 4, 700, 600, 6)
        large, small = (client.build_reference(ids[:3], name) for name in ("large", "small"))
        job = client.submit(f"/v1/references/{large}/samples", samples=ids[3:-1])
        behind = client.submit(f"/v1/references/{large}/samples", samples=ids[-1:])
        for id in ids[3:8]:
            client.extend_reference(small, [id], timeout=20)
        assert (status(client, job), status(client, behind)) == ("running", "queued")
        client.cancel(job)
        assert client.wait(behind, timeout=20).provenance["revision"] == 2
