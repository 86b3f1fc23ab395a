"""Simulated donors with known populations, for tests of contrasts."""

import numpy as np

import cytodist
from tests.samples import AS_IS

MARKERS = ["CD3", "CD19", "CD14", "CD69", "CD38"]
CENTRES = np.array([[4, 0, 0, 1, 1], [0, 4, 0, 1, 1], [0, 0, 4, 1, 1]], float)
CD19, CD69, CD38 = 1, 3, 4


def donor(rng):
    """Return a function that draws a tube's events from one donor, whose shares and levels are their own."""
    shares, centres = rng.dirichlet([120, 40, 40]), CENTRES + rng.normal(0, 0.05, CENTRES.shape)
    return lambda count=1500: rng.normal(centres[rng.choice(3, count, p=shares)], 0.4)


def raised(events, channel, shift=1.0, where=True):
    return events + shift * np.outer(np.broadcast_to(where, len(events)), np.eye(len(MARKERS))[channel])


def tubes_of(arrays, **columns):
    return [
        cytodist.from_array(events, MARKERS, name=f"tube {k}", metadata={key: own[k] for key, own in columns.items()})
        for k, events in enumerate(arrays)
    ]


def two_arms(rng, change=None, size=5):
    arrays = [donor(rng)() for _ in range(2 * size)]
    return tubes_of(arrays[:size] + list(map(change or np.copy, arrays[size:])), arm=["control"] * size + ["a"] * size)


def contrast(tubes, **fields):
    return cytodist.contrast(tubes, "arm", **{"prepare": AS_IS} | fields)
