"""Prepare samples, and return their events."""

from __future__ import annotations  # So that help() shows `ArrayLike`, and not the long union behind that name.

from collections.abc import Iterable

from numpy.typing import ArrayLike

from cytodist.analysis.library import Library
from cytodist.pipeline.in_memory import InMemoryStore
from cytodist.results import PreparationResult
from cytodist.sample import Sample
from cytodist.specs.arguments import PrepareLike, Progress
from cytodist.specs.base import parse
from cytodist.specs.jobs import PreparationSpec
from cytodist.text.json import given


def preprocess(
    samples: Iterable[Sample | ArrayLike],
    *,
    prepare: PrepareLike | None = None,
    reference: Library | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> PreparationResult:
    """Return the events that the other functions would compare: cleaned, compensated, transformed and normalised.

    Parameters
    ----------
    samples, prepare, threads, progress
        As in `distances`.
    reference : Library, optional
        Prepare the samples as this reference does, in place of `prepare`.

    Returns
    -------
    PreparationResult
        Its `to_pandas`, `to_anndata` and `save` give the events, and `removed` counts those that were taken out.

    Examples
    --------
    >>> import cytodist
    >>> tubes = [cytodist.read(f"healthy_{k}.fcs", metadata={"day": k // 4})[0] for k in range(1, 7)]
    >>> prepared = cytodist.preprocess(tubes, prepare={"channels": ["CD3", "CD4"], "normalize": {"by": "day"}})
    >>> prepared.to_pandas().columns.tolist()
    ['sample', 'event', 'FITC-A', 'PE-A']
    """
    store = InMemoryStore(reference)
    fields = given(samples=store.add(samples), prepare=prepare, reference=reference and reference.name)
    return store.run(parse(PreparationSpec, fields), PreparationResult, threads, progress)
