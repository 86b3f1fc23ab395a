"""The library, the client and the API's description agree on every kind of result."""

import json
from typing import get_args

import jsonschema_rs
import pytest

import cytodist
from cytodist.results import AnyResult
from cytodist_service.app import openapi
from tests.samples import numbers_in
from tests.service.test_stored_formats import unpack

FEW_BINS = {"type": "sum_of_squares", "bins": 16}
DISTANCES = [
    {},
    {"summary": {"type": "marginals"}, "prepare": {"standardize": True}},
    {"summary": {"type": "density", "count": 30, "draws": 16}, "metric": {"type": "lp", "p": 1}},
    {"summary": FEW_BINS | {"center": "mean"}, "metric": {"type": "robust_correlation"}},
    {"summary": {"type": "first_moment", "join": "group"}},
    {"summary": {"type": "boolean"}, "metric": {"type": "symmetric_kl"}, "prepare": {"thresholds": "auto"}},
    {"summary": FEW_BINS | {"bins": 2, "center": "mean"}, "depth": "smallest"},
]


@pytest.fixture(scope="module")
def job_schema():
    """The description of a job, changed to refuse any field that it does not declare."""
    document = openapi()
    for schema in document["components"]["schemas"].values():
        if "properties" in schema:
            schema["additionalProperties"] = False
    return jsonschema_rs.Draft202012Validator(document | {"$ref": "#/components/schemas/Job"})


def results_of(tool, tubes):
    """The library and the client take the same calls."""
    matrix, reference = tool.distances(tubes), tool.build_reference(tubes[1:6], "healthy", summary=FEW_BINS)
    candidates = [{"summary": {"type": "tree", "outcomes": ["group"]}}, {"measure": {"type": "shannon"}}]
    candidates.append({"summary": {"type": "boolean"}})  # It fails, since there are no thresholds.
    return [
        *(tool.distances(tubes, **request) for request in DISTANCES),
        tool.distances(tubes[:1], against=tubes[6:8], reference=reference),
        tool.diversity(tubes[:2]),
        tool.preprocess(tubes, prepare={"normalize": {"by": "batch"}}),
        tool.contrast(tubes, "group", batch="batch"),
        tool.explain(tubes[0], tubes[6], job=matrix, permutations=3),
        tool.neighbors(tubes[:1], reference, predict="batch"),
        tool.evaluate(tubes, candidates=candidates, outcome="group", batch="batch", permutations=9),
        tool.analyse(matrix, *([tubes] if tool is cytodist else []), group="group", batch="batch"),
    ]


def test_every_kind_of_result_is_as_described_and_the_same_in_the_library(client, study, job_schema):
    stored = [client.upload(path)[0] for path in sorted(study.glob("*.fcs"))]
    client.upload_sheet(study / "samples.csv")
    local = [cytodist.read(study / tube["file"], metadata=tube["metadata"])[0] for tube in client.samples()]
    for remote, own in zip(results_of(client, stored), results_of(cytodist, local), strict=True):
        assert isinstance(own, type(remote)) and own.keys() == remote.keys() - {"job"}
        for field in own.keys() - {"stats"}:
            assert numbers_in(own[field]) == pytest.approx(numbers_in(remote[field]), nan_ok=True), field
    client.extend_reference(pair := client.build_reference(stored[:2], "pair", summary=FEW_BINS), stored[2:3])
    assert "revision 3" in client.report(client.remove_from_reference(pair, stored[0]))
    jobs = [client.request("GET", f"/v1/jobs/{job['id']}").json() for job in client.http.get("/v1/jobs").json()["jobs"]]
    assert {type(client.wait(job["id"])) for job in jobs} == set(get_args(AnyResult))
    for job in jobs:
        job_schema.validate(job)


def test_the_results_of_format_1_are_as_described_and_have_reports(stack, job_schema):
    known = unpack("format_1.tar.gz", stack.folder)
    with stack.start(workers=0).client(known["key"]) as client:
        jobs = client.request("GET", "/v1/jobs?status=succeeded").json()["jobs"]
        assert {job["kind"] for job in jobs} == {"distances", "diversity", "neighbors", "reference"}
        for job in jobs:
            job_schema.validate(client.request("GET", f"/v1/jobs/{job['id']}").json())
            assert "with cytodist 0.1.0 on" in client.report(job["id"])


def test_a_result_is_a_dictionary_of_plain_values():
    result = cytodist.distances([[0.0, 1.0], [3.0, 4.0]])
    assert isinstance(result, dict | cytodist.Result) and result.matrix is result["matrix"]
    assert json.loads(json.dumps({**result, "matrix": None})) == result | {"matrix": None}
    assert "against" not in result and result.against is None
    with pytest.raises(AttributeError):
        result.queries  # noqa: B018
