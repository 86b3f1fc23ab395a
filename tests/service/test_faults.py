"""Nothing that was acknowledged is lost, and a disturbed job gives an undisturbed one's result."""

import os
import shutil
import signal
import subprocess
from collections import Counter

import numpy as np
import pytest

import cytodist
from cytodist.errors import ServiceError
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
    return cytodist.distances(
        [read_bytes(tmp_path_factory.mktemp("file"), body)[0] for body in bodies], summary=EVENTS
    ).matrix


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    """One stack that each test leaves working."""
    with Stack(tmp_path_factory.mktemp("faults"), inline_seconds=0) as stack:
        yield stack.start()


class Run:
    """A job that is under way."""

    def __init__(self, stack, bodies):
        self.stack, self.client = stack, stack.client(stack.key())
        self.samples = upload(self.client, bodies)
        self.job = self.client.submit("/v1/distances", samples=self.samples, summary=EVENTS)
        eventually(lambda: len(self.tasks()) > 20)

    def tasks(self):
        return [(line["stage"], line["task"]) for line in self.stack.logged("task done") if line["job_id"] == self.job]

    def check(self, undisturbed, may_repeat=0):
        assert np.array_equal(self.client.wait(self.job, timeout=RESUMES_WITHIN).matrix, undisturbed)
        assert [sample["id"] for sample in self.client.samples()] == self.samples
        assert [job["id"] for job in self.client.request("GET", "/v1/jobs").json()["jobs"]] == [self.job]
        assert len(self.tasks()) - len(Counter(self.tasks())) <= may_repeat


def kill_horse(stack):
    kill(*eventually(stack.horses))


def kill_worker(stack):
    horses = eventually(stack.horses)
    kill(stack.workers[-1])
    eventually(lambda: not any(map(is_running, horses)), seconds=2)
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
        for reply in (
            client.http.post("/v1/samples", content="A\n1"),
            client.http.get("/v1/jobs"),
            client.http.get("/readyz"),
        ):
            assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
        stack.start_redis()
        assert list(client.samples()) == []


def wipe_redis(stack):
    stack.connection().flushall()


def fill_cache(stack):
    stack.connection("cache").config_set("maxmemory", 1)


def lose_cache(stack):
    kill(stack.cache)


@pytest.mark.parametrize(
    "fault",
    [
        kill_horse,
        kill_worker,
        stop_worker,
        kill_api,
        kill_everything,
        restart_redis,
        wipe_redis,
        fill_cache,
        lose_cache,
    ],
)
def test_a_job_survives(lasting, bodies, undisturbed, fault):
    run = Run(lasting, bodies)
    fault(lasting)
    run.check(undisturbed)


def test_a_tile_that_keeps_dying_fails_its_job_with_the_cause(lasting):
    with lasting.client(lasting.key()) as client:
        job = client.submit(
            "/v1/distances", samples=upload_cohort(client, 1, 2, 19_000, 6), summary=EVENTS | {"count": "all"}
        )
        for _ in range(4):
            [horse] = eventually(lambda: [horse for horse in lasting.horses() if horse.cpu_times().user > 0.4])
            horse.send_signal(signal.SIGSEGV)
            eventually(lambda horse=horse: not is_running(horse))
        with pytest.raises(ServiceError, match=r"'compare-samples' died 4 times.*SIGSEGV"):
            client.wait(job, timeout=RESUMES_WITHIN)


def test_a_backup_taken_mid_job_restores_whole(stack, bodies, undisturbed, tmp_path):
    run = Run(stack.start(), bodies)
    stack.kill_all()
    shutil.copytree(stack.data, tmp_path / "backup")
    shutil.rmtree(stack.data)
    stack.data = tmp_path / "backup"
    stack.start()
    run.check(undisturbed)


@needs_root
def test_a_full_disk_refuses_uploads_and_holds_jobs(stack, bodies, undisturbed):
    stack.data.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", stack.data]).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        run = Run(stack.start(), bodies)

        def is_full():
            subprocess.run(f"cat /dev/zero >> {stack.data}/filler", shell=True, stderr=subprocess.DEVNULL)
            return stack.logged("the disk is full; the job waits")

        eventually(is_full)
        reply = run.client.http.post("/v1/samples", content=as_fcs(next(cohort(9, 1, 50_000, 6))))
        assert (reply.status_code, reply.json()["code"]) == (507, "disk_full")
        (stack.data / "filler").unlink()
        run.check(undisturbed)
    finally:
        stack.kill_all()
        subprocess.run(["umount", "--lazy", stack.data], check=True)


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
def test_two_apis_and_workers_on_other_hosts_with_one_cut_off(hosts, stack, bodies, undisturbed):
    hub, spokes = hosts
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
