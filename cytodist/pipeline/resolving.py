"""The parts of resolving that several kinds of job share: fitting the preparation, and checking the request."""

from collections.abc import Sequence

from cytodist.analysis.library import LibraryOutline
from cytodist.errors import LimitError, MeasureError, PreparationError
from cytodist.limits import MAX_BOOLEAN_CHANNELS
from cytodist.metadata import outcomes_of
from cytodist.pipeline.estimates import SummaryCosts
from cytodist.pipeline.interfaces import Catalog
from cytodist.pipeline.resolved import ResolvedCohort
from cytodist.prepare.preparation import Preparation, fit_preparation
from cytodist.prepare.scale import FLOW_COFACTOR, MarkerSpread
from cytodist.sample import DescribedSample
from cytodist.specs.base import Form
from cytodist.specs.jobs import Compared, ComparedByAnyRecipe, Depth
from cytodist.specs.metrics import Emd, MetricSpec
from cytodist.specs.pairing import chosen_metric, is_pairwise, joining_key
from cytodist.specs.prepare import Aliases, Arcsinh, Prepare
from cytodist.specs.recipe import FrozenRecipe
from cytodist.specs.summaries import Boolean, Density, SummarySpec, Supervised
from cytodist.text.messages import listed, quoted
from cytodist.text.names import marker_key
from cytodist.transport.solve import check_size


def describe(ids: Sequence[str], catalog: Catalog) -> list[DescribedSample]:
    """Look up the samples' headers, and refuse a job that has too many samples."""
    catalog.limits.check("max_samples", len(ids), "The job has {} samples")
    return catalog.describe(ids)


def resolve_cohort(
    prepare: Prepare,
    samples: Sequence[DescribedSample],
    catalog: Catalog,
    *,
    may_be_missing: bool = False,
    by_marker: bool = False,
    is_frozen: bool = False,
) -> ResolvedCohort:
    """Fit the preparation to the samples' headers."""
    gate_files = {name: catalog.gate_file(name) for name in prepare.gate_files}
    preparation = fit_preparation(
        prepare, samples, gate_files, may_be_missing=may_be_missing, by_marker=by_marker, is_frozen=is_frozen
    )
    return ResolvedCohort(samples=[sample.info for sample in samples], preparation=preparation)


def check_summary(summary: SummarySpec, cohort: ResolvedCohort) -> None:
    """Refuse a summary that the samples' headers and metadata rule out."""
    channels = len(cohort.preparation.channels)
    for key in summary.outcomes if isinstance(summary, Supervised) else ():
        outcomes_of(cohort.samples, key)
    if isinstance(summary, Boolean) and channels > MAX_BOOLEAN_CHANNELS:
        raise LimitError(f"The summary boolean is limited to {MAX_BOOLEAN_CHANNELS} channels, not {channels}.")
    if isinstance(summary, Density) and isinstance(summary.bandwidth, list) and len(summary.bandwidth) != channels:
        raise MeasureError(f"summary.bandwidth has {len(summary.bandwidth)} values, but there are {channels} channels.")


def has_known_event_counts(preparation: Preparation) -> bool:
    """Tell whether the headers give the number of distinct events that will be summarised.

    They do not if a gate or clean-up removes events, or if the values are Boolean, so that many events are equal.
    """
    spec = preparation.spec
    return spec.gate is None and not spec.cleaning and spec.thresholds is None and not preparation.is_boolean


def check_emd_size(summary: SummarySpec, metric: MetricSpec, cohort: ResolvedCohort, depth: Depth = None) -> None:
    """Refuse an EMD on the events themselves if the headers already show that it would be too large."""
    compares_events = summary.form is Form.EVENTS and len(cohort.samples) > 1
    if compares_events and isinstance(metric, Emd) and has_known_event_counts(cohort.preparation):
        counts = [sample.events for sample in cohort.samples]
        cap = min(counts) if depth == "smallest" else depth or max(counts)
        sizes = sorted(summary.size(min(count, cap), len(cohort.preparation.channels)) for count in counts)
        check_size(sizes[-1], sizes[-2], float(metric.ground_p))


def check_pairwise(summary: SummarySpec, metric: MetricSpec | None, purpose: str) -> None:
    """Refuse a measure whose value for two samples depends on the other samples."""
    if not is_pairwise(summary, metric):
        what = f"The metric {metric.type}" if metric and not joining_key(summary) else "summary.join"
        raise MeasureError(f"{what} needs a whole cohort, so it cannot be used for {purpose}.")


def check_library_size(summary: SummarySpec, cohort: ResolvedCohort, members: int, catalog: Catalog) -> None:
    """Refuse a reference that would exceed a limit with this many members. The cohort gives a member's size."""
    costs = SummaryCosts(summary, len(cohort.preparation.channels), max(sample.events for sample in cohort.samples))
    catalog.limits.check("max_samples", members, "The reference would have {} members")
    catalog.limits.check(
        "max_memory_bytes", 3 * members * costs.member_bytes, "The reference would need about {} bytes"
    )


def _check_same_markers(frozen: FrozenRecipe, preparation: Preparation) -> None:
    clashes = [
        f"{name} is {theirs} in the reference but {ours} here"
        for name, theirs, ours in zip(frozen.channels, frozen.markers, preparation.markers, strict=True)
        if theirs and ours and marker_key(theirs, name) != marker_key(ours, name)
    ]
    if any(frozen.markers):
        clashes += preparation.marker_clashes
    if clashes:
        raise PreparationError(f"The samples' markers are not the reference's: {listed(clashes)}")


def _check_same_scale(frozen: FrozenRecipe, samples: Sequence[DescribedSample]) -> None:
    """If the reference expects linear values, refuse samples that are already transformed.

    Also refuse mass cytometry samples for a flow cytometry reference, and the other way round.
    """
    if not frozen.is_linear:
        return
    transforms = map(frozen.prepare.transform_of, frozen.prepare.channels or [])
    cofactor = max((float(own.cofactor) for own in transforms if isinstance(own, Arcsinh)), default=FLOW_COFACTOR)
    unsuited = []
    for info, header, _ in samples:
        own = MarkerSpread([header])
        is_other_instrument = own.scale == "linear" and own.is_mass != frozen.is_mass
        if is_other_instrument or own.is_transformed_beside(cofactor, frozen.is_mass):
            unsuited.append(info.name)
    if unsuited:
        raise PreparationError(
            f"The reference is for linear {'mass' if frozen.is_mass else 'flow'} cytometry values, which "
            f"{quoted(unsuited)} do not hold. If the reference's members are on the same scale as these samples, "
            "build it anew."
        )


def frozen_cohort(
    frozen: FrozenRecipe,
    samples: Sequence[DescribedSample],
    reference: str | None,
    revision: int | None,
    catalog: Catalog,
) -> ResolvedCohort:
    """Resolve samples with the frozen recipe of a reference or of an earlier job."""
    cohort = resolve_cohort(frozen.prepare, samples, catalog, is_frozen=True)
    return cohort.model_copy(update={"frozen": frozen, "reference": reference, "revision": revision})


def reference_cohort(
    library: LibraryOutline, ids: Sequence[str], renaming: Aliases | None, catalog: Catalog
) -> ResolvedCohort:
    """Resolve new samples with a reference's recipe, and refuse samples whose markers or scale do not suit it."""
    samples, frozen = describe(ids, catalog), library.frozen
    if renaming:
        prepare = frozen.prepare.model_copy(update={"aliases": frozen.prepare.aliases | renaming.aliases})
        frozen = frozen.model_copy(update={"prepare": prepare})
    cohort = frozen_cohort(frozen, samples, library.id, library.revision, catalog)
    _check_same_markers(frozen, cohort.preparation)
    _check_same_scale(frozen, samples)
    return cohort


def comparison_cohort(spec: Compared, ids: Sequence[str], catalog: Catalog) -> ResolvedCohort:
    """Resolve the samples of a job that compares them, with the request's own recipe or with a reference's."""
    if isinstance(spec, ComparedByAnyRecipe) and spec.reference:
        return reference_cohort(catalog.outline(spec.reference, spec.revision), ids, spec.renaming, catalog)
    metric, joins_tubes = chosen_metric(spec.summary, spec.metric), joining_key(spec.summary) is not None
    may_be_missing = joins_tubes or (metric.NEEDS_COHORT and spec.summary.form is Form.VECTOR)
    samples = describe(ids, catalog)
    cohort = resolve_cohort(spec.prepare, samples, catalog, may_be_missing=may_be_missing, by_marker=joins_tubes)
    check_summary(spec.summary, cohort)
    check_emd_size(spec.summary, metric, cohort, spec.depth if isinstance(spec, ComparedByAnyRecipe) else None)
    return cohort


def summary_and_metric(spec: Compared, cohort: ResolvedCohort) -> tuple[SummarySpec, MetricSpec]:
    """Return the summary and the metric to use: the frozen recipe's if there is one, and otherwise the request's."""
    source = cohort.frozen or spec
    return source.summary, chosen_metric(source.summary, source.metric)
