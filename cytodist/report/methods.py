"""Write the report's methods paragraph, which says what was done, from a result's resolved spec."""

from collections.abc import Iterator

from cytodist.prepare.preparation import phrases_of
from cytodist.results import AnalysisResult, AnyResult, ContrastResult, DistancesResult, DiversityResult, RemovalResult
from cytodist.results.distances import measure_of
from cytodist.specs import jobs
from cytodist.specs.recipe import Recipe
from cytodist.specs.summaries import Binning, SummarySpec
from cytodist.text.messages import listed


def _where_fitted(summary: SummarySpec, request: jobs.JobSpec, frozen: Recipe | None) -> str:
    if frozen:
        is_from_job = isinstance(request, jobs.ExplanationSpec) and request.job
        return ", as in a distances job" if is_from_job else ", frozen in a reference"
    if not isinstance(summary, Binning):
        return ""
    if summary.scope == "per_sample":
        return ", fitted on that sample"
    return ", fitted on all samples" + (" with each weighted equally" if summary.weighting == "equal" else "")


def _recipe(request: jobs.JobSpec, frozen: Recipe | None) -> Iterator[str]:
    """Yield a sentence for each part of the recipe that the job has.

    A diversity job has no metric, and an evaluation has no single summary or metric.
    """
    recipe = frozen or request
    if isinstance(recipe, Recipe | jobs.Prepared):
        yield f"Events were {', then '.join(phrases_of(recipe.prepare))}."
    if isinstance(request, jobs.PreparationSpec | jobs.ContrastSpec):
        return
    if isinstance(request, jobs.ComparedByAnyRecipe | jobs.DiversitySpec) and request.depth:
        yield f"Up to {request.depth:,} events were drawn from each sample."
    if isinstance(recipe, Recipe | jobs.Summarised):
        yield f"Each sample was summarised by {recipe.summary.phrase}{_where_fitted(recipe.summary, request, frozen)}."
        if recipe.summary.has_own_centres:
            yield (
                "In each bin, a sample's events were placed at their own mean, shrunk towards the pooled mean by as "
                "much as counting noise could explain."
            )
    if isinstance(recipe, Recipe | jobs.Compared) and recipe.metric:
        yield f"Samples were compared by {recipe.metric.phrase}."


def _clustering(linkage: str) -> str:
    return f"The matrix was clustered by {linkage} linkage and ordinated by principal coordinates."


def _analysis(result: AnalysisResult) -> Iterator[str]:
    spec = result.request
    yield _clustering(spec.linkage)
    if result.permanova:
        strata = f" within levels of {spec.strata}" if spec.strata else ""
        yield f"Groups were tested by PERMANOVA with up to {spec.permutations:,} permutations{strata}."
        if result.group_allows_for_batch:
            yield f"The test of {spec.group} allowed for {spec.batch}."
        if spec.subject:
            yield f"Samples with the same {spec.subject} were not taken to be independent."


def _contrast(result: ContrastResult) -> Iterator[str]:
    spec = result.request
    yield (
        f"Without regard to {spec.group}, events were clustered by k-means, and the clusters were joined into "
        f"{len(result.populations) - 1} nested populations."
    )
    against = f"for a trend in the rank of {spec.group}" if result.is_trend else f"against {result.baseline}"
    allowed = " and ".join(filter(None, (spec.batch, spec.subject)))
    yield (
        f"Abundances and mean marker levels were tested {against} by weighted linear models with moderated variances"
        f"{f', allowing for {allowed}' if allowed else ''} ({result.tests:,} tests on {result.units:,} observations)."
    )
    yield (
        "Changes that another finding explained were dropped, and the false discovery rate among the rest was "
        f"controlled at {spec.fdr:g}."
    )


def _sentences(result: AnyResult) -> Iterator[str]:
    yield (
        f"{len(result.names):,} samples were analysed with cytodist {result.provenance['version']} on "
        f"{len(result.channels)} channels ({listed(result.channels, 60)})."
    )
    if revision := result.provenance["revision"]:
        yield f"The reference was at revision {revision}."
    if isinstance(result, AnalysisResult):
        yield from _analysis(result)
    elif isinstance(result, RemovalResult):
        yield f"{listed(result.names)} was taken out of it."
    else:
        yield from _recipe(result.request, result.frozen_recipe)
    if isinstance(result, ContrastResult):
        yield from _contrast(result)
    if isinstance(result, DistancesResult | DiversityResult) and result.diversity:
        names = (measure_of(row).label.replace("_", " ") for row in result.diversity)
        yield f"Diversity was measured on the same summaries as {', '.join(names)}."
    if isinstance(result, DistancesResult) and result.can_be_clustered:
        yield _clustering("average")


def methods(result: AnyResult) -> str:
    """Return the methods paragraph for a result."""
    return " ".join(_sentences(result))
