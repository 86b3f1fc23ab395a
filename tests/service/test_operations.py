"""What an operator meets: backups, checks, wrong volumes, private files, and the quirks of containers and proxies."""

import os
import stat
import tempfile
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cytodist.pipeline import threads
from cytodist_service.environment import find_writable_folders
from cytodist_worker.settings import Settings
from cytodist_worker.storage import copies, schema
from cytodist_worker.storage.files import Scratch
from tests.processes import kill
from tests.samples import upload_cohort
from tests.stack import Stack


def test_the_migrations_give_the_schema_that_the_code_uses(stack):
    with stack.store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_backup_of_a_busy_service_is_restored_while_redis_stays_up(stack, tmp_path):
    """The backup is restored into the same kind of store, and a server is also started on the backup itself."""
    with stack.start().client(key := stack.key()) as client:
        ids = upload_cohort(client, 0, 24, 1000, 4, metadata='{"site": "A"}')
        reference = client.build_reference(ids[:4], "ours")
        answer, spare = client.neighbors(ids[4:5], reference), upload_cohort(client, 1, 60, 50, 2)
        unfinished = client.submit("/v1/distances", samples=ids, summary={"type": "events"})
        deleting = threading.Thread(target=lambda: [client.request("DELETE", f"/v1/samples/{id}") for id in spare])
        deleting.start()
        assert stack.command("backup", tmp_path / "backup").returncode == 0
        deleting.join()
        matrix = client.wait(unfinished).matrix
        client.set_metadata(ids[0], {"site": "B"})
        assert "not empty" in stack.command("backup", tmp_path / "backup").stderr
        assert "already holds" in stack.command("restore", tmp_path / "backup").stderr
    kill(stack.api, *stack.workers)
    for folder, servers in (("restored", stack.servers), ("on-the-backup", None)):
        (tmp_path / folder).mkdir()
        urls = {name: stack.settings[name] for name in ("redis_url", "cache_url")}
        with Stack(tmp_path / folder, servers, **urls) as copy, copy.client(key) as client:
            if folder == "restored":
                assert copy.command("restore", tmp_path / "backup").returncode == 0
            else:
                copy.data = tmp_path / "backup"
            copy.redis = stack.redis
            assert copy.start().command("verify").stdout == "No fault was found.\n"
            assert [sample["id"] for sample in client.samples({"site": "A"})] == ids
            assert client.run("/v1/neighbors", **answer.spec).queries == answer.queries
            assert np.array_equal(client.wait(unfinished).matrix, matrix)


def test_verify_finds_damaged_and_missing_blobs(stack):
    with stack.start(workers=0).client() as client:
        client.distances(upload_cohort(client, 0, 2, 50, 2))
    blobs, damaged, missing = stack.store.blobs, min(stack.blobs("events")), min(stack.blobs("jobs"))
    blobs.put(damaged, blobs.read(damaged)[:-1] + b"?")
    blobs.delete([missing])
    run = stack.command("verify")
    assert run.returncode == 1 and run.stdout == f"The blob {damaged} is damaged.\nThe blob {missing} is missing.\n"


def test_a_wrong_volume_database_or_bucket_is_refused(lasting_servers, local_stack, tmp_path):
    local_stack.key()
    (tmp_path / "other").mkdir()
    (tmp_path / "other/instance").write_text("theirs")
    with Stack(tmp_path / "other", lasting_servers) as other:
        other.key()
        refusals = {
            "another database": other.command("serve", data_dir=local_stack.data, **lasting_servers.new_store()),
            "different installations": other.command("keys", "list", data_dir=local_stack.data),
            "not there": other.command(
                "worker", redis_url="unix:///nowhere", storage_url=lasting_servers.minio.new_folder()
            ),
            "another installation": local_stack.command("verify", storage_url=f"file://{tmp_path}/other"),
        }
    assert all(run.returncode == 1 and cause in run.stderr for cause, run in refusals.items()), refusals


def test_a_worker_on_the_wrong_volume_says_so(local_stack, tmp_path):
    local_stack.start(workers=0).command("keys", "create", data_dir=tmp_path / "another")
    workers = [local_stack.start_worker(data_dir=tmp_path / name) for name in ("empty", "another")]
    assert [worker.wait(60) for worker in workers] == [1, 1] and not (tmp_path / "empty").exists()
    log = local_stack.log.read_text()
    assert "no cytodist data in" in log and "No API on this Redis" in log and "worker ready" not in log


def test_sqlite_is_refused_while_another_machine_uses_it(local_stack):
    local_stack.key()
    claim, has_ended = local_stack.data / "host", threading.Event()
    claim.write_text("another machine")

    def renew():
        while not has_ended.wait(0.3):
            claim.touch()

    threading.Thread(target=renew, daemon=True).start()
    refusal = local_stack.command("serve")
    has_ended.set()
    assert refusal.returncode == 1 and "PostgreSQL" in refusal.stderr
    assert local_stack.command("keys", "list").returncode == 0  # The claim is no longer renewed.


def test_keys_says_when_the_directory_is_new(local_stack, tmp_path):
    assert "no cytodist data in" in local_stack.command("keys", "list", "--data-dir", tmp_path / "typo").stderr
    assert "a new, empty data directory" in local_stack.command("keys", "create").stderr
    assert local_stack.command("keys", "create").stderr == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_keys_run_as_root_leaves_the_directory_to_its_owner(local_stack):
    local_stack.data.mkdir()
    os.chown(local_stack.data, 1234, 1234)
    for words in (["create"], ["create"], ["webhook-secret"]):
        assert local_stack.command("keys", *words).returncode == 0
    assert {path.stat().st_uid for path in local_stack.data.rglob("*")} == {1234}


def test_a_server_behind_a_prefix_keeps_its_links_and_its_files_private(local_stack):
    local_stack.data.mkdir(mode=0o755)
    local_stack.settings |= {"root_path": "/lab/cytodist/", "print_first_key": False, "host": "0.0.0.0"}
    stack = local_stack.start(workers=0)
    assert "keys create" in stack.log.read_text() and "cyd_" not in stack.log.read_text()
    with stack.client(stack.key()) as client:
        job = client.http.post("/lab/cytodist/v1/diversity", json={"samples": upload_cohort(client, 0, 1, 50, 2)})
        assert job.headers["location"] == f"/lab/cytodist/v1/jobs/{job.json()['id']}"
        assert f'href="{job.headers["location"]}/report"' in client.http.get("/lab/cytodist").text
    assert '"/lab/cytodist/static-offline-docs/swagger-ui.css"' in httpx.get(f"{stack.url}/docs").text
    for prefix in ("", "/lab/cytodist"):
        assert httpx.get(f"{stack.url}{prefix}/static-offline-docs/swagger-ui.css").status_code == 200
    assert httpx.get(f"{stack.url}/openapi.json").json()["servers"] == [{"url": "/lab/cytodist"}]
    paths = [stack.data, *stack.data.rglob("*")]
    assert len(paths) > 10 and not [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_the_copies_that_were_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "IN_USE_SECONDS", -1)
    local, downloads = copies.LocalCopies(tmp_path / "copies", Scratch(tmp_path), max_bytes=300), []
    for key in ("a/1", "a/2", "a/3", "a/1", "a/4"):
        time.sleep(0.02)
        local.path(key, lambda key, path: downloads.append(key) or path.write_bytes(bytes(100)))
    assert downloads == ["a/1", "a/2", "a/3", "a/4"] and sorted(local.stored_keys()) == ["a/1", "a/3", "a/4"]


def test_the_port_that_kubernetes_sets_for_a_service_is_ignored(monkeypatch):
    monkeypatch.setenv("CYTODIST_PORT", "tcp://10.0.0.1:80")
    assert Settings().port == 8000


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_cpu_quota_limits_the_cores(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert threads.cores.__wrapped__() == expected


def test_a_new_image_s_kernels_are_added_to_a_volume_that_has_older_ones(tmp_path, monkeypatch):
    for path, content in {"image/new/solver": b"new", "data/kernels/old/solver": b"old"}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_bytes(content)
    monkeypatch.setattr(os, "environ", os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "image")})
    monkeypatch.setattr(tempfile, "tempdir", tempfile.tempdir)
    monkeypatch.setattr(os, "access", lambda path, mode: "image" not in Path(path).parts)  # Root can write anywhere.
    find_writable_folders(tmp_path / "data")
    assert {path.read_bytes() for path in Path(os.environ["NUMBA_CACHE_DIR"]).glob("*/*")} == {b"new", b"old"}


def test_a_damaged_database_is_named_as_such(local_stack):
    assert local_stack.command("keys", "create").returncode == 0
    os.truncate(local_stack.data / "cytodist.sqlite", 20_000)
    outcome = local_stack.command("verify")
    assert outcome.returncode and "database is damaged" in outcome.stderr and "Traceback" not in outcome.stderr
