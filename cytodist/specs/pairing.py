"""Which metrics and diversity measures go with which summaries, and the defaults."""

from typing import get_args

from cytodist.errors import MeasureError
from cytodist.specs.base import Form
from cytodist.specs.measures import BaseMeasure, MeanDistance, MeasureSpec, Nominal, Shannon, Simpson
from cytodist.specs.metrics import BaseMetric, Emd, Lp, MetricSpec
from cytodist.specs.summaries import FirstMoment, ProbabilityBins, SummarySpec

MetricOrMeasure = type[BaseMetric] | type[BaseMeasure]


def _is_constant(summary: SummarySpec, measure: MetricOrMeasure) -> bool:
    """Tell whether the measure would say nothing about a sample.

    Probability bins that are fitted on one sample all hold the same share of it, so a measure that reads only the
    shares is constant.
    """
    return isinstance(summary, ProbabilityBins) and summary.scope == "per_sample" and issubclass(measure, Nominal)


def _applies(summary: SummarySpec, model: MetricOrMeasure) -> bool:
    return summary.form in model.FORMS and not _is_constant(summary, model)


def check_pairing(summary: SummarySpec, chosen: MetricSpec | MeasureSpec) -> None:
    """Refuse a metric or measure that does not apply to the summary, and list those that do."""
    if not _applies(summary, type(chosen)):
        what, union = ("metric", MetricSpec) if isinstance(chosen, BaseMetric) else ("diversity measure", MeasureSpec)
        suitable = [model().type for model in get_args(get_args(union)[0]) if _applies(summary, model)]
        scope = " with scope per_sample" if summary.form is Form.OWN_BINS else ""
        why = " Such bins hold equal shares, so the value is constant." if _is_constant(summary, type(chosen)) else ""
        others = f"Those that do: {', '.join(suitable)}." if suitable else "None does: use a binning, or events."
        raise MeasureError(
            f"The {what} {chosen.type} does not go with the summary {summary.type}{scope}.{why} {others}"
        )
    if summary.form in (Form.DENSITY, Form.CDF) and isinstance(chosen, Lp) and chosen.p == "inf":
        raise MeasureError(f"The summary {summary.type} needs a finite p.")


def chosen_metric(summary: SummarySpec, metric: MetricSpec | None) -> MetricSpec:
    """Check a requested metric, or return the default: EMD where that applies, and else the Euclidean distance."""
    metric = metric or (Emd() if _applies(summary, Emd) else Lp())
    check_pairing(summary, metric)
    return metric


def default_measures(summary: SummarySpec) -> list[MeasureSpec]:
    """Return the default diversity measures (mean distance, Shannon and Simpson) that apply to the summary."""
    return [measure for measure in (MeanDistance(), Shannon(), Simpson()) if _applies(summary, type(measure))]


def chosen_measures(summary: SummarySpec, measures: list[MeasureSpec] | None) -> list[MeasureSpec]:
    """Check the requested diversity measures, or return the defaults."""
    measures = measures or default_measures(summary) or [MeanDistance()]
    for measure in measures:
        check_pairing(summary, measure)
    return measures


def is_pairwise(summary: SummarySpec, metric: MetricSpec | None) -> bool:
    """Tell whether two samples can be compared without the rest of their cohort."""
    return not (joining_key(summary) or (metric and metric.NEEDS_COHORT))


def joining_key(summary: SummarySpec) -> str | None:
    """Return the metadata key by which tubes are joined into specimens, or None if they are not joined."""
    return summary.join if isinstance(summary, FirstMoment) else None
