"""Compare samples, measure their diversity, and explain or test their differences."""

from __future__ import annotations  # So that help() shows `ArrayLike`, and not the long union behind that name.

from collections.abc import Iterable

from numpy.typing import ArrayLike

from cytodist.analysis.library import Library
from cytodist.errors import InputError
from cytodist.pipeline.identity import MetadataSource, metadata_by_id
from cytodist.pipeline.in_memory import InMemoryStore, checked_distances
from cytodist.pipeline.local_results import LocalDistances, kept_samples
from cytodist.results import AnalysisResult, DistancesResult, DiversityResult, EvaluationResult, ExplanationResult
from cytodist.sample import Sample
from cytodist.specs.arguments import (
    CandidatesLike,
    DepthLike,
    MeasuresLike,
    MetricLike,
    PrepareLike,
    Progress,
    SummaryLike,
)
from cytodist.specs.base import parse
from cytodist.specs.jobs import AnalysisSpec, DistancesSpec, DiversitySpec, EvaluationSpec, ExplanationSpec, Linkage
from cytodist.text.json import given

EARLIER_JOB = "distances"
"""The id that a spec uses for an earlier result of `distances`. A library call can refer to only one such result."""


def distances(
    samples: Iterable[Sample | ArrayLike],
    *,
    against: Iterable[Sample | ArrayLike] | None = None,
    reference: Library | None = None,
    prepare: PrepareLike | None = None,
    summary: SummaryLike | None = None,
    metric: MetricLike | None = None,
    depth: DepthLike | None = None,
    noise_floor: bool | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> DistancesResult:
    """Return the distance between every pair of samples.

    By default that is the exact earth mover's distance (EMD) over all markers, on 256 bins that the samples share.

    Parameters
    ----------
    samples : iterable of Sample or array
        The rows of the matrix. An array has a row for each event, and its channels are named 1, 2 and so on.
    against : iterable of Sample or array, optional
        The columns of the matrix, if they differ from the rows.
    reference : Library, optional
        Use this reference's recipe and bins, in place of `prepare`, `summary` and `metric`.
    prepare : dict, optional
        Channels, clean-up, compensation, gate, normalisation, transform and thresholds, such as
        ``{"channels": ["CD4", "CD8"]}``. By default raw tubes are cleaned up, and their markers are compensated and
        transformed as the instrument calls for.
    summary : dict, optional
        How each sample is summarised, such as ``{"type": "events", "count": 1024}``.
    metric : dict, optional
        How two summaries are compared, such as ``{"type": "lp", "p": 1}``. The default is EMD where that applies.
    depth : int or "smallest", optional
        Draw this many events from each sample first, so that all have the same counting noise.
    noise_floor : bool, optional
        Whether to measure each sample's noise floor, which is the distance between two random halves of its events.
        By default that is done for binned summaries.
    seed : int
        The random seed for the draw of `depth` events and for the noise floor's halves.
    threads : int, optional
        The number of threads. By default there is one for each core.
    progress : callable, optional
        Called after each task, with the number of finished tasks and the total number of tasks.

    Returns
    -------
    DistancesResult
        Its `matrix` is an array, `names` labels the rows, and `spec` holds every choice that was made.

    Raises
    ------
    CytodistError
        If the request does not suit the samples. The message gives the cause and the remedy.

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> cells = np.random.default_rng(0).normal(size=(2000, 3))
    >>> cytodist.distances([cells, cells + [2, 0, 0]]).matrix.round(1)
    array([[0., 2.],
           [2., 0.]])
    """
    store = InMemoryStore(reference)
    fields = given(
        samples=store.add(samples),
        against=None if against is None else store.add(against),
        reference=reference and reference.name,
        prepare=prepare,
        summary=summary,
        metric=metric,
        depth=depth,
        noise_floor=noise_floor,
        seed=seed,
    )
    return store.run(parse(DistancesSpec, fields), DistancesResult, threads, progress)


def diversity(
    samples: Iterable[Sample | ArrayLike],
    *,
    prepare: PrepareLike | None = None,
    summary: SummaryLike | None = None,
    measures: MeasuresLike | None = None,
    depth: DepthLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> DiversityResult:
    """Return how diverse each sample is.

    Parameters
    ----------
    samples, prepare, summary, threads, progress
        As in `distances`.
    measures : list of dict, optional
        The diversity measures, such as ``[{"type": "hill", "q": 2}]``. The defaults are the mean distance, Shannon and
        Simpson, as far as they apply to the summary.
    depth : int or "smallest", optional
        Draw this many events from each sample first. Entropy grows with the event count, so give a depth if the
        samples' counts differ.
    seed : int
        The random seed for the draw of `depth` events.

    Returns
    -------
    DiversityResult
        Its `diversity` has an item for each measure, with a value for each sample.

    Examples
    --------
    >>> import cytodist
    >>> one_kind, two_kinds = [1, 1, 1, 1], [1, 1, 5, 5]
    >>> cytodist.diversity([one_kind, two_kinds], measures=[{"type": "simpson"}]).diversity[0]["values"]
    [0.0, 0.5]
    """
    store = InMemoryStore()
    fields = given(
        samples=store.add(samples), prepare=prepare, summary=summary, measures=measures, depth=depth, seed=seed
    )
    return store.run(parse(DiversitySpec, fields), DiversityResult, threads, progress)


def explain(
    first: Sample | ArrayLike,
    second: Sample | ArrayLike,
    *,
    job: DistancesResult | None = None,
    reference: Library | None = None,
    prepare: PrepareLike | None = None,
    summary: SummaryLike | None = None,
    metric: MetricLike | None = None,
    depth: DepthLike | None = None,
    seed: int | None = None,
    moves: int = 10,
    permutations: int = 99,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ExplanationResult:
    """Return which markers, and which moves of cells, make up the EMD from one sample to another.

    Parameters
    ----------
    first, second : Sample or array
        Cells move from the first to the second.
    job : DistancesResult, optional
        A result of `distances` that holds both samples. The distance that is explained is then the one in its matrix.
    reference, prepare, summary, metric, threads, progress
        As in `distances`. With `job`, leave out the first four, because the job's own recipe and bins are used.
    depth, seed
        As in `distances`. With `job`, they default to that job's depth and seed.
    moves : int
        How many groups of moves to describe.
    permutations : int
        The number of permutations for the p-value, which tests only whether the distance exceeds counting noise.

    Returns
    -------
    ExplanationResult
        Its `markers` and `moves` are sorted by their share of the distance, largest first.

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> cells = np.random.default_rng(0).normal(size=(500, 2))
    >>> before = cytodist.from_array(cells, ["CD4", "CD69"], name="before")
    >>> after = cytodist.from_array(cells + [0, 2], ["CD4", "CD69"], name="after")
    >>> leader = cytodist.explain(before, after).markers[0]
    >>> leader["name"], leader["direction"], round(leader["shift"], 2)
    ('CD69', 'up', 2.0)
    """
    store = InMemoryStore(reference, earlier=job)
    if job is not None and not isinstance(job, LocalDistances):
        raise InputError("This result does not hold its bins. Explain it with the client that computed it.")
    fields = given(
        samples=store.add_known([first, second], kept_samples(job)) if job else store.add([first, second]),
        job=EARLIER_JOB if job else None,
        reference=reference and reference.name,
        prepare=prepare,
        summary=summary,
        metric=metric,
        depth=depth,
        seed=seed,
        moves=moves,
        permutations=permutations,
    )
    return store.run(parse(ExplanationSpec, fields), ExplanationResult, threads, progress)


def analyse(
    result: DistancesResult,
    samples: MetadataSource = (),
    *,
    group: str | None = None,
    batch: str | None = None,
    subject: str | None = None,
    strata: str | None = None,
    outcome: str | None = None,
    linkage: Linkage = "average",
    axes: int = 3,
    permutations: int = 999,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> AnalysisResult:
    """Ordinate and cluster a matrix of distances, and test its groups and batches by PERMANOVA.

    Parameters
    ----------
    result : DistancesResult
        A result of `distances` whose matrix is square.
    samples : iterable of Sample, iterable of dict, or dict of dict
        The source of the metadata. It can be the samples in any order, a dictionary for each row of the matrix, or a
        mapping from the samples' names to dictionaries.
    group : str, optional
        The metadata key to test, after allowing for the batch.
    batch : str, optional
        The metadata key of the batch.
    subject : str, optional
        The metadata key of the donor, if donors have several samples.
    strata : str, optional
        Permute labels only among samples that have the same value for this metadata key.
    outcome : str, optional
        The metadata key that is compared between nearest neighbours. By default it is `group`.
    linkage : {"average", "complete", "single"}
        How the dendrogram joins clusters.
    axes : int
        The number of principal coordinates.
    permutations, seed : int
        The number of permutations for the p-values, and their random seed.
    threads, progress
        As in `distances`.

    Returns
    -------
    AnalysisResult
        It has `ordination`, `dendrogram` and `permanova`.

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> rng = np.random.default_rng(0)
    >>> tubes = [cytodist.from_array(rng.normal(k % 2, 1, (500, 2)), metadata={"arm": k % 2}) for k in range(10)]
    >>> analysis = cytodist.analyse(cytodist.distances(tubes), tubes, group="arm")
    >>> round(analysis.permanova["group"]["p_value"], 3)
    0.008
    """
    store = InMemoryStore(earlier=checked_distances(result))
    store.row_metadata = metadata_by_id(result, kept_samples(result), samples)
    if any((group, batch, subject, strata, outcome)) and not any(store.row_metadata.values()):
        raise InputError("There is no metadata to test. Pass samples that have metadata as the second argument.")
    fields = given(
        job=EARLIER_JOB,
        group=group,
        batch=batch,
        subject=subject,
        strata=strata,
        outcome=outcome,
        linkage=linkage,
        axes=axes,
        permutations=permutations,
        seed=seed,
    )
    return store.run(parse(AnalysisSpec, fields), AnalysisResult, threads, progress)


def evaluate(
    samples: Iterable[Sample | ArrayLike],
    *,
    prepare: PrepareLike | None = None,
    candidates: CandidatesLike | None = None,
    outcome: str | None = None,
    batch: str | None = None,
    holdout: bool = True,
    permutations: int = 999,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> EvaluationResult:
    """Rank candidate measures by how well they follow an outcome, and how little they follow the batch.

    Parameters
    ----------
    samples, prepare, threads, progress
        As in `distances`.
    candidates : list of dict, optional
        Each has a `summary` with a `metric` or a diversity `measure`. The default is the grid of measures that
        H. Ahmed's thesis (Emory, 2011) compared.
    outcome : str, optional
        The metadata key that a good measure would predict.
    batch : str, optional
        The metadata key that a good measure would ignore.
    holdout : bool
        Whether a tree that is fitted on the outcome is refitted without each sample before that sample's nearest
        neighbour is found. Otherwise the tree scores too well.
    permutations, seed : int
        The number of permutations for the p-value of the assay variation, and their random seed.

    Returns
    -------
    EvaluationResult
        Its `similarity` and `diversity` each list their candidates, the best first.

    Examples
    --------
    >>> import numpy as np, cytodist
    >>> rng = np.random.default_rng(0)
    >>> tubes = [cytodist.from_array(rng.normal(0, 1 + k % 2, 500), metadata={"arm": "AB"[k % 2]}) for k in range(12)]
    >>> candidates = [{"name": "means", "summary": {"type": "first_moment"}}, {"name": "EMD"}]
    >>> cytodist.evaluate(tubes, candidates=candidates, outcome="arm").similarity["candidates"][0]["name"]
    'EMD'
    """
    store = InMemoryStore()
    fields = given(
        samples=store.add(samples),
        prepare=prepare,
        candidates=candidates,
        outcome=outcome,
        batch=batch,
        holdout=holdout,
        permutations=permutations,
        seed=seed,
    )
    return store.run(parse(EvaluationSpec, fields), EvaluationResult, threads, progress)
