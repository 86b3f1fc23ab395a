"""Which metrics and diversity measures go with which summaries, and the defaults."""

from typing import Any, get_args

from cytodist.errors import MeasureError
from cytodist.specs.measures import MeanDistance, Measure, Nominal, Shannon, Simpson
from cytodist.specs.metrics import Emd, Lp, Metric, MetricSpec
from cytodist.specs.summaries import FirstMoment, ProbabilityBins, Summary


def _is_constant(summary: Summary, measure: type[Any]) -> bool:
    return isinstance(summary, ProbabilityBins) and summary.scope == "per_sample" and issubclass(measure, Nominal)


def _fits(summary: Summary, model: type[Any]) -> bool:
    return summary.form in model.FORMS and not _is_constant(summary, model)


def check_pairing(summary: Summary, chosen: Metric | Measure) -> None:
    """Refuse a pairing that makes no sense, and list those that do."""
    if not _fits(summary, type(chosen)):
        what, family = ("metric", Metric) if isinstance(chosen, MetricSpec) else ("diversity measure", Measure)
        fitting = [m.model_fields["type"].default for m in get_args(get_args(family)[0]) if _fits(summary, m)]
        scope = " with scope per_sample" if summary.form == "own_bins" else ""
        why = " Those bins hold equal shares, so its value is constant." if _is_constant(summary, type(chosen)) else ""
        others = f"Those that do: {', '.join(fitting)}." if fitting else "None does: use a binning, or events."
        raise MeasureError(
            f"The {what} {chosen.type} does not go with the summary {summary.type}{scope}.{why} {others}"
        )
    if summary.form in ("density", "cdf") and isinstance(chosen, Lp) and chosen.p == "inf":
        raise MeasureError(f"The summary {summary.type} needs a finite p.")


def chosen_metric(summary: Summary, metric: Metric | None) -> Metric:
    """Return the metric if it fits. The default is EMD where that applies, else the Euclidean distance."""
    metric = metric or (Emd() if _fits(summary, Emd) else Lp())
    check_pairing(summary, metric)
    return metric


def default_measures(summary: Summary) -> list[Measure]:
    """Return those of mean distance, Shannon and Simpson that fit."""
    return [measure for measure in (MeanDistance(), Shannon(), Simpson()) if _fits(summary, type(measure))]


def chosen_measures(summary: Summary, measures: list[Measure] | None) -> list[Measure]:
    """Return the measures if they fit, or the defaults."""
    measures = measures or default_measures(summary) or [MeanDistance()]
    for measure in measures:
        check_pairing(summary, measure)
    return measures


def is_pairwise(summary: Summary, metric: Metric | None) -> bool:
    """Tell whether two samples can be compared without the rest of their cohort."""
    return not (joining_key(summary) or (metric and metric.NEEDS_COHORT))


def joining_key(summary: Summary) -> str | None:
    """Return the metadata key by which tubes are joined into specimens, if they are."""
    return summary.join if isinstance(summary, FirstMoment) else None
