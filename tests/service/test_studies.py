"""Whole studies over HTTP, on a real worker, against the answers of the thesis's R functions."""

import json
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize("name", ["simulated", "hipc"])
def test_every_case_agrees_with_the_thesis(client, request, name):
    folder = (
        Path(__file__).parents[1] / "data" if name == "simulated" else request.getfixturevalue("public") / "reference"
    )
    samples = {file: client.upload(folder / name / file) for file in ("raw.csv", "boolean.csv")}
    for uploaded in samples.values():
        sheet = (folder / name / "samples.csv").read_bytes()
        client.request("POST", "/v1/sample-sheets", content=sheet, params={"sha256": uploaded[0]["sha256"]})
    cases = json.loads((folder / name / "expected.json").read_text())
    assert len(cases) == 100
    for case in cases:
        common = {"prepare": {"transform": "none"}, "summary": case["summary"]}
        if "metric" in case:
            found = client.distances(samples[case["file"]], metric=case["metric"], **common).matrix
        else:
            found = client.diversity(samples[case["file"]], measures=[case["measure"]], **common).diversity[0]["values"]
        right = np.array(case.get("matrix") or case["values"], float)
        assert found == pytest.approx(right, abs=1e-6 * np.nanmax(right), rel=0, nan_ok=True), case["name"]


def test_real_samples_find_their_own_group_and_then_come_from_the_cache(client, public):
    folder = public / "data/cohorts/spectre_wnv_bm"
    samples = [client.upload(path)[0] for path in sorted(folder.glob("*.fcs"))]
    result = client.distances(samples)
    assert result.spec["metric"]["solver"] == "tuned"
    assert len(client.upload_sheet(folder / "samples.csv")["matched"]) == 16
    assert client.analyse(result, group="group").neighbor_accuracy == 1
    assert client.distances(samples, metric={"type": "emd", "ground_p": 1}).stats["summaries_cached"] == 16
    audit = client.distances(samples, metric={"type": "emd", "solver": "reference"})
    assert result.matrix == pytest.approx(audit.matrix, rel=1e-9)
