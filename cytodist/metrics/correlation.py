"""One minus Pearson's correlation."""

import numpy as np

from cytodist.arrays import Floats
from cytodist.bundle import Bundle
from cytodist.metrics.pairs import Pairs
from cytodist.specs.metrics import Correlation


def centred(vectors: Floats, zeros: int) -> Floats:
    """Take each row's mean off, as if it had that many more zeros. One column stands for them all."""
    means = vectors.sum(axis=1, keepdims=True) / float(vectors.shape[1] + zeros)
    found = np.hstack([vectors - means, -means * np.sqrt(float(zeros))]) if zeros else vectors - means
    found[np.abs(found).max(axis=1) <= 1e-14 * np.abs(means[:, 0])] = 0  # All that is left is rounding.
    return found


def cosine_distances(pairs: Pairs, vectors: Floats) -> Floats:
    """Return one minus each pair's cosine, as half the squared distance between directions, which is exact near 0."""
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    flat = largest[:, 0] == 0
    directions = vectors / np.where(largest > 0, largest, 1)
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1)
    values = np.minimum(pairs.apart(directions, 2) ** 2 / 2, 2)
    return np.where(flat[pairs.firsts] | flat[pairs.seconds], np.nan, values) if flat.any() else values


def compare(spec: Correlation, pairs: Pairs) -> Bundle:
    return {"values": cosine_distances(pairs, centred(pairs.vectors, pairs.empty_bins))}
