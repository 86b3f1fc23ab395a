"""Nothing that was acknowledged is lost, and a disturbed job gives an undisturbed one's result."""

import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

import cytodist
from cytodist.errors import ServiceError
from cytodist_worker import housekeeping
from tests.processes import eventually, free_port, is_running, kill
from tests.samples import as_fcs, cohort, read_bytes, upload, upload_cohort
from tests.stack import Stack

EVENTS = {"type": "events"}
RESUMES_WITHIN = 30
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture(scope="module")
def bodies():
    return list(map(as_fcs, cohort(0, 22, 1000, 6)))


@pytest.fixture(scope="module")
def undisturbed(bodies, tmp_path_factory):
    samples = [read_bytes(tmp_path_factory.mktemp("file"), body)[0] for body in bodies]
    return cytodist.distances(samples, summary=EVENTS).matrix


@pytest.fixture(scope="module")
def start_lasting(tmp_path_factory):
    @cache
    def start(servers):
        return stacks.enter_context(Stack(tmp_path_factory.mktemp("faults"), servers, inline_seconds=0)).start()

    with ExitStack() as stacks:
        yield start


@pytest.fixture
def lasting(servers, start_lasting):
    """One stack that each test leaves working."""
    stack = start_lasting(servers)
    if not is_running(stack.cache):
        stack.start_redis("cache")
    stack.connection("cache").config_set("maxmemory", 0)
    return stack


class Run:
    """A job that is under way."""

    def __init__(self, stack, bodies):
        self.stack, self.client = stack, stack.client(stack.key())
        self.samples = upload(self.client, bodies)
        self.job = self.client.submit("/v1/distances", samples=self.samples, summary=EVENTS)
        eventually(lambda: len(self.tasks()) > 4)

    def tasks(self):
        return [(line["stage"], line["task"]) for line in self.stack.logged("task done") if line["job_id"] == self.job]

    def check(self, undisturbed, may_repeat=0):
        assert np.array_equal(self.client.wait(self.job, timeout=RESUMES_WITHIN).matrix, undisturbed)
        assert [sample["id"] for sample in self.client.samples()] == self.samples
        assert [job["id"] for job in self.client.request("GET", "/v1/jobs").json()["jobs"]] == [self.job]
        assert len(self.tasks()) - len(Counter(self.tasks())) <= may_repeat


def kill_task_process(stack):
    kill(*stack.task_processes())


def kill_worker(stack):
    children = stack.task_processes()
    kill(stack.workers[-1])
    eventually(lambda: not any(map(is_running, children)), seconds=2)
    stack.start_worker()


def stop_worker(stack):
    stack.workers[-1].terminate()
    assert stack.workers[-1].wait(5) == 0
    stack.start_worker()


def kill_api(stack):
    kill(stack.api)
    stack.start_api()


def kill_everything(stack):
    stack.kill_all()
    stack.start()


def restart_redis(stack):
    kill(stack.redis)
    with stack.client(stack.key()) as client:
        waiting = client.submit("/v1/diversity", samples=upload_cohort(client, 0, 1, 50, 2))
        assert [job["status"] for job in client.http.get("/v1/jobs").json()["jobs"]] == ["queued"]
        ready = client.http.get("/readyz")
        assert (ready.status_code, ready.headers["retry-after"]) == (503, "2")
        stack.start_redis()
        assert client.wait(waiting, timeout=RESUMES_WITHIN).events == [50]


def wipe_redis(stack):
    stack.connection().flushall()
    stack.wait_for("/readyz")


def fill_cache(stack):
    stack.connection("cache").config_set("maxmemory", 1)


def lose_cache(stack):
    kill(stack.cache)


FAULTS = [kill_task_process, kill_worker, stop_worker, kill_api, kill_everything, restart_redis, wipe_redis]


@pytest.mark.parametrize("fault", [*FAULTS, fill_cache, lose_cache])
def test_a_job_survives(lasting, bodies, undisturbed, fault):
    run = Run(lasting, bodies)
    fault(lasting)
    run.check(undisturbed)


@pytest.mark.parametrize("name", ["postgres", "minio"])
def test_a_job_survives_while_postgresql_or_s3_is_away(start_lasting, lasting_servers, bodies, undisturbed, name):
    run, server = Run(start_lasting(lasting_servers), bodies), getattr(lasting_servers, name)
    server.stop()
    try:
        refusal = run.client.http.post("/v1/samples", content=as_fcs(next(cohort(9, 1, 50, 6))))
        assert (refusal.status_code, refusal.json()["code"]) == (503, "unavailable")
        assert [run.client.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        time.sleep(4)
    finally:
        server.start()
    run.check(undisturbed)


def test_a_task_that_keeps_dying_fails_its_job_with_the_cause(lasting):
    with lasting.client(lasting.key()) as client:
        samples = upload_cohort(client, 1, 2, 19_000, 6)
        job = client.submit("/v1/distances", samples=samples, summary=EVENTS | {"count": "all"})
        eventually(lambda: client.http.get(f"/v1/jobs/{job}").json()["progress"]["done"])
        for _ in range(4):
            [solving] = eventually(lambda: [own for own in lasting.computing() if own in lasting.computing()])
            solving.send_signal(signal.SIGSEGV)
            eventually(lambda solving=solving: not is_running(solving))
        with pytest.raises(ServiceError, match=r"died 4 times.*SIGSEGV in the stage 'compare-samples'"):
            client.wait(job, timeout=RESUMES_WITHIN)


def test_an_upload_of_40_files_is_all_or_none_when_the_api_is_killed(lasting):
    """The API is killed once it has written the first of the upload's blobs, and once it has written the last."""
    bodies, key = list(map(as_fcs, cohort(3, 40, 20_000, 6))), lasting.key()
    for written in (1, 40):
        before = lasting.blobs("events")
        with lasting.client(key) as client, ThreadPoolExecutor() as threads:
            client.retry_seconds = 0
            sending = threads.submit(upload, client, bodies)
            while len(lasting.blobs("events") - before) < written and not sending.done():
                pass
            kill(lasting.api)
        lasting.start_api()
        lasting.wait_for("/healthz")
        assert len(list(lasting.client(key).samples())) in ((0, 40) if sending.exception() else (40,))
    housekeeping.sweep_orphans(lasting.store, min_seconds=-1)
    eventually(lambda: not any((lasting.data / "tmp").iterdir()))
    assert len(lasting.blobs("events") - before) <= 40 and lasting.command("verify").returncode == 0


def test_a_copy_of_a_crashed_data_directory_goes_on(local_stack, bodies, undisturbed, tmp_path):
    run = Run(stack := local_stack.start(), bodies)
    stack.kill_all()
    shutil.copytree(stack.data, tmp_path / "copy")
    shutil.rmtree(stack.data)
    stack.data = tmp_path / "copy"
    stack.start()
    run.check(undisturbed)


@needs_root
def test_a_full_disk_refuses_uploads_holds_jobs_and_still_cancels_and_deletes(stack, bodies, undisturbed):
    """With PostgreSQL and S3, it is the local disk of both the API and the worker that is full."""
    stack.data.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", stack.data]).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        stack.start(workers=0)
        with stack.client(stack.key()) as other:
            [spare], samples = upload_cohort(other, 5, 1, 3000, 6), upload(other, bodies)
            job = other.submit("/v1/distances", samples=samples, summary=EVENTS)
            doomed = other.submit("/v1/distances", samples=samples, summary=EVENTS, seed=1)
            stack.start_worker(data_dir=stack.data)

            def is_full():
                subprocess.run(f"cat /dev/zero >> {stack.data}/filler", shell=True, stderr=subprocess.DEVNULL)
                return stack.logged("the disk is full; the job waits")

            eventually(is_full, 60)
            reply = other.http.post("/v1/samples", content=as_fcs(next(cohort(9, 1, 50_000, 6))))
            assert (reply.status_code, reply.json()["code"]) == (507, "disk_full")
            assert other.http.post(f"/v1/jobs/{doomed}/cancel").json()["status"] == "cancelled"
            assert other.http.delete(f"/v1/samples/{spare}").status_code == 204
            (stack.data / "filler").unlink()
            assert np.array_equal(other.wait(job, timeout=RESUMES_WITHIN).matrix, undisturbed)
    finally:
        stack.kill_all()
        subprocess.run(["umount", "--lazy", stack.data], check=True)


def test_a_redis_with_a_tight_acl_and_no_room_for_the_cache_still_runs_jobs(local_stack):
    stack = local_stack
    stack.start_redis()
    redis = stack.connection()
    redis.execute_command("ACL", "SETUSER", "service", "on", ">secret", "~*", "+@all", "-@dangerous")
    stack.settings |= {"redis_url": f"unix://service:secret@{stack.sockets}/redis", "inline_seconds": 0}
    with stack.start().client() as client:
        samples = upload_cohort(client, 0, 24, 4000, 8)
        redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 2**20)
        for count in (3000, 3500):  # The summaries of each job take several times the room that is left.
            request = {"summary": EVENTS | {"count": count}, "measures": [{"type": "mean_squared_distance"}]}
            assert len(client.diversity(samples, timeout=RESUMES_WITHIN, **request).names) == 24
        assert redis.info("errorstats")["errorstat_OOM"]["count"] > 0


@pytest.fixture
def hosts():
    """Network namespaces: a hub for Redis, joined by a cable to each of two workers' hosts."""
    hub, *spokes = (f"cytodist{os.getpid()}{role}" for role in "hab")
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", hub]).returncode:
        pytest.skip("cannot make a network namespace")
    try:
        for k, spoke in enumerate(spokes):
            for command in (
                f"netns add {spoke}",
                f"-n {hub} link add cable{k} type veth peer name eth0 netns {spoke}",
                f"-n {hub} address add 10.77.{k}.1/24 dev cable{k}",
                f"-n {spoke} address add 10.77.{k}.2/24 dev eth0",
                f"-n {hub} link set cable{k} up",
                f"-n {spoke} link set eth0 up",
            ):
                subprocess.run(["ip", *command.split()], check=True)
        yield hub, spokes
    finally:
        for name in (hub, *spokes):
            subprocess.run(["ip", "netns", "delete", name])


@needs_root
def test_two_apis_and_two_workers_with_one_cut_off_from_redis(hosts, local_stack, bodies, undisturbed):
    (hub, spokes), stack = hosts, local_stack
    stack.start_redis("redis", "--port", "6379", "--protected-mode", "no", prefix=["ip", "netns", "exec", hub])
    for k, spoke in enumerate(spokes):
        stack.start_worker("ip", "netns", "exec", spoke, redis_url=f"redis://10.77.{k}.1:6379")
    stack.start_api(port=(other_port := free_port()))
    stack.start(workers=0)
    eventually(lambda: len(stack.logged("worker ready")) == 2)
    run = Run(stack, bodies)
    eventually(lambda: len({line["process"] for line in stack.logged("task done")}) > 1)
    subprocess.run(["ip", "-n", hub, "link", "set", "cable0", "down"], check=True)
    run.client.http.base_url = f"http://127.0.0.1:{other_port}"
    run.check(undisturbed, may_repeat=1)
    subprocess.run(["ip", "-n", hub, "link", "set", "cable0", "up"], check=True)
    kill(stack.workers[1])
    assert run.client.distances(run.samples, summary=EVENTS | {"count": 700}, timeout=60).matrix.shape == (22, 22)


def test_two_apis_and_two_workers_that_share_no_folder(lasting_servers, tmp_path, bodies, undisturbed):
    with Stack(tmp_path, lasting_servers) as stack:
        stack.start_redis()
        other = stack.start_api(port=(port := free_port()), data_dir=tmp_path / "other-api")
        run = Run(stack.start(workers=2), bodies)
        run.client.http.base_url = f"http://127.0.0.1:{port}"
        run.check(undisturbed)
        assert is_running(other) and len({line["process"] for line in stack.logged("task done")}) == 2
        assert not list(tmp_path.glob("*/blobs")) and not list(tmp_path.glob("*/*.sqlite"))
