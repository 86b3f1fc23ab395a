"""A sample to what is compared.

Each type of summary has a module of its name. A binning's module has `partition` and `assign`
(see `binning`). Any other has `summarise` and, if it depends on the cohort, `fit`.

A summary is a bundle whose arrays depend on its form:

    vector                            values
    shared_bins                       bins (sorted), weights, and points unless they are the model's centres
    own_bins, events, density, cdf    points, weights
    marginals                         values, reach (each channel's sorted values and cumulative weights)
"""

from importlib import import_module
from types import ModuleType

from cytodist.bundle import Bundle
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.specs.summaries import Binning, Summary
from cytodist.summaries import binning
from cytodist.summaries.pool import PooledEvents


def _module(spec: Summary) -> ModuleType:
    return binning if isinstance(spec, Binning) else import_module(f"{__name__}.{spec.type}")


def fit(spec: Summary, pool: PooledEvents) -> Bundle:
    """Fit what the cohort's summaries share, such as bins."""
    model: Bundle = _module(spec).fit(spec, pool)
    return model


def summarise(spec: Summary, model: Bundle, cloud: WeightedEvents) -> Bundle:
    """Summarise one sample. Weights in a summary add up to 1."""
    summary: Bundle = _module(spec).summarise(spec, model, cloud)
    return summary
