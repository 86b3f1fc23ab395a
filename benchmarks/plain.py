"""Each summary, metric, diversity measure and analysis the plain NumPy, SciPy or scikit-learn way."""

from itertools import combinations

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.tree import DecisionTreeRegressor

from benchmarks import peers


def _by_bin(arrays, labels):
    """Return the bins' centres and each sample's shares."""
    bins = np.unique(labels, return_inverse=True)[1]
    centres = np.array([np.bincount(bins, column) for column in np.vstack(arrays).T]) / np.bincount(bins)
    return centres, [np.bincount(part) / len(part) for part in np.split(bins, np.cumsum([len(a) for a in arrays])[:-1])]


def equal_bins(arrays):
    points = np.vstack(arrays)
    return _by_bin(
        arrays, (points >= (points.min(axis=0) + points.max(axis=0)) / 2) @ (1 << np.arange(points.shape[1]))
    )


def split_bins(arrays, by_level):
    cuts, _ = peers.split_bins(np.vstack(arrays), 256, by_level)
    return [peers.shares(points, cuts) for points in arrays]


def tree(arrays, trees=1):
    points, rng = np.vstack(arrays), np.random.default_rng(0)
    outcome = np.repeat(np.arange(len(arrays)) % 2, [len(a) for a in arrays])
    draws = (
        [rng.integers(len(points), size=min(len(points), 20_000)) for _ in range(trees)] if trees > 1 else [slice(None)]
    )
    fits = [
        DecisionTreeRegressor(ccp_alpha=0.00025, min_samples_split=0.001).fit(points[rows], outcome[rows])
        for rows in draws
    ]
    return _by_bin(arrays, max(fits, key=lambda fit: fit.score(points, outcome)).apply(points))


SUMMARIES = {
    "first_moment": lambda arrays: [a.mean(axis=0) for a in arrays],
    "second_moment": lambda arrays: [np.cov(a.T, bias=True) + np.outer(*[a.mean(axis=0)] * 2) for a in arrays],
    "boolean": lambda arrays: [np.unique(a.astype(int), axis=0, return_counts=True) for a in arrays],
    "equal_bins": equal_bins,
    "sum_of_squares": lambda arrays: split_bins(arrays, False),
    "probability_bins": lambda arrays: split_bins(arrays, True),
    "kmeans": lambda arrays: _by_bin(arrays, KMeans(256, n_init=1, random_state=0).fit_predict(np.vstack(arrays))),
    "tree": tree,
    "bumped_tree": lambda arrays: tree(arrays, 20),
}


def _pairs(function, items):
    return [function(*pair) for pair in combinations(items, 2)]


def _with_self(function, items):
    return [function(a, a) for a in items], _pairs(function, items)


def _drawn(arrays):
    return [a[np.random.default_rng(0).permutation(len(a))[:2000]] for a in arrays]


def density_l1(arrays):
    kernels = _drawn(arrays)
    draws = [a[:1024] + np.random.default_rng(0).normal(0, 0.5, a[:1024].shape) for a in kernels]
    return [[special.logsumexp(-2 * cdist(x, a, "sqeuclidean"), axis=1) for a in kernels] for x in draws]


def cdf_l2(arrays):
    def overlap(a, b):
        volumes = np.ones((len(a), len(b)))
        for x, y in zip(a.T, b.T, strict=True):
            volumes *= np.minimum.outer(x, y)
        return volumes.mean()

    top = np.vstack(arrays).max(axis=0)
    return _with_self(overlap, [top - a for a in _drawn(arrays)])


def cdf_l1(arrays):
    points = np.vstack(arrays)
    nodes = stats.qmc.scale(stats.qmc.Sobol(points.shape[1]).random_base2(12), points.min(axis=0), points.max(axis=0))
    return pdist([(a[None] <= nodes[:, None]).all(axis=2).mean(axis=1) for a in _drawn(arrays)], "cityblock")


MEASURES = {  # A summary and a metric together, where the work cannot be told apart.
    ("density", "lp", 2): lambda arrays: _with_self(
        lambda a, b: np.exp(-cdist(a, b, "sqeuclidean")).mean(), _drawn(arrays)
    ),
    ("density", "lp", 1): density_l1,
    ("cdf", "lp", 2): cdf_l2,
    ("cdf", "lp", 1): cdf_l1,
    ("marginals", "emd", None): lambda arrays: _pairs(
        lambda a, b: list(map(stats.wasserstein_distance, a.T, b.T)), arrays
    ),
}


def robust_correlation(masses, rounds=1000):
    """Principal component pursuit by alternating directions, with the usual fixed step."""
    step, price = masses.size / (4 * np.abs(masses).sum()), 1 / np.sqrt(max(masses.shape))
    sparse, dual = np.zeros_like(masses), np.zeros_like(masses)
    for _ in range(rounds):
        left, values, right = np.linalg.svd(masses - sparse + dual / step, full_matrices=False)
        low = left * np.maximum(values - 1 / step, 0) @ right
        rest = masses - low + dual / step
        sparse = np.sign(rest) * np.maximum(np.abs(rest) - price / step, 0)
        dual += step * (masses - low - sparse)
        if np.linalg.norm(masses - low - sparse) < 1e-7 * np.linalg.norm(masses):
            break
    return pdist(np.hstack([low, 0.1 * sparse]), "correlation")


METRICS = {
    ("lp", 1): lambda masses: pdist(masses, "cityblock"),
    ("lp", 2): pdist,
    ("lp", 3): lambda masses: pdist(masses, "minkowski", p=3),
    ("correlation", None): lambda masses: pdist(masses, "correlation"),
    ("symmetric_kl", None): lambda masses: [special.rel_entr(row, masses).sum(axis=1) for row in masses],
    ("jensen_shannon", None): lambda masses: pdist(masses, "jensenshannon"),
    ("robust_correlation", None): robust_correlation,
}

DIVERSITIES = {
    "shannon": lambda points, weights: stats.entropy(weights),
    "simpson": lambda points, weights: 1 - np.sum(weights**2),
    "hill": lambda points, weights: np.exp(stats.entropy(weights)),
    "mean_distance": lambda points, weights: weights @ cdist(points, points) @ weights,
    "median_distance": lambda points, weights: (
        np.median(cdist(points, points))
        if weights.min() == weights.max()
        else np.quantile(cdist(points, points), 0.5, weights=np.outer(weights, weights), method="inverted_cdf")
    ),
    "mean_squared_distance": lambda points, weights: 2 * np.trace(np.cov(points.T, aweights=weights, bias=True)),
}


def assay_variation(matrix, batches):
    ranks, rng, n = stats.rankdata(matrix, axis=1), np.random.default_rng(0), len(matrix)
    for _ in range(1000):
        members = np.eye(batches.max() + 1)[rng.permutation(batches)]
        own, size = ((ranks @ members) * members).sum(axis=1), members @ members.sum(axis=0)
        score = ((own - 1) / (size - 1) - (ranks.sum(axis=1) - own) / (n - size)).sum()
    return score
