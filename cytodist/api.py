"""The library's functions: one for each computing endpoint, on samples or plain arrays.

Keyword arguments are the fields of that endpoint's request, as dictionaries or spec models, plus
`threads` (default: one for each core) and `progress`, a function of tasks done and tasks in all.
"""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from cytodist.analysis.library import Library
from cytodist.errors import InputError
from cytodist.io.files import from_array
from cytodist.pipeline.identity import metadata_by_id
from cytodist.pipeline.in_memory import Session
from cytodist.results import Result
from cytodist.sample import Metadata, Sample
from cytodist.specs import jobs
from cytodist.text.messages import listed, quoted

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
    first: Sample | ArrayLike,
    second: Sample | ArrayLike,
    *,
    reference: Library | None = None,
    job: Result | None = None,
    **fields: Any,
) -> Result:
    """Return which markers and moves of cells make up the distance from one sample to another.

    With `job`, a result of `distances` that holds both, the distance is the one in that matrix.
    """
    if job is None:
        return _run(jobs.ExplanationSpec, [first, second], reference, fields)
    session = _distances_session(job, getattr(job, "library", None))
    if job.library is None:
        raise InputError("This result does not hold its bins. Explain it with the client that computed it.")
    fields |= {"job": "distances", "samples": session.add_known([first, second], job.library.members)}
    return session.run(jobs.ExplanationSpec, fields | ({"reference": reference.name} if reference else {}))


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


def rebuild_reference(reference: Library, samples: Samples, **fields: Any) -> Library:
    """Return a new reference with this one's members and recipe, with fresh bins and the default centres.

    A library holds no events, so `samples` must include all its members, in any order.
    """
    session = Session(reference)
    session.add_known(samples, reference.members)
    if missing := [member.name for member in reference.members if member.id not in session.samples]:
        raise InputError(
            f"To rebuild a reference, give all its members. No sample holds the data of {quoted(missing)}."
        )
    session.run(jobs.RebuildSpec, fields | {"reference": reference.name})
    return session.library()


def _distances_session(result: Result, library: Library | None = None) -> Session:
    if not isinstance(result, Result) or "matrix" not in result:
        raise InputError("Without a server, a distances job is given as the result that `distances` returned.")
    session = Session(library)
    session.source = result
    return session


def analyse(
    result: Result, samples: Iterable[Sample | Metadata] | Mapping[str, Metadata] = (), **fields: Any
) -> Result:
    """Ordinate, cluster and test a result of `distances`.

    `samples` gives the metadata: as the samples themselves in any order, as a mapping from their names, or as a
    dictionary for each row.
    """
    session = _distances_session(result)
    session.source_metadata = metadata_by_id(result, samples)
    return session.run(jobs.AnalysisSpec, fields | {"job": "distances"})


def _points(points: ArrayLike, name: str, weights: ArrayLike | None) -> Sample:
    """Make a sample whose columns are numbered, so that no name can keep one out of the comparison."""
    sample = from_array(np.asarray(points) if hasattr(points, "columns") else points, name=name, weights=weights)
    if len(rows := np.flatnonzero(~np.isfinite(sample.events.values).all(axis=1))):
        raise InputError(
            f"'{name}' has a missing or infinite value in the rows at index {listed(rows)}. Drop or fill them."
        )
    return sample


def emd(
    a: ArrayLike, b: ArrayLike, a_weights: ArrayLike | None = None, b_weights: ArrayLike | None = None, **metric: Any
) -> float:
    """Return the exact EMD between two sets of points, as they are. Takes `ground_p` and `solver`.

    Every column counts. Two data frames are matched by their columns' names, and anything else by position.
    """
    if hasattr(a, "columns") and hasattr(b, "columns") and list(a.columns) != list(b.columns):
        if sorted(map(str, a.columns)) != sorted(map(str, b.columns)):
            raise InputError(
                f"The columns differ: 'a' has {quoted(a.columns, 30)}, and 'b' has {quoted(b.columns, 30)}."
            )
        b = cast(Any, b)[list(a.columns)]
    samples = [_points(a, "a", a_weights), _points(b, "b", b_weights)]
    if (widths := [len(sample.header.channels) for sample in samples])[0] != widths[1]:
        raise InputError(f"The points of 'a' have {widths[0]} columns, and those of 'b' have {widths[1]}.")
    request = {"prepare": {"transform": "none", "impossible": "keep"}, "summary": {"type": "events", "count": "all"}}
    return float(distances(samples, reference=None, metric={"type": "emd"} | metric, **request)["matrix"][0, 1])
