"""After a purge, no byte of the sample's events, name or external id is left anywhere."""

import sqlite3
import threading
import time

import numpy as np
import pytest
from sqlalchemy import create_engine

from cytodist.errors import ServiceError
from cytodist_worker.records import holds
from cytodist_worker.storage.scrubbing import empty_sqlite_journal
from tests.processes import eventually
from tests.samples import AS_IS, as_fcs, cohort, upload, upload_cohort

NAME, EXTERNAL_ID = "Jane-Purged-Doe", "MRN-90817263"
EVENTS = {"type": "events", "count": 100}


def every_file(stack):
    """Yield the place and content of every file of the stack, every blob and every value in Redis."""
    folders = [stack.folder, *([stack.servers.postgres.data] if stack.servers else [])]
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        if path.name != "cytodist.sqlite-shm":
            try:
                yield path, path.read_bytes()
            except FileNotFoundError:
                continue
    for key in stack.blobs(""):
        yield key, stack.store.blobs.read(key)
    for name in ("redis", "cache"):
        (redis := stack.connection(name)).config_set("rdbcompression", "no")
        yield from ((key, key + (redis.dump(key) or b"")) for key in redis.scan_iter())


def places_of(stack, needles):
    stack.store.database.close()  # Closing one of SQLite's files would drop this process's locks on it.
    return {str(place) for place, content in every_file(stack) if any(needle in content for needle in needles)}


def test_a_purge_leaves_nothing(stack):
    stack.settings["inline_seconds"] = 0
    with stack.start().client() as client:
        *others, hers = (values.round(3) + 0.000123 for values in cohort(0, 7, 100, 3))
        others = [
            client.request("POST", "/v1/samples", json=as_json(values)).json()["samples"][0]["id"] for values in others
        ]
        query, headers = {"name": NAME, "external_id": EXTERNAL_ID}, {"Idempotency-Key": "hers"}
        id = client.request("POST", "/v1/samples", json=as_json(hers), params=query, headers=headers).json()["samples"][
            0
        ]["id"]
        for round in range(30):  # Rows that change their size move between pages, and leave copies behind.
            for each in (id, *others):
                client.set_metadata(each, {"note": "x" * (37 * round % 900)})
        recipe = {"prepare": AS_IS, "summary": EVENTS}
        reference = client.build_reference(others[:4], "first without her", **recipe)
        before = client.neighbors(others[5:], reference)
        client.extend_reference(reference, [id, others[4]])
        naming_her = client.neighbors(others[5:], reference, k=6)
        limits = {"by": "sample", "values": {NAME: dict.fromkeys("ABC", 1)}, "default": dict.fromkeys("ABC", 2)}
        by_name = client.build_reference(others[:3], "by her name", prepare={"thresholds": limits})
        pair = client.build_reference([id, others[0]], "pair", **recipe)
        matrix, unrelated = client.distances([id, *others], **recipe), client.distances(others, **recipe)
        client.analyse(matrix)
        with pytest.raises(ServiceError, match=NAME):
            client.distances([id, others[0]], summary={"type": "boolean"})
        slow = {"permutations": 99_999, "summary": {"type": "events", "count": 100}, "prepare": AS_IS}
        running = client.submit("/v1/explanations", samples=[id, others[0]], **slow)
        eventually(lambda: client.http.get(f"/v1/jobs/{running}").json()["progress"]["done"] > 3)
        needles = [
            NAME.encode(),
            EXTERNAL_ID.encode(),
            hers[0].tobytes(),
            hers[7].tobytes(),
            str(hers[0].tolist())[1:-1].replace(" ", "").encode(),
        ]
        assert len(places_of(stack, needles)) > 8

        assert client.http.delete(f"/v1/samples/{id}?purge=true").status_code == 204
        assert places_of(stack, needles) == set()

        assert client.http.get("/v1/jobs", params={"sample": id}).json()["jobs"] == []
        assert np.array_equal(client.wait(unrelated.job).matrix, unrelated.matrix)
        assert client.run("/v1/neighbors", **before.spec).queries == before.queries
        with pytest.raises(ServiceError, match=r"Revision 2 .* was erased"):
            client.run("/v1/neighbors", **naming_her.spec)
        members = [client.http.get(f"/v1/references/{each}").json()["samples"] for each in (reference, pair, by_name)]
        assert members == [others[:5], others[:1], others[:3]]
        assert len(client.neighbors(others[5:], pair).queries[0]["neighbors"]) == 1
        actions = [each["action"] for each in client.http.get("/v1/audit", params={"id": id}).json()["entries"]]
        assert (actions[0], *actions[-2:]) == ("sample.create", "sample.purge", "sample.erased")
        assert client.http.post("/v1/samples", json=as_json(hers), params=query, headers=headers).status_code == 409
        assert client.http.delete(f"/v1/samples/{id}?purge=true").status_code == 204
        assert client.http.delete(f"/v1/samples/{others[0]}?purge=true").status_code == 204
        assert client.http.get(f"/v1/references/{pair}").status_code == 404  # That was its last member.
        assert stack.command("verify").returncode == 0


def as_json(values):
    return {"channels": list("ABC"), "events": values.tolist()}


def test_one_patient_of_a_table_is_deleted_and_later_purged(served, client):
    table = "sample,CD3,CD4\n" + "".join(f"Ann-Kept,{k},2\nBea-Gone,{k}.5,7654321\n" for k in range(9))
    post = {"content": table, "headers": {"Idempotency-Key": "both"}}
    before = served.blobs("uploads")
    ann, bea = (sample["id"] for sample in client.http.post("/v1/samples", **post).json()["samples"])
    job = client.distances([ann, bea], prepare=AS_IS).job
    assert client.http.get(f"/v1/samples/{ann}/file").text == table
    client.request("DELETE", f"/v1/samples/{bea}")
    assert served.blobs("uploads") <= before and "no longer kept" in client.http.get(f"/v1/samples/{ann}/file").text
    assert client.diversity([ann], prepare=AS_IS).events == [9] and client.wait(job).names[1] == "Bea-Gone"
    assert client.http.post("/v1/samples", **post).status_code == 409
    assert client.http.delete(f"/v1/samples/{bea}?purge=true").status_code == 204
    assert client.http.get(f"/v1/jobs/{job}").status_code == 404 and [s["id"] for s in client.samples()] == [ann]
    assert client.http.delete(f"/v1/samples/{'0' * 32}?purge=true").status_code == 404


def test_a_purge_waits_for_a_backup_and_outlives_a_restart(stack):
    with stack.start(workers=0).client() as client:
        body = as_fcs(next(cohort(0, 1, 50, 2)))
        [id], others = upload(client, [body], name=NAME), upload_cohort(client, 1, 2, 50, 2)
        reference = client.build_reference([id, *others], "ours")
        with holds.holding(stack.store.database):
            assert client.http.delete(f"/v1/samples/{id}?purge=true", headers={"Prefer": "wait=1"}).status_code == 202
            assert client.http.get(f"/v1/samples/{id}").status_code == 404
            assert client.http.post("/v1/samples", params={"name": NAME}, content=body).status_code == 409
            stack.kill_all()
        stack.start(workers=0)
        eventually(lambda: client.http.get("/v1/audit?action=sample.erased").json()["entries"])
        assert places_of(stack, [NAME.encode(), body[-64:]]) == set()
        assert client.http.get(f"/v1/references/{reference}").json()["samples"] == others


def thresholds_for(name):
    own, default = dict.fromkeys("ABC", 1.5), dict.fromkeys("ABC", 0.5)
    return {"thresholds": {"by": "sample", "values": {name: own}, "default": default}}


def add_normal(client, seed, **query):
    body = as_json(np.random.default_rng(seed).normal(1, 1, (200, 3)))
    return client.request("POST", "/v1/samples", json=body, params=query).json()["samples"][0]["id"]


def test_a_purge_leaves_the_thresholds_and_jobs_of_a_namesake(client):
    hers, his = (add_normal(client, seed, name="tube_01", external_id=f"P-{seed}") for seed in (0, 1))
    other = add_normal(client, 2, name="other")
    reference = client.build_reference([his, other], "by name", prepare=thresholds_for("tube_01"))
    before = client.run("/v1/distances", samples=[his, other], reference=reference)
    assert client.http.delete(f"/v1/samples/{hers}?purge=true").status_code == 204
    assert client.wait(before.job).names[0] == "tube_01"
    assert np.array_equal(client.run("/v1/distances", **before.spec).matrix, before.matrix)
    assert client.http.delete(f"/v1/samples/{his}?purge=true").status_code == 204
    assert "tube_01" not in client.http.get(f"/v1/references/{reference}").text


def test_a_purge_finds_a_name_in_thresholds_after_a_deletion_a_renaming_or_a_late_upload(stack):
    names = [f"{NAME}-{way}" for way in ("deleted", "renamed", "late")]
    with stack.start(workers=0).client() as client:
        others = [add_normal(client, seed, name=str(seed)) for seed in (0, 1)]
        deleted, renamed = (add_normal(client, 2 + k, name=names[k]) for k in (0, 1))
        references = [client.build_reference(others, "by name", prepare=thresholds_for(name)) for name in names[:2]]
        client.distances(others, prepare=thresholds_for(names[2]))
        late = add_normal(client, 4, name=names[2])
        client.request("DELETE", f"/v1/samples/{deleted}")
        client.request("PATCH", f"/v1/samples/{renamed}", json={"name": "pseudonym"})
        for reference in references:
            client.neighbors(others[:1], reference, k=1)
        for id in (deleted, renamed, late):
            assert client.http.delete(f"/v1/samples/{id}?purge=true").status_code == 204
        assert places_of(stack, [NAME.encode()]) == set()


def test_an_id_does_not_confirm_a_guessed_name(served, client):
    with served.client(served.key("elsewhere")) as other:
        here, there = (add_normal(each, 0, name=NAME, external_id=EXTERNAL_ID) for each in (client, other))
    assert here != there and add_normal(client, 0, name=NAME, external_id=EXTERNAL_ID) == here


def test_deleting_one_revision_of_a_reference_is_refused(client):
    reference = client.build_reference(
        [add_normal(client, seed, name=str(seed)) for seed in (0, 1)], "whole", prepare=AS_IS
    )
    assert client.http.delete(f"/v1/references/{reference}?revision=1").status_code == 422
    assert client.http.get(f"/v1/references/{reference}").status_code == 200


def test_the_journal_is_emptied_although_another_checkpoint_is_under_way(tmp_path):
    reader, other = (sqlite3.connect(tmp_path / "db", isolation_level=None, check_same_thread=False) for _ in range(2))
    other.executescript("PRAGMA journal_mode = WAL; CREATE TABLE rows (value); INSERT INTO rows VALUES (1)")
    reader.executescript("BEGIN; SELECT * FROM rows")
    other.execute("INSERT INTO rows VALUES (2)")
    threading.Thread(target=other.execute, args=["PRAGMA wal_checkpoint(FULL)"]).start()  # It waits for the reader.
    time.sleep(0.2)
    threading.Timer(0.3, reader.execute, ["COMMIT"]).start()
    with create_engine(f"sqlite:///{tmp_path}/db", isolation_level="AUTOCOMMIT").connect() as connection:
        assert empty_sqlite_journal(connection) and (tmp_path / "db-wal").stat().st_size == 0
