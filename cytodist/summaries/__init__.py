"""Turn a sample's prepared events into the summary that metrics compare. The module `types` defines the summaries."""

from typing import assert_never

from cytodist.numeric.weighted_events import WeightedEvents, draw
from cytodist.specs import summaries as specs
from cytodist.summaries import binning, cdf, density, unfitted
from cytodist.summaries.pool import PooledEvents
from cytodist.summaries.types import BinModel, BoundingBox, Model, Summary, expect


def fit(spec: specs.SummarySpec, pool: PooledEvents) -> Model:
    """Fit the model that a cohort's summaries share, such as their bins. Return None if the summary needs no model."""
    if not spec.is_fitted:
        return None
    match spec:
        case specs.Density():
            return density.fit_bandwidths(spec, pool)
        case specs.Cdf():
            return cdf.fit_box(pool)
        case specs.Binning():
            return binning.fit_bins(spec, pool)
        case specs.FirstMoment() | specs.SecondMoment() | specs.Boolean() | specs.Marginals() | specs.PureEvents():
            return None
        case _:
            assert_never(spec)


def summarise(spec: specs.SummarySpec, model: Model, events: WeightedEvents) -> Summary:
    """Summarise one sample, with the model that `fit` returned for the same spec."""
    match spec:
        case specs.Binning(scope="shared"):
            return binning.histogram(expect(model, BinModel), events)
        case specs.Binning():
            return binning.own_bins(spec, events)
        case specs.FirstMoment():
            return unfitted.first_moment(events)
        case specs.SecondMoment():
            return unfitted.second_moment(events)
        case specs.Boolean():
            return unfitted.boolean_histogram(events)
        case specs.Marginals():
            return unfitted.sorted_channels(events)
        case specs.PureEvents():
            return unfitted.chosen_events(spec, events)
        case specs.Density():
            return unfitted.distinct_events(draw(events, spec.count, spec.seed))
        case specs.Cdf():
            return cdf.in_unit_cube(spec, expect(model, BoundingBox), events)
        case _:
            assert_never(spec)
