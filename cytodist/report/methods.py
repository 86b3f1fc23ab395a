"""A paragraph that says what was done, from a result's resolved spec."""

from collections import defaultdict
from collections.abc import Iterator

from cytodist import __version__
from cytodist.bundle import Bundle
from cytodist.specs.labels import label
from cytodist.text.messages import listed

_SUMMARIES = {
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
}
_METRICS = {
    "emd": "the exact earth mover's distance with an L{ground_p} ground distance",
    "lp": "the L{p} distance",
    "correlation": "one minus Pearson's correlation",
    "robust_correlation": "one minus the correlation of low-rank and sparse parts (gamma {gamma})",
    "symmetric_kl": "the symmetric Kullback-Leibler divergence",
    "jensen_shannon": "the square root of the Jensen-Shannon divergence",
}
_TRANSFORMS = {
    "arcsinh": "transformed with arcsinh(x / {cofactor})",
    "logicle": "transformed with the logicle function (T {t}, W {w}, M {m}, A {a})",
    "log": "transformed with log10 (floor {floor})",
}


def _phrase(phrases: dict[str, str], spec: Bundle) -> str:
    shown = {name: f"{value:g}" if isinstance(value, float) else value for name, value in spec.items()}
    return phrases[spec["type"]].format(**shown) if spec["type"] in phrases else label(spec)


def _transform(transform: Bundle | str) -> str:
    if isinstance(transform, str):
        return "left on the scale of the files"
    if isinstance(transform.get("type"), str) and transform["type"] in _TRANSFORMS:
        return _phrase(_TRANSFORMS, transform)
    groups = defaultdict(list)
    for channel, own in transform.items():
        groups[_transform(own)].append(channel)
    return " or ".join(f"{phrase} for {', '.join(channels)}" for phrase, channels in groups.items())


def _preparation(prepare: Bundle) -> Iterator[str]:
    compensation = prepare["compensation"]
    if compensation != "none":
        yield f"compensated with {'one' if isinstance(compensation, dict) else 'their own file’s'} spillover matrix"
    if prepare["gate"]:
        yield f"gated ({prepare['gate'].get('population') or prepare['gate']['type']})"
    yield "made Boolean at a threshold in each channel" if prepare["thresholds"] else _transform(prepare["transform"])
    if prepare["standardize"]:
        yield "standardised by the cohort's mean and standard deviation"


def _sentences(kind: str, result: Bundle) -> Iterator[str]:
    spec, channels = result.get("frozen") or result["spec"], result["channels"]
    yield (
        f"{len(result['names']):,} samples were analysed with cytodist {__version__} on {len(channels)} channels "
        f"({listed(channels, 60)})."
    )
    if "prepare" in spec:
        yield f"Events were {', then '.join(_preparation(spec['prepare']))}."
    if depth := result["spec"].get("depth"):
        yield f"Up to {depth:,} events were drawn from each sample."
    if summary := spec.get("summary"):
        scopes = {"per_sample": ", fitted on that sample", "shared": ", fitted on all samples"}
        frozen = ", as in a distances job" if result["spec"].get("job") else ", frozen in a reference"
        fitted = frozen if "frozen" in result else scopes.get(summary.get("scope", ""), "")
        equal = " with each weighted equally" if "all" in fitted and summary["weighting"] == "equal" else ""
        yield f"Each sample was summarised by {_phrase(_SUMMARIES, summary)}{fitted}{equal}."
        if summary.get("scope") == "shared" and summary["center"] == "sample":
            yield "A bin's centre was the sample's own, shrunk to the pooled one as far as noise could explain."
    if metric := spec.get("metric"):
        yield f"Samples were compared by {_phrase(_METRICS, metric)}."
    if isinstance(result.get("diversity"), list):
        names = (label(row["measure"]).replace("_", " ") for row in result["diversity"])
        yield f"Diversity was measured on the same summaries as {', '.join(names)}."
    if kind == "analysis" or (kind == "distances" and "against" not in result):
        linkage = spec.get("linkage", "average")
        yield f"The matrix was clustered by {linkage} linkage and ordinated by principal coordinates."
    if result.get("permanova"):
        strata = f" within levels of {spec['strata']}" if spec["strata"] else ""
        yield f"Groups were tested by PERMANOVA with {spec['permutations']:,} permutations{strata}."
        if len(tests := result["permanova"]) == 2 and "unit" in tests["group"]:  # Release 0.1 tested each key alone.
            yield f"The test of {spec['group']} allowed for {spec['batch']}."
        if subject := spec.get("subject"):
            yield f"Samples with the same {subject} were not taken to be independent."


def methods(kind: str, result: Bundle) -> str:
    return " ".join(_sentences(kind, result))
