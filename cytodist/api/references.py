"""Build, extend and search references."""

from __future__ import annotations  # So that help() shows `ArrayLike`, and not the long union behind that name.

from collections.abc import Iterable
from types import EllipsisType

from numpy.typing import ArrayLike

from cytodist.analysis.library import Library
from cytodist.errors import InputError
from cytodist.pipeline.in_memory import InMemoryStore
from cytodist.results import AdditionResult, NeighborsResult, ReferenceResult, RemovalResult
from cytodist.sample import Sample
from cytodist.specs.arguments import MetricLike, PrepareLike, Progress, RenamingLike, SummaryLike
from cytodist.specs.base import parse
from cytodist.specs.jobs import AdditionSpec, NeighborsSpec, RebuildSpec, ReferenceSpec, RemovalSpec
from cytodist.text.json import given
from cytodist.text.messages import quoted


def build_reference(
    samples: Iterable[Sample | ArrayLike],
    name: str = "reference",
    *,
    prepare: PrepareLike | None = None,
    summary: SummaryLike | None = None,
    metric: MetricLike | None = None,
    subject: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Library:
    """Make a reference of these samples. Its recipe and bins are frozen, so later distances stay comparable.

    Parameters
    ----------
    samples : iterable of Sample or array
        The reference's members. There must be at least two.
    name : str
        The reference's name.
    prepare, summary, metric, threads, progress
        As in `distances`.
    subject : str, optional
        The metadata key of the donor, if donors have several samples.

    Returns
    -------
    Library
        The reference, which holds its members' summaries and not their events.

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> cytodist.build_reference(np.random.default_rng(0).normal(size=(6, 500, 2)), "healthy")
    <Library 'healthy' of 6 members>
    """
    store = InMemoryStore()
    fields = given(
        samples=store.add(samples), name=name, prepare=prepare, summary=summary, metric=metric, subject=subject
    )
    store.run(parse(ReferenceSpec, fields), ReferenceResult, threads, progress)
    return store.library()


def extend_reference(
    reference: Library,
    samples: Iterable[Sample | ArrayLike],
    *,
    prepare: RenamingLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Library:
    """Return a reference with more members, and with the same recipe and bins.

    Parameters
    ----------
    reference : Library
        The reference to extend. It is not changed.
    samples : iterable of Sample or array
        The samples to add. A sample that has the same name and data as a member is skipped.
    prepare : dict, optional
        As in `neighbors`.
    threads, progress
        As in `distances`.

    Returns
    -------
    Library

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> tubes = np.random.default_rng(0).normal(size=(8, 500, 2))
    >>> cytodist.extend_reference(cytodist.build_reference(tubes[:6], "healthy"), tubes[6:])
    <Library 'healthy' of 8 members>
    """
    store = InMemoryStore(reference)
    spec = parse(AdditionSpec, given(samples=store.add(samples), reference=store.library().name, prepare=prepare))
    store.run(spec, AdditionResult, threads, progress)
    return store.library()


def remove_from_reference(
    reference: Library, sample: str, *, threads: int | None = None, progress: Progress | None = None
) -> Library:
    """Return a reference without one of its members, and with the same recipe and bins.

    Parameters
    ----------
    reference : Library
        The reference. It is not changed.
    sample : str
        The member's id, as `neighbors` gives it. That is the member's name, unless several members share the name.
    threads, progress
        As in `distances`.

    Returns
    -------
    Library

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> healthy = cytodist.build_reference(np.random.default_rng(0).normal(size=(6, 500, 2)), "healthy")
    >>> cytodist.remove_from_reference(healthy, "3")
    <Library 'healthy' of 5 members>
    """
    store = InMemoryStore(reference)
    spec = parse(RemovalSpec, given(sample=sample, reference=store.library().name))
    store.run(spec, RemovalResult, threads, progress)
    return store.library()


def rebuild_reference(
    reference: Library,
    samples: Iterable[Sample | ArrayLike],
    *,
    name: str | None = None,
    subject: str | EllipsisType | None = ...,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Library:
    """Return a new reference with an old one's members and recipe, but with refitted bins and the default centres.

    Parameters
    ----------
    reference : Library
        The old reference. It is not changed.
    samples : iterable of Sample or array
        All the old reference's members, in any order. They are needed because a library holds no events.
    name : str, optional
        The new reference's name. By default it keeps the old name.
    subject : str or None, optional
        The metadata key of the donor, or None for no such key. By default the old reference's key is kept.
    threads, progress
        As in `distances`.

    Returns
    -------
    Library

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> tubes = np.random.default_rng(0).normal(size=(6, 500, 2))
    >>> old = cytodist.build_reference(tubes, summary={"type": "sum_of_squares", "center": "mean"})
    >>> cytodist.rebuild_reference(old, tubes, name="rebuilt")
    <Library 'rebuilt' of 6 members>
    """
    store = InMemoryStore(reference)
    store.add_known(samples, store.library().members)
    if missing := [member.name for member in reference.members if member.id not in store.samples]:
        raise InputError(
            f"To rebuild a reference, give all its members. No sample holds the data of {quoted(missing)}."
        )
    fields = given(reference=reference.name, name=name) | ({} if subject is ... else {"subject": subject})
    store.run(parse(RebuildSpec, fields), ReferenceResult, threads, progress)
    return store.library()


def neighbors(
    samples: Iterable[Sample | ArrayLike],
    reference: Library,
    *,
    k: int = 5,
    predict: str | None = None,
    prepare: RenamingLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> NeighborsResult:
    """Find each sample's nearest members of a reference, and judge whether the sample is like the members.

    Parameters
    ----------
    samples : iterable of Sample or array
        The queries, which are the new samples to compare with the members.
    reference : Library
        What `build_reference` or `Library.load` returned.
    k : int
        How many neighbours to find. The search is exact.
    predict : str, optional
        A metadata key of the members, whose value is predicted for each query.
    prepare : dict, optional
        Only `aliases`, for samples whose channels have other names: ``{"aliases": {"FL1-A": "FITC-A"}}``.
    threads, progress
        As in `distances`.

    Returns
    -------
    NeighborsResult
        Each of its `queries` has `neighbors`, `unlike_any` with its `reasons`, and each channel's `drift`.

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> *members, new = np.random.default_rng(0).normal(size=(9, 500, 2))
    >>> found = cytodist.neighbors([new, new + [3, 0]], cytodist.build_reference(members))
    >>> [query["unlike_any"] for query in found.queries]
    [False, True]
    """
    store = InMemoryStore(reference)
    fields = given(samples=store.add(samples), reference=store.library().name, k=k, predict=predict, prepare=prepare)
    return store.run(parse(NeighborsSpec, fields), NeighborsResult, threads, progress)
