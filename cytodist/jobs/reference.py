"""Build a reference library, and measure how far each member is from its nearest other."""

from functools import cache

import numpy as np

from cytodist.analysis.library import Frozen, Library
from cytodist.analysis.search import search, search_seconds
from cytodist.bundle import Bundle
from cytodist.errors import InputError
from cytodist.jobs.briefing import MAIN, check_pairwise, comparison_brief, measure_of
from cytodist.jobs.model import Brief, Catalog, Context, Phases, Stage
from cytodist.jobs.preparing import Preparing
from cytodist.jobs.schedule import batches
from cytodist.jobs.summarising import Summarising
from cytodist.notices import Notice
from cytodist.specs.jobs import ReferenceSpec
from cytodist.specs.prepare import GroupedThresholds, Prepare

FEW_MEMBERS = 5


def check_library_size(size: int, summary_bytes: int, catalog: Catalog) -> None:
    catalog.limits.check("max_samples", size, "The reference would have {} members")
    catalog.limits.check("max_memory_bytes", 3 * size * summary_bytes, "The reference would need about {} bytes")


def brief(spec: ReferenceSpec, catalog: Catalog) -> Brief:
    written = comparison_brief(spec, list(dict.fromkeys(spec.samples)), catalog)
    check_pairwise(*measure_of(spec, written), "a reference")
    if len(written.members) < 2:
        raise InputError("A reference needs at least two samples.")
    channels = len(written.recipes[MAIN].names)
    size = spec.summary.size(max(member.events for member in written.members), channels)
    check_library_size(
        len(written.members), 8 * size * (2 if spec.summary.form == "shared_bins" else channels), catalog
    )
    return written


def _frozen_preparation(asked: Prepare, resolved: Prepare) -> Prepare:
    """Freeze all but what belongs to each tube: its own spillover matrix, and its own or its batch's valleys."""
    thresholds, found = asked.thresholds, resolved.thresholds
    if isinstance(thresholds, GroupedThresholds) and isinstance(found, GroupedThresholds) and found.by != "sample":
        thresholds = thresholds.model_copy(update={"values": thresholds.values | found.values})
    compensation = asked.compensation if isinstance(asked.compensation, str) else resolved.compensation
    return resolved.model_copy(update={"compensation": compensation, "thresholds": thresholds})


def phases(brief: Brief, context: Context) -> Phases:
    spec, members, recipe = ReferenceSpec.model_validate(brief.spec), brief.members, brief.recipes[MAIN]
    summary, metric = measure_of(spec, brief)
    preparing = Preparing(brief, context)
    summarising = Summarising(preparing, summary)
    seconds = [search_seconds(summary, metric, summarising.size, preparing.channels, len(members))] * len(members)
    runs, hashes = batches(seconds), np.array([member.hash for member in members])

    @cache
    def library() -> Library:
        clash = any(warning.code == "markers_differ" for warning in recipe.warnings)
        frozen = Frozen(
            prepare=_frozen_preparation(spec.prepare, preparing.resolved()),
            summary=summarising.fitting.resolved(),
            metric=metric,
            channels=recipe.names,
            markers=[None if clash else marker for marker in recipe.markers],
            is_linear=recipe.is_linear,
            is_mass=recipe.is_mass,
        )
        summaries = summarising.summaries(range(len(members)))
        return Library(spec.name, frozen, summarising.model, members, summaries, np.full(len(members), np.inf))

    def leave_out(task: int) -> Bundle:
        found = (search(library(), library().summaries[k], 1, among=hashes != hashes[k]) for k in runs[task])
        return {"nearest": np.array([distances.min() for distances in found])}

    def assemble(_: int) -> Bundle:
        library().nearest = np.concatenate([context.output("leave-out", task)["nearest"] for task in range(len(runs))])
        result = summarising.result()
        if len(members) < FEW_MEMBERS:
            message = f"With fewer than {FEW_MEMBERS} members, the limit for 'unlike any' is a rough one."
            result["warnings"].append(Notice(code="few_members", message=message))
        return result | {
            "reference": context.keep_library(lambda kept: kept or library()),
            "nearest": library().nearest,
        }

    return [
        *preparing.phases(),
        *summarising.phases(),
        [Stage("leave-out", len(runs), leave_out, sum(seconds))],
        [Stage("assemble", 1, assemble, 2e-5 * len(members))],
    ]
