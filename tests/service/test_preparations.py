"""Clean-up, normalisation and the export of events, through the workers."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import cytodist
from cytodist.errors import ServiceError
from cytodist.io.fcs_writer import fcs_bytes
from tests.tubes import CHANNELS, raw_events

PREPARE = {"normalize": {"by": "batch"}}


@pytest.fixture
def both(client, rng, tmp_path):
    """The same raw tubes in this process and on the server."""
    local, remote = [], []
    for k in range(4):
        events = raw_events(rng, count=3000, debris=0.2, dead=0.1)[0] * np.r_[1, 1, 1, [1 + k // 2] * 3, 1, 1]
        (path := tmp_path / f"{k}.fcs").write_bytes(fcs_bytes(events, dict.fromkeys(CHANNELS, ""), {}))
        local += cytodist.read(path, metadata={"batch": k // 2})
        remote += client.upload(path, {"batch": k // 2})
    return local, remote


def test_the_service_prepares_as_the_library_does(client, both, tmp_path):
    local, remote = both
    ours, theirs = cytodist.preprocess(local, prepare=PREPARE), client.preprocess(remote, prepare=PREPARE)
    assert theirs.removed == ours.removed and theirs.normalization == ours.normalization
    assert theirs.spec["prepare"] == ours.spec["prepare"] and "Events removed" in client.report(theirs)
    client.request("DELETE", f"/v1/samples/{remote[0]['id']}")
    pd.testing.assert_frame_equal(client.wait(theirs.job).to_pandas(), ours.to_pandas())
    theirs.save(tmp_path / "events.zip")
    assert zipfile.ZipFile(tmp_path / "events.zip").namelist() == [f"{k}.fcs" for k in range(4)]
    theirs.save(tmp_path / "events.h5ad")
    again = client.upload(tmp_path / "events.h5ad")
    assert [(own["events"], own["metadata"].get("batch")) for own in again] == list(
        zip(ours.events, [None, 0, 1, 1], strict=True)
    )
    assert "job.download" in client.request("GET", "/v1/audit").text
    client.request("DELETE", f"/v1/samples/{remote[1]['id']}?purge=true")
    with pytest.raises(ServiceError, match="no job"):
        theirs.to_pandas()


def test_a_stored_reference_aligns_a_later_batch(client, both):
    local, remote = both
    reference, library = (
        client.build_reference(remote[:2], "first", prepare=PREPARE),
        cytodist.build_reference(local[:2], prepare=PREPARE),
    )
    ours, theirs = cytodist.distances(local[1:], reference=library), client.distances(remote[1:], reference=reference)
    assert (
        theirs.matrix == pytest.approx(ours.matrix) and theirs.normalization["before"] > theirs.normalization["after"]
    )
    assert client.preprocess(remote[2:], reference=reference).spec["revision"] == 1
    with pytest.raises(ServiceError, match="Only a job of /v1/preparations"):
        client.request("GET", f"/v1/jobs/{theirs.job}/result?format=parquet")
