"""The service under load: a large matrix, scaling with workers, many clients and a large file."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.harness import duration, megabytes, peak_memory, require, row, serving, table, timed
from tests.samples import as_fcs, cohort, raw_fcs, upload, upload_cohort


def latencies(times):
    return f"median {duration(np.median(times))}, worst {duration(max(times))}"


def large_matrix(seed):
    with serving(inline_seconds=0) as (stack, client), peak_memory(stack) as peaks:
        bodies = list(map(as_fcs, cohort(seed, 2000, 5000, 8)))
        ids = [id for start in range(0, 2000, 200) for id in upload(client, bodies[start : start + 200])]
        started, job, small = time.perf_counter(), client.submit("/v1/distances", samples=ids), []
        while client.request("GET", "/v1/jobs", params={"status": "running"}).json()["jobs"] or not small:
            time.sleep(4)
            small.append(timed(lambda: client.distances(ids[8 * len(small) :][:8]))[1])
        assert client.wait(job).matrix.shape == (2000, 2000)
        row("A matrix of 2,000 samples x 5,000 events", duration(time.perf_counter() - started))
        row("Its report", duration(timed(lambda: client.report(job))[1]))
    row("Peak memory of each process", megabytes(peaks))
    row(f"{len(small)} jobs of 8 samples meanwhile, through the workers", latencies(small))
    require("memory under 1 GB", max(peaks.values()) < 1000)


def scaling(seed):
    seconds = []
    for workers in (1, 2):
        with serving(workers) as (_, client):
            ids = upload_cohort(client, seed, 500, 2000, 8)
            seconds.append(timed(lambda client=client, ids=ids: client.distances(ids))[1])
    row(
        "Two workers against one, 500 samples",
        f"{seconds[0] / seconds[1]:.2f}x ({duration(seconds[1])}, {duration(seconds[0])})",
    )
    require("two workers", seconds[0] / seconds[1] >= 1.8)


def more_events(stack, client, seed):
    cohorts = [upload_cohort(client, seed, 8, events, 8) for events in (20_000, 200_000, 2_000_000)]

    def cold(ids):
        stack.connection("cache").flushall()
        return timed(lambda: client.distances(ids))[1]

    times = [min(cold(ids) for _ in range(3)) for ids in cohorts]
    row(
        "The best of three cold default jobs on 8 samples of 20,000, 200,000 and 2,000,000 events",
        ", ".join(map(duration, times)),
    )
    require("ten times the events", max(times[1] / times[0], times[2] / times[1]) <= 11)


def many_clients(stack, seed):
    deadline = time.monotonic() + 60

    def lims(number):
        acknowledged = []
        with stack.client() as client:
            client.retry_seconds = 0  # Any error ends the benchmark.
            while time.monotonic() < deadline:
                ids = upload_cohort(client, [seed, number, len(acknowledged)], 4, 2000, 4, external_id="load")
                result, seconds = timed(
                    lambda ids=ids: client.distances(
                        ids, summary={"type": "events"} if number % 10 == 0 else {"type": "sum_of_squares"}
                    )
                )
                acknowledged.append((ids, result.job, result.matrix, seconds))
        return acknowledged

    with ThreadPoolExecutor(50) as pool, stack.client() as client:
        done = [each for acknowledged in pool.map(lims, range(50)) for each in acknowledged]
        assert {sample["id"] for sample in client.samples(external_id="load")} == {id for ids, *_ in done for id in ids}
        assert all((client.wait(job).matrix == matrix).all() for _, job, matrix, _ in done)
    row(
        "50 clients for a minute, each uploading 4 files and comparing them",
        f"{len(done):,} jobs, no error, none lost; {latencies([s for *_, s in done])}",
    )


def large_file():
    size, block = 2**31, next(cohort(0, 1, 2**16, 32)).astype("<f4").tobytes()
    head = raw_fcs(
        b"", [f"M{k}" for k in range(32)], size // 128, header=lambda *_: (0, 0), offsets=lambda a, _: (a, a + size - 1)
    )
    with serving(0) as (stack, client), peak_memory(stack) as peaks:
        _, seconds = timed(
            lambda: client.request("POST", "/v1/samples", content=iter([head, *[block] * (size // len(block))]))
        )
    row("Uploading a 2 GB file", f"{duration(seconds)}; peak memory of the API {peaks['API']} MB")


def run(seed):
    table("Load", "Work", "Result")
    large_matrix(seed)
    scaling(seed)
    with serving() as (stack, client):
        more_events(stack, client, seed)
        many_clients(stack, seed)
    large_file()
