"""Compile or load every Numba kernel and import the modules that jobs use, so that no request has to wait for that."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from cytodist import api
from cytodist.numeric.jit import CACHE_FOLDER
from cytodist.specs.arguments import MetricLike, SummaryLike
from cytodist.transport.reference import load_pot

_SUMMARIES_AND_METRICS: list[tuple[SummaryLike, MetricLike]] = [
    ({"type": "sum_of_squares", "bins": 8, "center": "median"}, {"type": "emd"}),
    ({"type": "sum_of_squares", "bins": 8, "center": "mean"}, {"type": "emd", "solver": "reference"}),
    ({"type": "probability_bins", "bins": 4, "scope": "per_sample"}, {"type": "emd"}),
    ({"type": "equal_bins"}, {"type": "symmetric_kl"}),
    ({"type": "equal_bins"}, {"type": "jensen_shannon"}),
    ({"type": "bumped_tree", "outcomes": ["group"], "trees": 2, "select": "neighbors"}, {"type": "correlation"}),
    ({"type": "density", "draws": 16}, {"type": "lp", "p": 1}),
    ({"type": "cdf"}, {"type": "lp"}),
    ({"type": "cdf", "nodes": 16}, {"type": "lp", "p": 1}),
    ({"type": "marginals"}, {"type": "emd"}),
    ({"type": "events"}, {"type": "emd", "solver": "reference"}),
]
_MARKER_FILE = Path(CACHE_FOLDER, "complete")


def is_compiled() -> bool:
    """Tell whether an earlier warm-up has left the compiled code on disk."""
    return _MARKER_FILE.exists()


def warm_up_readers() -> None:
    """Load only the kernels that reading a file needs."""
    for dtype in (np.float32, np.float64):
        api.from_array(np.random.default_rng(0).random((12, 2)).astype(dtype), ["CD3", "CD4"])


def warm_up() -> None:
    """Run tiny jobs that call the kernels. The first time takes about a minute, and saves the compiled code on disk."""
    import sklearn.cluster  # noqa: F401  It is only imported, as k-means starts threads that make a later fork unsafe.

    load_pot()
    warm_up_readers()
    rng = np.random.default_rng(0)
    samples = [
        api.from_array((rng.random((12, 2)) + k % 2).astype(dtype), name=str(k), metadata={"group": str(k % 2)})
        for k, dtype in enumerate([np.float32, np.float64] * 2)
    ]
    for summary, metric in _SUMMARIES_AND_METRICS:
        result = api.distances(samples, summary=summary, metric=metric, threads=1)
    api.analyse(result, samples, group="group", batch="group", permutations=1, threads=1)
    api.diversity(
        samples, prepare={"transform": {"type": "arcsinh"}}, measures=[{"type": "median_distance"}], threads=1
    )
    spillover = {"channels": ["FITC-A", "PE-A"], "matrix": [[1, 0.1], [0, 1]]}
    raw = [api.from_array(1e4 * rng.random((40, 2), dtype), ["FITC-A", "PE-A"]) for dtype in (np.float32, np.float64)]
    api.diversity(raw, prepare={"compensation": spillover}, threads=1)
    names = ["FSC-A", "FITC-A", "Time"]
    tubes = [
        api.from_array((1e4 * rng.random((1200, 3))).astype(dtype), names, metadata={"group": k})
        for k, dtype in enumerate((np.float32, np.float64))
    ]
    api.preprocess(tubes, prepare={"normalize": {"by": "group"}}, threads=1)
    for center in ("sample", "mean"):  # All members have the same mean, so that the search must use all its bounds.
        members = [values - values.mean(axis=0) for values in rng.random((8, 12, 2))]
        library = api.build_reference(members, summary={"type": "sum_of_squares", "center": center}, threads=1)
        api.neighbors(samples[:1], library, threads=1)
    with suppress(OSError):
        _MARKER_FILE.touch()
