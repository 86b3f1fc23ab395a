"""Compile or load every kernel, and import what jobs import, so that no request waits for either."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from cytodist import api as compute
from cytodist.io.files import from_array
from cytodist.numeric.jit import CACHE_FOLDER
from cytodist.transport.reference import load_pot

_MEASURES: list[tuple[dict[str, Any], dict[str, Any]]] = [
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
_WARMED = Path(CACHE_FOLDER, "complete")


def is_compiled() -> bool:
    """Tell whether an earlier warm-up has kept the compiled code."""
    return _WARMED.exists()


def warm_up() -> None:
    """Run a tiny job of each kind. The first time takes about a minute, and the compiled code is kept."""
    load_pot()
    import_module("cytodist.summaries.kmeans")
    rng = np.random.default_rng(0)
    samples = [
        from_array((rng.random((12, 2)) + k % 2).astype(dtype), name=str(k), metadata={"group": str(k % 2)})
        for k, dtype in enumerate([np.float32, np.float64] * 2)
    ]
    for summary, metric in _MEASURES:
        result = compute.distances(samples, summary=summary, metric=metric, threads=1)
    compute.analyse(result, samples, group="group", batch="group", permutations=1, threads=1)
    compute.diversity(
        samples, prepare={"transform": {"type": "arcsinh"}}, measures=[{"type": "median_distance"}], threads=1
    )
    spillover = {"channels": ["1", "2"], "matrix": [[1, 0.1], [0, 1]]}
    raw = [from_array(1e4 * rng.random((40, 2), dtype)) for dtype in (np.float32, np.float64)]
    compute.diversity(raw, prepare={"compensation": spillover}, threads=1)
    for center in ("sample", "mean"):  # Members with one mean, so that the search needs all its bounds.
        members = [values - values.mean(axis=0) for values in rng.random((8, 12, 2))]
        library = compute.build_reference(members, summary={"type": "sum_of_squares", "center": center}, threads=1)
        compute.neighbors(samples[:1], library, threads=1)
    with suppress(OSError):
        _WARMED.touch()
