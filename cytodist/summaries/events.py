"""The events themselves, with equal ones merged into one weighted point."""

import numpy as np

from cytodist.bundle import Bundle
from cytodist.numeric.arrays import Floats
from cytodist.numeric.weighted_events import WeightedEvents, distinct, draw
from cytodist.specs.summaries import Events


def merged(points: Floats, **weights: Floats) -> Bundle:
    """Return the distinct points, and each given set of weights as their shares."""
    points, where = distinct(points)
    masses = {name: np.bincount(where, values) for name, values in weights.items()}
    return {"points": points} | {name: mass / mass.sum() for name, mass in masses.items()}


def summarise(spec: Events, model: Bundle, cloud: WeightedEvents) -> Bundle:
    if spec.count == "all":
        return merged(cloud.points, weights=cloud.weights)
    if spec.pick == "random":
        cloud = draw(cloud, spec.count, spec.seed)
        return merged(cloud.points, weights=cloud.weights)
    # The thesis repeats a short sample up to the count for EMD, and takes it as it is for diversity.
    points, weights = cloud.points[: spec.count], cloud.weights[: spec.count]
    repeats = spec.count // len(points) + (np.arange(len(points)) < spec.count % len(points))
    return merged(points, weights=weights, repeated=repeats.astype(np.float64) if (weights == 1).all() else weights)
