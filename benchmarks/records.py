"""Many records, recovery from faults, and how long a small job waits beside the heaviest requests."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import duration, require, row, serving, table, timed
from cytodist_worker.records import samples
from tests.processes import eventually, kill
from tests.samples import upload_cohort

BATCH = 10_000


def add_copies(project, original, numbers):
    """Copies of one record are written straight into the database, since uploading them would take an hour."""
    record, header = original
    for start in numbers[::BATCH]:
        changes = (
            {"id": samples.identity_of(record.hash, str(k), None), "name": str(k), "created": k}
            | {"metadata": {"plate": k // 96, "odd": k % 2, "site": k % 5}}
            for k in range(start, start + BATCH)
        )
        with project.writing() as tx:
            samples.add(tx, [samples.StoredSample(record.model_copy(update=own), header) for own in changes])


def worst_wait(small_request, heavy_request):
    """Return the time of a heavy request, and the longest that a small one took meanwhile."""
    with ThreadPoolExecutor() as threads:
        heavy, waits = threads.submit(timed, heavy_request), []
        while not (waits and heavy.done()):
            waits.append(timed(small_request)[1])
            time.sleep(0.05)
    return heavy.result()[1], max(waits)


def many_samples(seed):
    with serving(0) as (stack, client):
        first, *doomed = upload_cohort(client, seed, 3, 10, 8)
        with (project := stack.project()).reading() as tx:
            original = samples.get(tx, first)
        for numbers, id in zip((range(50_000), range(50_000, 1_000_000)), doomed, strict=True):
            add_copies(project, original, numbers)
            purge, write = worst_wait(
                lambda: client.set_metadata(first, {"time": time.time()}),
                lambda id=id: client.request("DELETE", f"/v1/samples/{id}?purge=true", headers={"Prefer": "wait=600"}),
            )
            require("a purge ends beside a writer", purge < 600)
            row(
                f"A purge among {numbers.stop:,} samples; the longest that a write waited",
                duration(purge),
                duration(write),
            )
        queries = {
            "no filter, near the end": {"cursor": f"{999_000:016x}" + "0" * 32},
            "one name": {"name": "765432"},
            "a rare and a common value": {"metadata": '{"plate": 9000, "odd": 1}'},
            "two common values": {"metadata": '{"site": 3, "odd": 1}'},
        }
        for name, query in queries.items():
            seconds = timed(lambda query=query: client.request("GET", "/v1/samples", params=query), 0.2)[1]
            row(f"A page of 1,000,000 samples: {name}", duration(seconds), "")
            require(f"a page by {name}", seconds < 0.05)


def beside_heavy_requests(seed):
    with serving(1, inline_seconds=0) as (_, client):
        pair, depths = upload_cohort(client, seed, 2, 2000, 4), iter(range(100, 2000))

        def small_job():
            return client.distances(pair, depth=next(depths))

        large = upload_cohort(client, seed, 2, 200_000, 8)
        many = [
            id for part in range(4) for id in upload_cohort(client, [seed, part], 500, 100, 3, external_id=str(part))
        ]
        heading = "sample_id," + ",".join(f"key{k}" for k in range(300))
        sheet = "\n".join(
            [heading, *(f"{id}," + ",".join(f"v{(n * k) % 97}" for k in range(300)) for n, id in enumerate(many))]
        )
        reference = client.build_reference(many[:3], "grows")
        works = {
            "k-means with 8,192 bins": lambda: client.distances(
                large, summary={"type": "kmeans", "bins": 8192}, metric={"type": "lp"}
            ),
            "A sheet of 2,000 x 300": lambda: client.request("POST", "/v1/sample-sheets", content=sheet),
            "Adding 1,480 members": lambda: client.extend_reference(reference, many[3:1483]),
        }
        for name, work in works.items():
            seconds, wait = worst_wait(small_job, work)
            row(f"{name}, on one worker; the slowest small job meanwhile", duration(seconds), duration(wait))
            require(f"a small job beside {name}", wait < 1.5)


def recovery(seed):
    with serving(2) as (stack, client):
        ids = upload_cohort(client, seed, 24, 1000, 6)

        def finish_after(fault, job_seed):
            job = client.submit(
                "/v1/distances", samples=ids, summary={"type": "events", "seed": job_seed, "count": 999}
            )
            eventually(lambda: client.http.get(f"/v1/jobs/{job}").json()["progress"]["done"] > 5)
            fault()
            return timed(lambda: client.wait(job))[1]

        def lose_redis():
            kill(stack.redis)
            time.sleep(80)
            stack.start_redis()

        row("From Redis's return after 80 s to the end of a job of 2 s", duration(finish_after(lose_redis, 0)), "")
        seconds = finish_after(lambda: kill(stack.workers[0]), 1)
        row("From kill -9 of one of two workers to the end of that job", duration(seconds), "")
        require("a killed worker's task resumes", seconds < 15)


def run(seed):
    table("Records", "Work", "Time", "Meanwhile")
    beside_heavy_requests(seed)
    recovery(seed)
    many_samples(seed)
