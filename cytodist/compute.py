"""The library's functions: one for each computing endpoint, on samples or plain arrays.

Keyword arguments are the fields of that endpoint's request, as dictionaries or spec models, plus
`threads` (default: one for each core) and `progress`, a function of tasks done and tasks in all.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from cytodist.analysis.library import Library
from cytodist.errors import InputError
from cytodist.readers.files import from_array
from cytodist.results import Result
from cytodist.sample import Member, Metadata, Sample
from cytodist.session import Session
from cytodist.specs import jobs

Samples = Iterable[Sample | ArrayLike]


def _run(model: type[jobs.JobSpec], samples: Samples, reference: Library | None, fields: dict[str, Any]) -> Result:
    session = Session(reference)
    fields["samples"] = session.add(samples)
    if fields.get("against") is not None:
        fields["against"] = session.add(fields["against"])
    return session.run(model, fields | ({"reference": reference.name} if reference else {}))


def distances(samples: Samples, *, reference: Library | None = None, **fields: Any) -> Result:
    """Return the distance between each two samples, or from each to each of `against`."""
    return _run(jobs.DistancesSpec, samples, reference, fields)


def diversity(samples: Samples, **fields: Any) -> Result:
    """Return how diverse each sample is."""
    return _run(jobs.DiversitySpec, samples, None, fields)


def explain(
    first: Sample | ArrayLike, second: Sample | ArrayLike, *, reference: Library | None = None, **fields: Any
) -> Result:
    """Return which markers and moves of cells make up the distance from one sample to another."""
    return _run(jobs.ExplanationSpec, [first, second], reference, fields)


def evaluate(samples: Samples, **fields: Any) -> Result:
    """Rank candidate measures on these samples."""
    return _run(jobs.EvaluationSpec, samples, None, fields)


def neighbors(samples: Samples, reference: Library, **fields: Any) -> Result:
    """Return each sample's nearest members of a reference."""
    return _run(jobs.NeighborsSpec, samples, reference, fields)


def build_reference(samples: Samples, name: str = "reference", **fields: Any) -> Library:
    """Freeze a recipe and bins on these samples."""
    session = Session()
    session.run(jobs.ReferenceSpec, fields | {"samples": session.add(samples), "name": name})
    return session.library()


def extend_reference(reference: Library, samples: Samples, **fields: Any) -> Library:
    """Return a reference with more members."""
    session = Session(reference)
    session.run(jobs.AdditionSpec, fields | {"samples": session.add(samples), "reference": reference.name})
    return session.library()


def analyse(result: Result, samples: Sequence[Sample | Metadata] = (), **fields: Any) -> Result:
    """Ordinate, cluster and test a result of `distances`. `samples` gives each row's metadata."""
    count = len(result["names"])
    if "matrix" not in result or "against" in result or len(samples) not in (0, count):
        raise InputError("An analysis needs a square matrix, and a sample or its metadata for each row.")
    session = Session()
    metadata = [sample.metadata if isinstance(sample, Sample) else sample for sample in samples] or [{}] * count
    rows = zip(result["samples"], result["names"], result["events"], metadata, strict=True)
    session.source = result
    session.source_members = [Member(id=i, name=name, hash="", events=n, metadata=m) for i, name, n, m in rows]
    return session.run(jobs.AnalysisSpec, fields | {"job": "distances"})


def emd(
    a: ArrayLike, b: ArrayLike, a_weights: ArrayLike | None = None, b_weights: ArrayLike | None = None, **metric: Any
) -> float:
    """Return the exact EMD between two arrays of points, as they are. Takes `ground_p` and `solver`."""
    samples = [from_array(a, name="a", weights=a_weights), from_array(b, name="b", weights=b_weights)]
    request = {"prepare": {"transform": "none"}, "summary": {"type": "events", "count": "all"}}
    return float(distances(samples, reference=None, metric={"type": "emd"} | metric, **request)["matrix"][0, 1])
