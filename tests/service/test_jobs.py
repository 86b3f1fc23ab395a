import io
import json

import numpy as np
import pytest
from skbio import DistanceMatrix

import cytodist
from cytodist.errors import ServiceError
from tests.processes import eventually, is_running
from tests.samples import as_fcs, cohort, upload, upload_cohort

OWN_BINS = {"type": "sum_of_squares", "scope": "per_sample", "bins": 32}
SLOW = {"summary": {"type": "events", "count": "all"}, "metric": {"type": "emd", "solver": "reference"}}


@pytest.fixture
def samples(client, study):
    uploaded = [client.upload(path)[0] for path in sorted(study.glob("*.fcs"))]
    client.upload_sheet(study / "samples.csv")
    return uploaded


def test_a_job_from_acceptance_to_each_format(client, samples, study):
    accepted = client.http.post("/v1/distances", json={"samples": [sample["id"] for sample in samples]})
    assert accepted.status_code == 202
    url = accepted.headers["location"]
    job = client.http.get(url, headers={"Prefer": "wait=60"}).json()
    assert (job["status"], job["progress"]["done"]) == ("succeeded", job["progress"]["total"])
    local = cytodist.distances(cytodist.read(path)[0] for path in sorted(study.glob("*.fcs")))
    assert job["result"]["matrix"] == local.matrix.tolist()
    assert client.http.get(f"{url}/result").json() == job["result"]
    assert (np.load(io.BytesIO(client.http.get(f"{url}/result?format=npy").content)) == local.matrix).all()
    assert DistanceMatrix.read(io.StringIO(client.http.get(f"{url}/result?format=tsv").text)) == DistanceMatrix(
        local.matrix, local.names
    )
    again = client.http.post("/v1/distances", json=job["result"]["spec"], headers={"Prefer": "wait=60"})
    assert (again.status_code, again.json()["result"]["matrix"]) == (200, job["result"]["matrix"])
    assert [listed["id"] for listed in client.http.get("/v1/jobs?status=succeeded").json()["jobs"]] == [
        again.json()["id"],
        job["id"],
    ]
    client.request("DELETE", url)
    assert client.http.get(url).status_code == 404


def test_caches_are_hit_only_by_the_same_recipe(client, samples):
    def stats(chosen, **request):
        found = client.distances(chosen, **request).stats
        assert found["pairs_reused"] == 0
        return found["pairs_solved"], found["pairs_cached"], found["summaries_cached"]

    assert stats(samples) == (66, 0, 0)
    again = client.distances(samples).stats
    assert again == {"pairs_solved": 0, "pairs_cached": 0, "pairs_reused": 66, "summaries_cached": 12}
    assert stats(samples[::-1]) == (66, 0, 12)
    assert stats(samples[1:]) == (55, 0, 0)
    assert stats(samples[1:], summary=OWN_BINS) == (55, 0, 0)
    assert stats(samples[::-1], summary=OWN_BINS) == (11, 55, 11)
    assert stats(samples, summary=OWN_BINS, metric={"type": "emd", "ground_p": 1}) == (66, 0, 12)
    for prepare in (
        {"compensation": "none"},
        {"transform": {"type": "arcsinh", "cofactor": 151}},
        {"channels": ["CD3", "CD4"]},
        {"standardize": True},
        {"thresholds": {"by": "batch", "default": "auto"}},
        {"gate": {"type": "range", "channel": "CD3", "min": 900}},
    ):
        assert stats(samples, summary=OWN_BINS, prepare=prepare) == (66, 0, 0)


def test_changed_outcomes_refit_a_tree(client, samples):
    tree = {"type": "tree", "outcomes": ["group"]}
    before = client.distances(samples, summary=tree).matrix
    client.set_metadata(samples[0], {"group": "patient"})
    assert not np.allclose(before, client.distances(samples, summary=tree).matrix)


def test_an_idempotency_key_gives_one_job(client, samples):
    def post(count):
        return client.http.post(
            "/v1/diversity",
            json={"samples": [s["id"] for s in samples[:count]]},
            headers={"Idempotency-Key": "../é".encode()},
        )

    assert post(2).json()["id"] == post(2).json()["id"]
    assert post(3).status_code == 409


def test_progress_events_run_to_the_end(client):
    job = client.submit("/v1/distances", samples=upload_cohort(client, 5, 12, 1000, 4), summary={"type": "events"})
    with client.http.stream("GET", f"/v1/jobs/{job}/events") as stream:
        events = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
    done = [event["progress"]["done"] for event in events]
    assert done == sorted(done) and len(set(done)) > 2 and events[-1]["status"] == "succeeded"


def test_a_failed_job_says_why(client, samples):
    with pytest.raises(ServiceError, match="needs values of 0 and 1") as failure:
        client.distances(samples, summary={"type": "boolean"})
    assert (failure.value.code, failure.value.status) == ("unsuitable_measure", 422)
    [job] = client.http.get("/v1/jobs").json()["jobs"]
    assert (job["status"], client.http.get(f"/v1/jobs/{job['id']}/result").status_code) == ("failed", 409)


def test_cancel_stops_native_code(served, client):
    job = client.submit("/v1/distances", samples=upload(client, map(as_fcs, cohort(6, 2, 19_000, 6))), **SLOW)
    eventually(lambda: client.http.get(f"/v1/jobs/{job}").json()["progress"]["done"])
    [solving] = eventually(served.computing)
    client.cancel(job)
    eventually(lambda: not is_running(solving), seconds=5)
    with pytest.raises(ServiceError, match="cancelled"):
        client.wait(job)


def test_a_small_job_overtakes_a_large_one_whose_samples_may_be_deleted(served, client):
    large = upload_cohort(client, 7, 250, 1000, 4)
    job = client.submit("/v1/distances", samples=large, summary={"type": "events"})
    blobs = served.blobs("events")
    client.request("DELETE", f"/v1/samples/{large[-1]}")
    assert client.distances(large[:3], timeout=20).matrix.shape == (3, 3)
    done = client.http.get(f"/v1/jobs/{job}").json()["progress"]["done"]
    eventually(lambda: client.http.get(f"/v1/jobs/{job}").json()["progress"]["done"] > done + 10)
    assert served.blobs("events") == blobs
    client.request("DELETE", f"/v1/jobs/{job}")
    eventually(lambda: len(blobs - served.blobs("events")) == 1 and not served.blobs(f"work/{job}"))


def test_a_reference_from_making_to_deleting(client, samples):
    reference = client.build_reference(samples[1:6], "healthy <blood>")
    queries = client.neighbors([samples[0], samples[-1]], reference, k=2).queries
    assert [query["unlike_any"] for query in queries] == [False, True]
    frozen = client.distances(samples[:1], against=samples[1:], reference=reference)
    client.extend_reference(reference, samples[5:11])
    assert client.http.get(f"/v1/references/{reference}").json()["samples"] == [s["id"] for s in samples[1:11]]
    later = client.run("/v1/distances", **frozen.spec)
    assert (later.matrix == frozen.matrix).all() and later.stats["pairs_solved"] == 0
    client.set_metadata(samples[1], {"later": "yes"})
    found = client.neighbors(samples[-1:], reference, k=3, predict="group").queries[0]
    assert (found["prediction"], found["unlike_any"]) == ("patient", False)
    assert client.neighbors(samples[1:2], reference, k=1, predict="later").queries[0]["prediction"] == "yes"
    refusal = client.http.delete(f"/v1/samples/{samples[9]['id']}")
    assert refusal.status_code == 409 and "healthy <blood>" in refusal.json()["detail"]
    client.request("DELETE", f"/v1/references/{reference}")
    assert client.http.delete(f"/v1/samples/{samples[9]['id']}").status_code == 204


def test_an_explanation_takes_a_jobs_bins_even_once_that_job_is_repeated_and_its_other_samples_are_gone(
    client, samples
):
    first, job = client.distances(samples), client.distances(samples)
    client.request("DELETE", f"/v1/jobs/{first.job}")
    client.request("DELETE", f"/v1/samples/{samples[5]['id']}")
    found = client.explain(samples[0], samples[7], job=job)
    assert (
        found.distance == pytest.approx(job.matrix[0, 7], rel=1e-9) != client.explain(samples[0], samples[7]).distance
    )
    assert client.run("/v1/explanations", **found.spec).distance == found.distance
    with pytest.raises(ServiceError, match="of the kind 'explanation'"):
        client.explain(samples[0], samples[7], job=found.job)


def test_a_reference_is_rebuilt_with_one_call(client, samples):
    old = client.build_reference(
        samples[:6], "healthy", summary={"type": "sum_of_squares", "center": "mean", "bins": 32}
    )
    reply = client.http.post(f"/v1/references/{old}/rebuild", headers={"Prefer": "wait=60"}).json()
    new, by_batch = reply["result"]["reference"], client.rebuild_reference(old, name="by batch", subject="batch")
    before, after, renamed = (client.http.get(f"/v1/references/{id}").json() for id in (old, new, by_batch))
    assert before["frozen"]["summary"]["center"] == "mean" and after["samples"] == before["samples"]
    assert after["frozen"] == before["frozen"] | {"summary": before["frozen"]["summary"] | {"center": "sample"}}
    assert [(each["name"], each["subject"]) for each in (after, renamed)] == [("healthy", None), ("by batch", "batch")]
    [query] = client.neighbors(samples[-1:], new).queries
    assert query["unlike_any"] and query["drift"][0]["marker"] == "CD38"
    assert client.http.post(f"/v1/references/{'0' * 32}/rebuild").status_code == 404


def test_workers_give_what_the_library_gives(client, samples, study):
    local = [cytodist.read(study / s["file"], metadata=s["metadata"])[0] for s in client.samples()]
    thresholds = {"prepare": {"thresholds": "auto"}}
    ours, theirs = cytodist.distances(local, noise_floor=True), client.distances(samples, noise_floor=True)
    pairs = [
        (ours, theirs),
        (
            cytodist.analyse(ours, local, group="group", batch="batch"),
            client.analyse(theirs, group="group", batch="batch"),
        ),
        (cytodist.explain(*local[5:7]), client.explain(*samples[5:7])),
        (cytodist.distances(local, depth=500), client.distances(samples, depth=500)),
        (
            cytodist.diversity(local, depth="smallest", **thresholds),
            client.diversity(samples, depth="smallest", **thresholds),
        ),
        (
            cytodist.evaluate(local, outcome="group", batch="batch"),
            client.evaluate(samples, outcome="group", batch="batch"),
        ),
    ]
    for request in (
        {"summary": {"type": "kmeans", "bins": 9}},
        {"summary": {"type": "marginals"}},
        {"metric": {"type": "robust_correlation"}},
    ):
        pairs.append((cytodist.distances(local, **request), client.distances(samples, **request)))
    for ours, theirs in pairs:
        for field in set(ours) - {"spec", "samples", "stats", "provenance"}:
            assert np.array_equal(ours[field], theirs[field]) if field == "matrix" else ours[field] == theirs[field], (
                field
            )
        assert [each["sha256"] for each in ours.provenance["inputs"]] == [
            each["sha256"] for each in theirs.provenance["inputs"]
        ]
        assert "<h2>Methods</h2>" in client.report(theirs.job)
