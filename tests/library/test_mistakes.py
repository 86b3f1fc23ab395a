"""What a Python program is told when it makes an ordinary mistake. None of these reaches a server."""

import json
from pathlib import Path

import numpy as np
import pytest

import cytodist
from cytodist.results import read_result
from cytodist.specs.prepare import Population
from tests.samples import cohort

TUBES = [cytodist.from_array(values, name=str(k)) for k, values in enumerate(cohort(0, 4, 60, 2))]
UPLOADED = {"id": "1"}


@pytest.fixture(scope="module")
def result():
    return cytodist.distances(TUBES, summary={"type": "first_moment"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: cytodist.distances(["a.fcs", Path("b.fcs")]), "cytodist.read first"),
        (lambda _: cytodist.distances([UPLOADED]), "use the Client"),
        (lambda _: cytodist.distances([TUBES[:1], TUBES[1:]]), "Join such lists"),
        (lambda _: cytodist.distances(TUBES, metric="emd"), 'metric: Input should be an object, such as {"type"'),
        (lambda _: cytodist.distances(TUBES, threads=-1), "cannot be negative"),
        (lambda _: cytodist.neighbors(TUBES, None), "a reference is what build_reference"),
        (lambda _: cytodist.analyse(None), "whole result"),
        (lambda _: cytodist.Library.load(__file__), "not a library"),
        (lambda _: cytodist.evaluate(TUBES, candidates=[{"metric": {"type": "robust_correlation"}}]), "at least 10"),
        (lambda result: cytodist.analyse(result.matrix), "whole result"),
        (lambda result: cytodist.analyse(result, group="g"), "second argument"),
        (lambda result: result.to_pandas("diversity"), "no table 'diversity'. It has 'matrix'"),
    ],
)
def test_the_library_names_the_mistake(result, call, message):
    with pytest.raises(cytodist.CytodistError, match=message):
        call(result)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client, _: client.distances([[UPLOADED]]), "one item of the list"),
        (lambda client, _: client.distances(TUBES), "got Sample"),
        (lambda client, _: client.distances(UPLOADED), "a single one"),
        (lambda client, _: client.neighbors([UPLOADED], cytodist.build_reference(TUBES)), "is the id"),
        (lambda client, result: client.analyse(result), "through the client"),
        (lambda client, result: client.report(result), "through the client"),
    ],
)
def test_the_client_names_the_mistake(monkeypatch, result, call, message):
    monkeypatch.setattr(cytodist.Client, "request", lambda *_, **__: pytest.fail("A request was sent."))
    with cytodist.Client() as client, pytest.raises(cytodist.CytodistError, match=message):
        call(client, result)


def test_a_misspelt_field_lists_the_fields(result):
    with pytest.raises(AttributeError, match=r"no 'matrx'\. It has .*matrix"):
        _ = result.matrx


def test_a_result_comes_back_from_its_json(result):
    again = read_result("distances", json.loads(result.to_json()))
    assert np.array_equal(again.matrix, result.matrix) and again.to_pandas().equals(result.to_pandas())


def test_a_gate_file_may_be_a_path():
    assert Population(file=Path("gates/a.wsp"), population="T").file == "gates/a.wsp"
