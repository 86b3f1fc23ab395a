"""The usual way to find which cells differ, after diffcyt: FlowSOM, then a moderated linear model for each feature.

It tests the abundance of 100 nodes and of 20 metaclusters, each marker's median in each metacluster, and each marker's
mean in all cells, with one Benjamini-Hochberg correction. Repeated donors are averaged, and pairs are a covariate.
"""

import hashlib
from typing import NamedTuple

import numpy as np
from scipy import stats

from cytodist.analysis.design import design_of
from cytodist.metadata import as_groups
from cytodist.numeric.moderation import prior_of, unbiased_logs
from cytodist.numeric.nearest import nearest

EVENTS_PER_SAMPLE = 2000
_LAST_FIT = {}


class Study(NamedTuple):
    arrays: list
    metadata: list
    keys: dict


class Found(NamedTuple):
    kind: str
    channel: int | None
    centre: np.ndarray
    effect: float


def clusters_of(arrays):
    """Return the nodes' codes and metaclusters. Sham runs on the same events share one fit."""
    from flowsom.models import FlowSOMEstimator

    pooled = np.vstack([own[:: len(own) // EVENTS_PER_SAMPLE + 1] for own in arrays])
    if (key := hashlib.sha256(pooled.tobytes()).digest()) not in _LAST_FIT:
        model = FlowSOMEstimator(n_clusters=20, seed=0).fit(np.random.default_rng(0).permutation(pooled))
        _LAST_FIT.clear()
        _LAST_FIT[key] = np.array(model.codes, float), np.asarray(model.predict(model.codes), int)
    return _LAST_FIT[key]


def features_of(events, codes, metaclusters):
    nodes = nearest(events, codes)
    counts = np.r_[np.bincount(nodes, minlength=100), np.bincount(metaclusters[nodes], minlength=20)]
    members = (events[metaclusters[nodes] == k] for k in range(20))
    medians = [np.median(own, axis=0) if len(own) >= 3 else np.full(events.shape[1], np.nan) for own in members]
    return np.r_[np.log((counts + 0.5) / (len(events) - counts + 0.5)), np.ravel(medians), events.mean(axis=0)]


def fitted(values, columns):
    """Return the group's effect, its variance for a residual variance of 1, that variance and its freedom."""
    values, columns = values[np.isfinite(values)], columns[np.isfinite(values)]
    rank = np.linalg.matrix_rank(columns) if len(values) else 0
    if len(values) < rank + 2 or rank == np.linalg.matrix_rank(columns[:, 1:]):
        return np.nan, np.nan, np.nan, np.nan
    solver = np.linalg.pinv(columns)
    residuals = values - columns @ (solver @ values)
    return solver[0] @ values, solver[0] @ solver[0], residuals @ residuals / (len(values) - rank), len(values) - rank


def findings(study):
    (codes, metaclusters), channels = clusters_of(study.arrays), study.arrays[0].shape[1]
    keys = {key: as_groups([own[key] for own in study.metadata]) for key in ("group", *study.keys)}
    design = design_of(keys["group"], keys.get("batch"), None, keys.get("subject"))
    values = design.of_units(np.array([features_of(own, codes, metaclusters) for own in study.arrays]))
    columns = np.column_stack([design.labels, np.eye(design.blocks.max() + 1)[design.blocks], design.covariates])
    effects, factors, variances, freedom = np.array([fitted(own, columns) for own in values.T]).T
    centres = [*codes, *(codes[metaclusters == k].mean(axis=0) for k in range(20))]
    described = [("abundance", None, centre) for centre in centres]
    described += [("state", c, centre) for centre in centres[100:] for c in range(channels)]
    described += [("marker", c, codes.mean(axis=0)) for c in range(channels)]
    p_values = np.full(len(effects), np.nan)
    for kind in ("abundance", "state", "marker"):
        own = np.flatnonzero((np.array([each[0] for each in described]) == kind) & (variances > 1e-12))
        prior, prior_freedom = prior_of(unbiased_logs(variances[own], freedom[own]), freedom[own], 1000)
        moderated = (prior * prior_freedom + variances[own] * freedom[own]) / (prior_freedom + freedom[own])
        p_values[own] = 2 * stats.t.sf(
            abs(effects[own]) / np.sqrt(moderated * factors[own]), prior_freedom + freedom[own]
        )
    tested = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    return [Found(*described[k], effects[k]) for k in tested[stats.false_discovery_control(p_values[tested]) <= 0.05]]
