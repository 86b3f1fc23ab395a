"""What `help()` shows: named arguments, NumPy-style sections, and examples that run."""

import doctest
import inspect
import re
import shutil

import pytest

import cytodist
from cytodist.results import PreparationResult
from cytodist.specs import jobs
from cytodist.specs.jobs import JOB_OPTIONS

FUNCTIONS = [own for name in cytodist.__all__ if inspect.isfunction(own := getattr(cytodist, name))]
FUNCTIONS += [cytodist.Library.save, cytodist.Library.load, cytodist.Result.to_pandas, PreparationResult.save]
METHODS = [own for name, own in inspect.getmembers(cytodist.Client, inspect.isfunction) if name[0] != "_"]
REQUESTS = {
    "distances": jobs.DistancesSpec,
    "diversity": jobs.DiversitySpec,
    "explain": jobs.ExplanationSpec,
    "analyse": jobs.AnalysisSpec,
    "contrast": jobs.ContrastSpec,
    "evaluate": jobs.EvaluationSpec,
    "preprocess": jobs.PreparationSpec,
    "neighbors": jobs.NeighborsSpec,
    "build_reference": jobs.ReferenceSpec,
    "extend_reference": jobs.AdditionSpec,
    "rebuild_reference": jobs.RebuildSpec,
}


def run_examples(owner, names, url=""):
    text = inspect.getdoc(owner).replace("http://127.0.0.1:8000", url)
    test = doctest.DocTestParser().get_doctest(text, names, owner.__qualname__, None, 0)
    assert test.examples and not doctest.DocTestRunner().run(test, clear_globs=False).failed, owner.__qualname__
    return test.globs


@pytest.fixture
def in_study(study, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(study, tmp_path / "study"))


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=lambda function: function.__qualname__)
def test_every_argument_is_typed_and_documented(function):
    parameters = {name: own for name, own in inspect.signature(function).parameters.items() if name != "self"}
    section = re.search(r"Parameters\n-+\n(.*?)\n\n", inspect.getdoc(function), re.DOTALL)[1]
    headings = (line.partition(" : ")[0] for line in section.splitlines() if line[0] != " ")
    assert {name.lstrip("*") for heading in headings for name in heading.split(", ")} == parameters.keys()
    assert all(own.annotation is not own.empty for own in parameters.values())


@pytest.mark.parametrize("name", REQUESTS)
def test_every_field_of_a_request_is_a_named_argument(name):
    fields = REQUESTS[name].model_fields
    positional = {"explain": {"samples"}}.get(name, set())
    assert inspect.signature(getattr(cytodist.Client, name)).parameters.keys() >= fields.keys() - positional
    parameters = inspect.signature(getattr(cytodist, name)).parameters
    for field in fields.keys() - positional - JOB_OPTIONS - {"revision"} - ({"job"} if name == "analyse" else set()):
        default = parameters[field].default
        assert fields[field].is_required() or default in (None, ..., fields[field].default), field


@pytest.mark.parametrize(
    "function",
    [*FUNCTIONS, PreparationResult.to_pandas, PreparationResult.to_anndata],
    ids=lambda function: function.__qualname__,
)
def test_the_librarys_examples(function, in_study):
    run_examples(function, {})


def test_the_clients_examples(local_stack, in_study):
    names = run_examples(cytodist.Client, {}, local_stack.start().url)
    for method in METHODS:
        run_examples(method, dict(names))
