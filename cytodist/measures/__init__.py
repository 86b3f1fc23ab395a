"""Measure how diverse one sample is, from its summary."""

from typing import assert_never

import numpy as np

from cytodist.measures import entropy, pairwise
from cytodist.measures.median_distance import median_distance
from cytodist.specs import measures as specs
from cytodist.specs.summaries import SummarySpec
from cytodist.summaries.types import Model, Summary, as_point_set


def measure(spec: specs.MeasureSpec, summary_spec: SummarySpec, model: Model, summary: Summary) -> float:
    """Return one sample's diversity. The measure must be one that applies to its summary."""
    match spec:
        case specs.Shannon():
            return entropy.renyi(1, summary_spec, model, summary)
        case specs.Hill():
            return float(np.exp(entropy.renyi(spec.q, summary_spec, model, summary)))
        case specs.Simpson():
            return entropy.simpson(summary_spec, model, summary)
        case specs.MeanDistance():
            return pairwise.mean_distance(as_point_set(summary, model), float(spec.p))
        case specs.MedianDistance():
            return median_distance(as_point_set(summary, model), float(spec.p))
        case specs.MeanSquaredDistance():
            return pairwise.mean_squared_distance(as_point_set(summary, model))
        case _:
            assert_never(spec)
