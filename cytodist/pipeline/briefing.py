"""The checks that every job on samples makes before it is accepted."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from cytodist.analysis.library import FrozenRecipe
from cytodist.errors import LimitError, MeasureError, PreparationError
from cytodist.limits import MAX_BOOLEAN_CHANNELS
from cytodist.metadata import outcomes_of
from cytodist.pipeline.model import Brief, Catalog
from cytodist.prepare.gates import gate_files_of
from cytodist.prepare.recipe import DescribedSample, Recipe, resolve
from cytodist.prepare.scale import NARROW_NOISE, PooledMarkers
from cytodist.sample import SampleInfo
from cytodist.specs.jobs import Compared, Depth, JobSpec, MaybeFrozen
from cytodist.specs.metrics import Emd, Metric
from cytodist.specs.pairing import chosen_metric, is_pairwise, joining_key
from cytodist.specs.prepare import Arcsinh, MatrixTable, Prepare
from cytodist.specs.summaries import Boolean, Density, Summary, Supervised
from cytodist.text.messages import listed, quoted
from cytodist.text.names import marker_key
from cytodist.transport.solve import check_size

MAIN = "prepared"
"""The name of a job's recipe, where it has only one."""


def describe(ids: Sequence[str], catalog: Catalog) -> list[DescribedSample]:
    catalog.limits.check("max_samples", len(ids), "The job has {} samples")
    return [catalog.describe(id) for id in ids]


def recipe_for(prepare: Prepare, samples: Sequence[DescribedSample], catalog: Catalog, **options: bool) -> Recipe:
    """Resolve a preparation, and refuse a sample too large to prepare."""
    gate_files = {name: catalog.gate_file(name) for name in gate_files_of(prepare.gate)}
    call = partial(resolve, prepare, samples, gate_files.__getitem__, **options)
    has_tables = prepare.panel is not None or isinstance(prepare.compensation, MatrixTable)
    recipe = catalog.run_parser(call) if gate_files or has_tables else call()
    largest = max((sample.member for sample in samples), key=lambda member: member.events)
    needed = largest.events * (16 * len(recipe.names) + 40)
    catalog.limits.check("max_memory_bytes", needed, f"The job would need about {{}} bytes for '{largest.name}'")
    return recipe


def check_summary(summary: Summary, members: Sequence[SampleInfo], recipe: Recipe) -> None:
    """Refuse a summary that the samples' headers and metadata rule out."""
    channels = len(recipe.names)
    for key in summary.outcomes if isinstance(summary, Supervised) else ():
        outcomes_of(members, key)
    if isinstance(summary, Boolean) and channels > MAX_BOOLEAN_CHANNELS:
        raise LimitError(f"The summary boolean is limited to {MAX_BOOLEAN_CHANNELS} channels, not {channels}.")
    if isinstance(summary, Density) and isinstance(summary.bandwidth, list) and len(summary.bandwidth) != channels:
        raise MeasureError(f"summary.bandwidth has {len(summary.bandwidth)} values, but there are {channels} channels.")


def check_comparison(
    summary: Summary, metric: Metric, members: Sequence[SampleInfo], recipe: Recipe, depth: Depth = None
) -> None:
    """Refuse transport problems that are too large. After a gate or thresholds, only the events can tell."""
    shrinks = recipe.spec.gate is not None or recipe.spec.thresholds is not None or summary.form != "events"
    if isinstance(metric, Emd) and len(members) > 1 and not shrinks and not recipe.is_boolean:
        counts = [member.events for member in members]
        most = min(counts) if depth == "smallest" else depth or max(counts)
        sizes = sorted(summary.size(min(count, most), len(recipe.names)) for count in counts)
        check_size(sizes[-1], sizes[-2], float(metric.ground_p))


def check_pairwise(summary: Summary, metric: Metric | None, purpose: str) -> None:
    """Refuse a measure whose value for two samples depends on others."""
    if not is_pairwise(summary, metric):
        what = "summary.join" if joining_key(summary) else f"The metric {metric and metric.type}"
        raise MeasureError(f"{what} needs a whole cohort, so it cannot be used for {purpose}.")


def _check_fit(frozen: FrozenRecipe, samples: Sequence[DescribedSample], recipe: Recipe) -> None:
    """Refuse samples to which a frozen recipe would do the wrong thing."""
    clashes = [
        f"{name} is {ours} there but {theirs} here"
        for name, ours, theirs in zip(frozen.channels, frozen.markers, recipe.markers, strict=True)
        if ours and theirs and marker_key(ours, name) != marker_key(theirs, name)
    ]
    clashes += [w.message for w in recipe.warnings if w.code == "markers_differ" and any(frozen.markers)]
    if clashes:
        raise PreparationError(f"The samples' markers are not the reference's: {listed(clashes)}")
    transforms = recipe.steps[0].transforms
    is_narrow = not frozen.is_mass and all(
        isinstance(t, Arcsinh) and float(t.cofactor) < NARROW_NOISE for t in transforms
    )
    odd = [
        name
        for name, own in ((sample.member.name, PooledMarkers([sample.header])) for sample in samples)
        if own.scale == "display"
        or (own.scale == "transformed" and not is_narrow)
        or (own.scale == "linear" and own.is_mass != frozen.is_mass)
    ]
    if frozen.is_linear and odd:
        kind = "mass" if frozen.is_mass else "flow"
        raise PreparationError(
            f"The reference is for linear {kind} cytometry values, which {quoted(odd)} do not hold. If its own members "
            "do not either, build it anew from them."
        )


def written(spec: JobSpec, samples: Sequence[DescribedSample], recipes: dict[str, Recipe], **settled: Any) -> Brief:
    """Write a job down, with the defaults that were settled."""
    fields = spec.model_copy(update=settled).model_dump(mode="json", exclude={"callback_url"})
    return Brief(kind=spec.KIND, spec=fields, members=[sample.member for sample in samples], recipes=recipes)


def frozen_brief(spec: JobSpec, frozen: FrozenRecipe, samples: Sequence[DescribedSample], catalog: Catalog) -> Brief:
    """Brief a job whose recipe and bins are settled already."""
    brief = written(spec, samples, {MAIN: recipe_for(frozen.prepare, samples, catalog)})
    brief.spec = {name: value for name, value in brief.spec.items() if name not in ("prepare", "summary", "metric")}
    brief.frozen = frozen
    return brief


def reference_brief(spec: JobSpec, reference: str, ids: Sequence[str], catalog: Catalog) -> Brief:
    """Brief a job that treats its samples as a reference does."""
    library, samples = catalog.outline(reference), describe(ids, catalog)
    brief = frozen_brief(spec, library.frozen, samples, catalog)
    _check_fit(library.frozen, samples, brief.recipes[MAIN])
    brief.library_size = len(library.samples)
    return brief


def comparison_brief(spec: Compared, ids: Sequence[str], catalog: Catalog) -> Brief:
    """Brief a job that compares samples, by its own recipe or by a reference's."""
    if isinstance(spec, MaybeFrozen) and spec.reference:
        return reference_brief(spec, spec.reference, ids, catalog)
    metric, joins = chosen_metric(spec.summary, spec.metric), joining_key(spec.summary) is not None
    samples = describe(ids, catalog)
    may_be_missing = joins or (metric.NEEDS_COHORT and spec.summary.form == "vector")
    recipe = recipe_for(spec.prepare, samples, catalog, may_be_missing=may_be_missing, by_marker=joins)
    brief = written(spec, samples, {MAIN: recipe}, metric=metric)
    check_summary(spec.summary, brief.members, recipe)
    check_comparison(spec.summary, metric, brief.members, recipe, spec.depth if isinstance(spec, MaybeFrozen) else None)
    return brief


def measure_of(spec: Compared, brief: Brief) -> tuple[Summary, Metric]:
    """Return the summary and metric of a briefed comparison."""
    source = brief.frozen or spec
    return source.summary, chosen_metric(source.summary, source.metric)
