"""Find which cells differ between groups."""

from collections.abc import Iterable

from cytodist.pipeline.in_memory import InMemoryStore
from cytodist.results import ContrastResult
from cytodist.sample import Sample
from cytodist.specs.arguments import PrepareLike, Progress
from cytodist.specs.base import parse
from cytodist.specs.jobs import ContrastSpec
from cytodist.text.json import given


def contrast(
    samples: Iterable[Sample],
    group: str,
    *,
    baseline: str | float | bool | None = None,
    batch: str | None = None,
    subject: str | None = None,
    prepare: PrepareLike | None = None,
    fdr: float = 0.05,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ContrastResult:
    """Return the markers and populations that differ between groups of samples, each as a sentence.

    Parameters
    ----------
    samples : iterable of Sample
        Samples with metadata.
    group : str
        The metadata key to test. With more than two different numbers as its values, it is tested for a trend.
    baseline : str or number, optional
        The group that the others are compared with. By default it is one with a name such as "control" or "healthy",
        or else the first in order. Giving it makes numbers count as separate groups.
    batch : str, optional
        The metadata key of the batch, which the tests allow for.
    subject : str, optional
        The metadata key of the donor, if donors have several samples.
    fdr : float
        The false discovery rate among the findings.
    prepare, threads, progress
        As in `distances`.

    Returns
    -------
    ContrastResult
        Its `findings` are sorted with the strongest first, and `summary` says how large a change could be missed.

    Raises
    ------
    CytodistError
        If the design cannot be tested, such as one with a single sample in a group.

    Examples
    --------
    >>> import cytodist
    >>> names = [f"{arm}_{k}" for arm in ("healthy", "patient") for k in range(1, 7)]
    >>> tubes = [cytodist.read(f"{name}.fcs", metadata={"arm": name[:-2]})[0] for name in names]
    >>> found = cytodist.contrast(tubes, group="arm")
    >>> found.findings[0]["kind"], found.populations[found.findings[0]["population"]]["name"]
    ('abundance', 'CD38+ CD19-')
    """
    store = InMemoryStore()
    fields = given(
        samples=store.add(samples),
        group=group,
        baseline=baseline,
        batch=batch,
        subject=subject,
        prepare=prepare,
        fdr=fdr,
    )
    return store.run(parse(ContrastSpec, fields), ContrastResult, threads, progress)
