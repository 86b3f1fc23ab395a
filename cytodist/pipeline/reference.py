"""Build a reference library, and measure how far each member is from its nearest other."""

from functools import cache

import numpy as np

from cytodist.analysis.library import Library
from cytodist.analysis.search import search_seconds
from cytodist.analysis.spacing import Spacings, with_spacings
from cytodist.analysis.verdict import library_warnings
from cytodist.bundle import Bundle
from cytodist.errors import InputError
from cytodist.metadata import as_groups, values_of
from cytodist.pipeline.briefing import MAIN, check_pairwise, comparison_brief, measure_of
from cytodist.pipeline.freezing import frozen_recipe, summarising_as_members
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.schedule import batches
from cytodist.specs.jobs import RebuildSpec, ReferenceSpec
from cytodist.specs.prepare import GroupedThresholds, Prepare
from cytodist.specs.summaries import Binning


def check_library_size(brief: Brief, members: int, catalog: Catalog) -> None:
    """Refuse a library of that many members like the job's samples, if it would be past a limit."""
    summary = brief.frozen.summary if brief.frozen else ReferenceSpec.model_validate(brief.spec).summary
    channels = len(brief.recipes[MAIN].names)
    size = summary.size(max(member.events for member in brief.members), channels)
    has_points = summary.form not in ("shared_bins", "vector") or summary.has_own_centres
    each = 8 * size * (2 + channels if has_points else 2)
    catalog.limits.check("max_samples", members, "The reference would have {} members")
    catalog.limits.check("max_memory_bytes", 3 * members * each, "The reference would need about {} bytes")


def _rebuilding_brief(spec: RebuildSpec, catalog: Catalog) -> Brief:
    """Brief a new reference with an old one's members and recipe, and with today's default centres."""
    old = catalog.outline(spec.reference)
    summary = old.frozen.summary
    if isinstance(summary, Binning):
        summary = type(summary).model_validate(summary.model_dump(exclude={"center"}))
    request = ReferenceSpec(
        samples=old.samples,
        name=spec.name or old.name,
        subject=spec.subject if "subject" in spec.model_fields_set else old.subject,
        prepare=old.frozen.prepare,
        summary=summary,
        metric=old.frozen.metric,
    )
    written = brief(request, catalog)
    written.recipes[MAIN].is_linear = old.frozen.is_linear  # A transform that is spelt out no longer shows this.
    return written


def brief(spec: ReferenceSpec | RebuildSpec, catalog: Catalog) -> Brief:
    if isinstance(spec, RebuildSpec):
        return _rebuilding_brief(spec, catalog)
    written = comparison_brief(spec, list(dict.fromkeys(spec.samples)), catalog)
    check_pairwise(*measure_of(spec, written), "a reference")
    if len(written.members) < 2:
        raise InputError("A reference needs at least two samples.")
    if spec.subject and not as_groups(values_of(written.members, spec.subject)).any():
        raise InputError(f"All the samples have the same '{spec.subject}'. For a library of one subject, leave it out.")
    check_library_size(written, len(written.members), catalog)
    return written


def _frozen_preparation(asked: Prepare, resolved: Prepare) -> Prepare:
    """Freeze all but what belongs to each tube: its own spillover matrix, and its own or its batch's valleys."""
    thresholds, found = asked.thresholds, resolved.thresholds
    if isinstance(thresholds, GroupedThresholds) and isinstance(found, GroupedThresholds) and found.by != "sample":
        thresholds = thresholds.model_copy(update={"values": thresholds.values | found.values})
    compensation = asked.compensation if isinstance(asked.compensation, str) else resolved.compensation
    return resolved.model_copy(update={"compensation": compensation, "thresholds": thresholds})


def phases(brief: Brief, context: Context) -> Phases:
    spec, members = ReferenceSpec.model_validate(brief.spec), brief.members
    summary, metric = measure_of(spec, brief)
    summarising = summarising_as_members(brief, context, summary, metric)
    seconds = [search_seconds(summary, metric, summarising.size, summarising.channels, len(members))] * len(members)
    runs = batches(seconds)

    @cache
    def spacings() -> Spacings:
        frozen = frozen_recipe(summarising, metric)
        frozen.prepare = _frozen_preparation(spec.prepare, frozen.prepare)
        summaries, valleys = summarising.summaries(range(len(members))), summarising.preparing.common_valleys
        return Spacings(Library(spec.name, frozen, summarising.model, members, summaries, spec.subject, valleys))

    def leave_out(task: int) -> Bundle:
        return {"spacings": np.array([spacings().of(k) for k in runs[task]])}

    def assemble(_: int) -> Bundle:
        rows = np.concatenate([context.output("leave-out", task)["spacings"] for task in range(len(runs))])
        library, result = with_spacings(spacings().library, rows), summarising.result()
        result["warnings"] += library_warnings(library)
        return result | {"reference": context.keep_library(lambda kept: kept or library), "nearest": library.nearest}

    return [
        *summarising.preparing.phases(),
        *summarising.phases(),
        [Stage("leave-out", len(runs), leave_out, sum(seconds))],
        [Stage("assemble", 1, assemble, 2e-5 * len(members))],
    ]
