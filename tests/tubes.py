"""Simulated raw tubes and batches, in which the nature of every event is known."""

import numpy as np

import cytodist

CHANNELS = ["FSC-A", "FSC-H", "SSC-A", "FITC-A :: CD3", "PE-A :: CD14", "APC-A :: CD15", "BV510-A :: Live/Dead", "Time"]
CELLS = {  # Forward scatter, its spread, the pulse's width, side scatter, and the marker.
    "lymphocytes": (55_000, 0.12, 1.08, 15_000, 0),
    "monocytes": (100_000, 0.13, 1.25, 45_000, 1),
    "granulocytes": (125_000, 0.15, 1.28, 120_000, 2),
    "tumour cells": (190_000, 0.12, 1.45, 90_000, 1),
    "bacteria": (6000, 0.5, 1.0, 3000, None),
    "beads": (70_000, 0.02, 1.05, 60_000, None),
    "debris": (12_000, 0.55, 1.02, 8000, None),
}
PBMC = {"lymphocytes": 0.85, "monocytes": 0.15}
BLOOD = {"lymphocytes": 0.3, "monocytes": 0.07, "granulocytes": 0.63}


def _particles(rng, kinds):
    size, spread, width, side, marker = (np.array(own, float) for own in zip(*map(CELLS.get, kinds), strict=True))
    area = size * rng.lognormal(0, spread)
    dyes = rng.normal(40, 60, (len(kinds), 4))
    dyes += (marker[:, None] == np.arange(4)) * rng.lognormal(8.5, 0.45, dyes.shape)
    height = area / width / rng.lognormal(0, 0.025, len(kinds))
    return np.column_stack([area, height, side * rng.lognormal(0, 0.25, len(kinds)), dyes])


def raw_events(rng, cells=PBMC, count=10_000, *, debris=0.0, doublets=0.0, dead=0.0):
    """Return a tube's events, and what each one is: "cell", "debris", "doublets" or "viability"."""
    shares = [1 - debris - doublets - dead, debris, doublets, dead]
    truth = rng.choice(["cell", "debris", "doublets", "viability"], count, p=shares)
    first, second = rng.choice(list(cells), (2, count), p=list(cells.values()))
    events, partners = _particles(rng, np.where(truth == "debris", "debris", first)), _particles(rng, second)
    paired = events + partners
    paired[:, 1] = np.maximum(events[:, 1], partners[:, 1]) * rng.uniform(1, 1.2, count)
    events[truth == "doublets"] = paired[truth == "doublets"]
    events[truth == "viability", :2] *= 0.8
    events[truth == "viability", 6] += rng.lognormal(9.8, 0.5, np.count_nonzero(truth == "viability"))
    return np.column_stack([events, np.sort(rng.uniform(0, 6000, count))]), truth


def tube(events, name="tube", channels=CHANNELS, **metadata):
    return cytodist.from_array(events, channels, name=name, metadata=metadata)


def kept_masks(samples, result):
    """Return, for each sample, which of its events a result of `preprocess` holds."""
    rows = np.split(result.to_pandas()["event"].to_numpy(), np.cumsum(result.rows)[:-1])
    return [np.isin(np.arange(sample.header.events), own) for sample, own in zip(samples, rows, strict=True)]


def tables_of(result):
    """Return each sample's events from a result of `preprocess`."""
    return np.split(np.ascontiguousarray(result.to_pandas()[result.channels]), np.cumsum(result.rows)[:-1])


def with_gains(events, gains):
    """Return events on an arcsinh scale as detectors with other gains would have measured them."""
    return np.arcsinh(np.sinh(events) * gains)
