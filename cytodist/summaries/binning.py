"""What all binnings share: bin centres, the two scopes, and counting events.

A binning's own module has two functions:

    partition(spec, pool) -> (rule, each pooled event's bin)    every bin holds an event
    assign(model, points) -> each point's bin                   the model is the rule plus `centres`

`partition` may reorder the pool's points and weights together.
"""

from importlib import import_module
from typing import Any

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats, Ints
from cytodist.numeric.jit import at, kernel
from cytodist.numeric.statistics import group_medians, group_moments
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs.summaries import Binning
from cytodist.summaries.own_centres import own_centres, regions_of
from cytodist.summaries.pool import PooledEvents, alone

REACH = 6
"""An event is outside its bin if one channel is this many standard deviations from the centre."""


def _method(spec: Any) -> Any:
    return import_module(f"{__package__}.{spec.type}")


def fit(spec: Binning, pool: PooledEvents) -> Bundle:
    """Fit bins, and note how far each one's events reach."""
    rule, bins = _method(spec).partition(spec, pool)
    points, weights, _ = pool.cloud
    mass, centres, variances = group_moments(points, weights, bins, int(bins.max()) + 1)
    mass /= mass.sum()
    overall = mass @ (variances + (centres - mass @ centres) ** 2)
    reach = REACH * np.sqrt(np.maximum(variances, np.maximum(mass @ variances, overall / 100)))
    if spec.center == "median":
        centres = group_medians(points, weights, bins, len(mass))
    model = {**rule, "centres": centres, "reach": reach, "mass": mass}
    return model | {"regions": regions_of(centres, mass)} if spec.has_own_centres else model


@kernel
def _count(points: Floats, weights: Floats, bins: Ints, centres: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """Return the weight in each bin, and the weight outside its bin: by channel, then in any."""
    d = points.shape[1]
    mass, outside = np.zeros(len(centres)), np.zeros(d + 1)
    for i in range(len(points)):
        b, far = at(bins[i]), False
        mass[b] += weights[i]
        for c in range(d):
            far |= abs(points[i, c] - centres[b, c]) > reach[b, c]
        if far:
            outside[d] += weights[i]
            for c in range(d):
                outside[c] += weights[i] * (abs(points[i, c] - centres[b, c]) > reach[b, c])
    return mass, outside


def summarise(spec: Binning, model: Bundle, cloud: WeightedEvents) -> Bundle:
    """Count every event into the shared bins, or into bins fitted on the sample itself."""
    if spec.scope == "per_sample":
        pool = alone(cloud, getattr(spec, "bins", 0), spec.seed)
        model = fit(spec, pool)
        if len(pool.owners) == len(cloud.weights):
            return {"points": model["centres"], "weights": model["mass"]}
    bins = _method(spec).assign(model, cloud.points)
    mass, outside = _count(cloud.points, cloud.weights, bins, model["centres"], model["reach"])
    filled, total = np.flatnonzero(mass), mass.sum()
    if spec.scope == "per_sample":
        return {"points": model["centres"][filled], "weights": mass[filled] / total}
    summary = {"bins": filled, "weights": mass[filled] / total, "outside": outside / total}
    if spec.has_own_centres:
        summary["points"] = own_centres(cloud, bins, mass, model["centres"], model["regions"])
    return summary


def uncut_channels(model: Bundle) -> Ints:
    """Return the channels in which an event can take any value without changing its bin."""
    channels = np.arange(model["centres"].shape[1])
    if "cut" not in model:  # A grid or k-means divides every channel.
        return channels[:0]
    return np.setdiff1d(channels, model["channel"][np.isfinite(model["cut"])])


def points_of(model: Bundle, summary: Bundle) -> Floats:
    """Return where a summary's weights sit."""
    points: Floats = summary["points"] if "points" in summary else model["centres"][summary["bins"]]
    return points


def nearest(points: Floats, centres: Floats) -> Ints:
    """Return the index of each point's nearest centre."""
    middle = centres.mean(axis=0)
    unit = np.abs(centres - middle).max() or 1.0
    centres = (centres - middle) / unit
    lifted = np.vstack([centres.T, -0.5 * (centres**2).sum(axis=1)])
    found, step = np.empty(len(points), np.int32), max(16, 2**16 // len(centres))
    block = np.ones((step, points.shape[1] + 1))
    for start in range(0, len(points), step):
        rows = block[: len(points) - start]
        np.divide(points[start : start + step] - middle, unit, out=rows[:, :-1])
        found[start : start + step] = (rows @ lifted).argmax(axis=1)
    return found
