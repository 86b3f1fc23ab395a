"""A paragraph that says what was done, from a result's resolved spec."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from cytodist import __version__
from cytodist.results import AnalysisResult, AnyResult, DistancesResult, DiversityResult
from cytodist.results.base import EventsResult
from cytodist.specs.base import Spec
from cytodist.specs.labels import label
from cytodist.specs.prepare import Auto, Population, Prepare, Transform
from cytodist.specs.recipe import RecipeParts
from cytodist.specs.summaries import Binning, SummarySpec
from cytodist.text.messages import listed

_PHRASES = {
    "first_moment": "the mean of each channel",
    "second_moment": "its matrix of second moments",
    "boolean": "the share of events with each Boolean pattern",
    "equal_bins": "the share of events in equal-sized bins ({divisions} divisions a channel)",
    "sum_of_squares": "the share of events in up to {bins} sum-of-squares bins",
    "probability_bins": "the share of events in up to {bins} probability bins",
    "kmeans": "the share of events in up to {bins} k-means bins",
    "tree": "the share of events in the leaves of a regression tree",
    "bumped_tree": "the share of events in the leaves of the best of {trees} bumped regression trees",
    "density": "a Gaussian kernel density of up to {count} events",
    "cdf": "the joint distribution function of up to {count} events",
    "marginals": "the distribution of each channel alone",
    "events": "its events (count: {count}; pick: {pick})",
    "emd": "the exact earth mover's distance with an L{ground_p} ground distance",
    "lp": "the L{p} distance",
    "correlation": "one minus Pearson's correlation",
    "robust_correlation": "one minus the correlation of low-rank and sparse parts (gamma {gamma})",
    "symmetric_kl": "the symmetric Kullback-Leibler divergence",
    "jensen_shannon": "the square root of the Jensen-Shannon divergence",
    "arcsinh": "transformed with arcsinh(x / {cofactor})",
    "logicle": "transformed with the logicle function (T {t}, W {w}, M {m}, A {a})",
    "log": "transformed with log10 (floor {floor})",
}
"""For each type of summary, metric and transform. A type without a phrase is shown by its label."""


def _phrase(spec: Spec) -> str:
    fields = {name: f"{value:g}" if isinstance(value, float) else value for name, value in spec}
    return _PHRASES[fields["type"]].format(**fields) if fields["type"] in _PHRASES else label(spec)


def _transform(transform: Transform | Auto | Mapping[str, Transform | Auto]) -> str:
    if isinstance(transform, str):
        return "left on the scale of the files"
    if isinstance(transform, Spec):
        return _phrase(transform)
    groups = defaultdict(list)
    for channel, own in transform.items():
        groups[_transform(own)].append(channel)
    return " or ".join(f"{phrase} for {', '.join(channels)}" for phrase, channels in groups.items())


def _preparation(prepare: Prepare) -> Iterator[str]:
    if prepare.compensation != "none":
        whose = "their own file’s" if isinstance(prepare.compensation, str) else "one"
        yield f"compensated with {whose} spillover matrix"
    if prepare.gate:
        yield f"gated ({prepare.gate.population if isinstance(prepare.gate, Population) else prepare.gate.type})"
    yield "made Boolean at a threshold in each channel" if prepare.thresholds else _transform(prepare.transform)
    if prepare.standardize:
        yield "standardised by the cohort's mean and standard deviation"


def _summary(summary: SummarySpec, result: EventsResult) -> Iterator[str]:
    fitted = ""
    if result.frozen:
        fitted = ", as in a distances job" if result["spec"].get("job") else ", frozen in a reference"
    elif isinstance(summary, Binning) and summary.scope == "per_sample":
        fitted = ", fitted on that sample"
    elif isinstance(summary, Binning):
        fitted = ", fitted on all samples" + (" with each weighted equally" if summary.weighting == "equal" else "")
    yield f"Each sample was summarised by {_phrase(summary)}{fitted}."
    if summary.has_own_centres:
        yield "A bin's centre was the sample's own, shrunk to the pooled one as far as noise could explain."


def _recipe(result: EventsResult) -> Iterator[str]:
    recipe = RecipeParts.model_validate(result.frozen or result["spec"])
    yield f"Events were {', then '.join(_preparation(recipe.prepare))}."
    if depth := result["spec"].get("depth"):
        yield f"Up to {depth:,} events were drawn from each sample."
    if recipe.summary:
        yield from _summary(recipe.summary, result)
    if recipe.metric:
        yield f"Samples were compared by {_phrase(recipe.metric)}."


def _clustering(linkage: str) -> str:
    return f"The matrix was clustered by {linkage} linkage and ordinated by principal coordinates."


def _analysis(result: AnalysisResult) -> Iterator[str]:
    spec = result.request
    yield _clustering(spec.linkage)
    if result.permanova:
        strata = f" within levels of {spec.strata}" if spec.strata else ""
        yield f"Groups were tested by PERMANOVA with {spec.permutations:,} permutations{strata}."
        if result.group_allows_for_batch:
            yield f"The test of {spec.group} allowed for {spec.batch}."
        if spec.subject:
            yield f"Samples with the same {spec.subject} were not taken to be independent."


def _sentences(result: AnyResult) -> Iterator[str]:
    yield (
        f"{len(result.names):,} samples were analysed with cytodist {__version__} on {len(result.channels)} channels "
        f"({listed(result.channels, 60)})."
    )
    yield from _analysis(result) if isinstance(result, AnalysisResult) else _recipe(result)
    if isinstance(result, DistancesResult | DiversityResult) and result.diversity:
        names = (label(row["measure"]).replace("_", " ") for row in result.diversity)
        yield f"Diversity was measured on the same summaries as {', '.join(names)}."
    if isinstance(result, DistancesResult) and not result.against:
        yield _clustering("average")


def methods(result: AnyResult) -> str:
    return " ".join(_sentences(result))
