"""The shape of a distance matrix: principal coordinates and hierarchical clustering."""

import re
from collections.abc import Sequence

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.results.analysis import Dendrogram, Ordination
from cytodist.specs.jobs import Linkage

MAX_DENSE_SAMPLES = 200
"""Past this many samples, only the leading eigenvectors are found."""
MAX_FULLY_DECOMPOSED = 2000
"""Up to this many samples, all the eigenvalues are found, so that the positive ones can be added up."""


def ordination(matrix: Floats, axes: int) -> Ordination:
    """Return principal coordinates, and each axis's share of the variance.

    An axis's share is its eigenvalue divided by the sum of the positive eigenvalues. Past 2,000 samples only the
    leading eigenvalues are found, so the divisor is the sum of all eigenvalues (the trace), negative ones included.
    """
    from scipy.sparse.linalg import eigsh

    n, unit = len(matrix), matrix.max() or 1.0
    axes = min(axes, n)
    gram = -0.5 * (matrix / unit) ** 2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    if n <= MAX_DENSE_SAMPLES or not gram.any():
        values, vectors = np.linalg.eigh(gram)
    else:
        values, vectors = eigsh(gram, axes, which="LA", v0=np.random.default_rng(0).normal(size=n))
    if n <= MAX_FULLY_DECOMPOSED:
        total = np.maximum(values if len(values) == n else np.linalg.eigvalsh(gram), 0).sum()
    else:
        total = np.trace(gram)
    values, vectors = np.maximum(values[::-1][:axes], 0), vectors[:, ::-1][:, :axes]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(axes)])
    coordinates = vectors * np.sqrt(values) * unit + 0.0  # Adding 0 turns -0.0 into 0.0.
    return Ordination(coordinates=coordinates.tolist(), variance_explained=(values / (total or 1)).tolist())


def _newick(linkage: Floats, names: Sequence[str]) -> str:
    """Write a linkage table as a tree in Newick form.

    Each merge is placed at a height of half its distance, so the path between two tips is as long as the distance at
    which they merge.
    """
    texts = [n if re.fullmatch(r"[A-Za-z0-9.-]+", n) else "'" + n.replace("'", "''") + "'" for n in names]
    heights = [0.0] * len(names)
    for left, right, distance, _ in linkage.tolist():
        children = (int(left), int(right))
        texts.append("(" + ",".join(f"{texts[k]}:{distance / 2 - heights[k]:.12g}" for k in children) + ")")
        heights.append(distance / 2)
        for k in children:
            texts[k] = ""
    return texts[-1] + ";"


def dendrogram(matrix: Floats, names: Sequence[str], method: Linkage) -> Dendrogram:
    """Return SciPy's linkage table, the order of the leaves, and the tree in Newick form."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import squareform

    merges = linkage(squareform(matrix, checks=False), method)
    return Dendrogram(linkage=merges.tolist(), order=leaves_list(merges).tolist(), newick=_newick(merges, names))
