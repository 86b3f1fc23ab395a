"""Every other reader, summary, metric, diversity measure and analysis, on one core, beside the plain way."""

import tempfile
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import flowio
import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform
from skbio import DistanceMatrix, TreeNode
from skbio.stats.distance import permanova
from skbio.stats.ordination import pcoa

import cytodist
from benchmarks import peers, plain
from benchmarks.harness import duration, prepared, public_cohort, public_files, require, row, table, timed
from benchmarks.jobs import spilled_fcs
from cytodist import measures, metrics, summaries
from cytodist.analysis import groups, structure
from cytodist.analysis.design import design_of
from cytodist.analysis.permanova import Permanova
from cytodist.metrics.pairs import Pairs, dense_weights
from cytodist.numeric.weighted_events import WeightedEvents, row_keys
from cytodist.specs.measures import MeasureSpec
from cytodist.specs.metrics import MetricSpec
from cytodist.specs.summaries import Binning, SummarySpec
from cytodist.summaries.pool import contribution, pooled
from cytodist.summaries.types import PointSet, as_point_set
from tests.samples import cohort

FCS_PEERS = {"FlowIO + NumPy": True, "the same without each channel's mean and range (no floor)": False}
SHAPES = [(8, 2000, 4), (8, 2000, 40), (8, 20_000, 4), (8, 20_000, 40)]


def spec(family, kind, **fields):
    return TypeAdapter(family).validate_python({"type": kind} | {k: v for k, v in fields.items() if v is not None})


def line(name, races):
    """Print the time and the ratio for each pair of functions, ours first."""
    times = [[timed(function, 0.05)[1] for function in race] for race in races]
    for best, race in zip(times, races, strict=True):
        if best[0] > best[1] / 1.5 and sum(best) < 5:  # Whichever runs first pays for fresh memory.
            best[:] = [min(seconds, timed(function, 0.1)[1]) for seconds, function in zip(best, race, strict=True)]
    require(name, "(no floor)" in name or all(theirs >= ours for ours, theirs in times))
    row(name, *(f"{duration(ours)}, {theirs / ours:.1f}x" for ours, theirs in times))


def summariser(kind, arrays):
    """Return a function that fits and summarises, as a job's stages do."""
    tubes = [WeightedEvents(points, np.ones(len(points)), row_keys(points, 0)) for points in arrays]
    summary = spec(
        SummarySpec, kind, outcomes=["y"] if "tree" in kind else None, complexity=0.001 if "tree" in kind else None
    )
    if isinstance(summary, Binning):  # The peers work out pooled centres only.
        summary = summary.model_copy(update={"center": "mean"})

    def work():
        model = None
        if summary.is_fitted:
            pool = pooled(
                (contribution(tube, None, 0) for tube in tubes),
                sum(map(len, arrays)),
                arrays[0].shape[1],
                weigh_equally=True,
            )
            model = summaries.fit(summary, pool._replace(outcomes=np.arange(len(arrays))[:, None] % 2 * 1.0))
        return summary, model, arrays[0].shape[1], [summaries.summarise(summary, model, tube) for tube in tubes]

    return work


def all_pairs(metric, summarised):
    count = len(summarised[-1])
    return metrics.compare(metric, Pairs(*summarised, *np.array(np.triu_indices(count, 1)), [2000] * count))


def compared(metric, summarise):
    return all_pairs(metric, summarise())


def fcs_race(paths, cofactor=150, describe=False):
    """Both read every file, then prepare each. The peer is told the channels and cofactor, which we work out."""
    columns = [k for k, channel in enumerate(cytodist.read(paths[0])[0].header.channels) if channel.kind == "marker"]
    return (
        lambda: prepared([cytodist.read(path)[0] for path in paths]),
        lambda: [peers.prepare(file, columns, cofactor, describe) for file in list(map(flowio.FlowData, paths))],
    )


def described(read, path):
    frame = read(path)
    return np.ascontiguousarray(frame), frame.agg(["mean", "min", "max"])


def readers(seed, folder):
    sizes, races = (2000, 50_000, 500_000), defaultdict(list)
    table("Readers: 12 channels", "Format; peer", *(f"{size:,} events" for size in sizes))
    for size in sizes:
        path, values = folder / str(size), next(cohort(seed, 1, size, 12))
        path.write_bytes(spilled_fcs(values))
        for name, describe in FCS_PEERS.items():
            races[f"8 FCS files, read and prepared; {name}"].append(fcs_race([path] * 8, describe=describe))
        frame = pd.DataFrame(150 * np.sinh(values)).add_prefix("M").round(3)
        for suffix, write, read in (("CSV", frame.to_csv, pd.read_csv), ("Parquet", frame.to_parquet, pd.read_parquet)):
            write(file := f"{path}.{suffix}", index=False)
            races[f"{suffix}, read and described; pandas"].append(
                (partial(cytodist.read, file), partial(described, read, file))
            )
    races["CSV, read and described; pandas"][0][0]()  # Imports polars.
    for name, race in races.items():
        line(name, race)
    real = {name: public_files(name) for name in ("krieg_pd1_cytof", "spectre_wnv_bm", "ot_activation_lsrii")}
    if all(real.values()):
        table("Readers: real cohorts", "Peer", *real)
        for peer, describe in FCS_PEERS.items():
            line(peer, [fcs_race(paths, 5 if "cytof" in name else 150, describe) for name, paths in real.items()])


def summaries_and_measures(cohorts):
    table("Summaries: fitted and applied to 8 samples", "Summary", *cohorts)
    for kind, peer in plain.SUMMARIES.items():
        inputs = [[1.0 * (a > 1.5) for a in arrays] if kind == "boolean" else arrays for arrays in cohorts.values()]
        line(kind, [(summariser(kind, arrays), lambda arrays=arrays, peer=peer: peer(arrays)) for arrays in inputs])
    for (kind, name, p), peer in plain.MEASURES.items():
        metric, inputs = spec(MetricSpec, name, p=p), [arrays[:3] for arrays in cohorts.values()]
        races = [(partial(compared, metric, summariser(kind, a)), lambda a=a, f=peer: f(a)) for a in inputs]
        line(f"{kind} with {f'L{p}' if p else name} (3 samples)", races)


def metrics_on_bins(seed):
    counts = (50, 500)
    table("Metrics: all pairs on 256 bins", "Metric", *(f"{count} samples" for count in counts))
    inputs = [summariser("sum_of_squares", list(cohort(seed, count, 2000, 4)))() for count in counts]
    for (name, p), peer in plain.METRICS.items():
        metric = spec(MetricSpec, name, p=p)
        races = [
            (lambda s=s, m=metric: all_pairs(m, s), lambda s=s, f=peer: f(dense_weights(s[-1], np.arange(256))))
            for s in inputs
        ]
        line(f"L{p}" if p else name, races)


def diversities(seed):
    table("Diversity: one sample", "Measure", "256 bins", "4,000 events x 8 channels")
    [values] = cohort(seed, 1, 4000, 8)
    summary, model, _, [binned] = summariser("sum_of_squares", [values])()
    inputs = [(summary, model, binned), (spec(SummarySpec, "events"), None, PointSet(values, np.full(4000, 1 / 4000)))]
    for name, peer in plain.DIVERSITIES.items():
        measure = spec(MeasureSpec, name)
        fitting = [(own, as_point_set(own[2], own[1])) for own in inputs if own[0].form in measure.FORMS]
        line(
            name, [(partial(measures.measure, measure, *own), partial(peer, s.points, s.weights)) for own, s in fitting]
        )


def analyses(seed):
    counts = (50, 1000)
    table("Analyses", "Analysis; peer", *(f"{count:,} samples" for count in counts))
    inputs = [(squareform(pdist(next(cohort(seed, 1, n, 8)), "cityblock")), np.arange(n) % 3) for n in counts]
    ways = {
        "Principal coordinates; scikit-bio": (
            lambda m, _: structure.ordination(m, 3),
            lambda m, _: pcoa(DistanceMatrix(m)),
        ),
        "PERMANOVA; scikit-bio": (
            lambda m, g: Permanova(m, design_of(g), 999, 0).p_value(),
            lambda m, g: permanova(DistanceMatrix(m), g),
        ),
        "Clustering with Newick; scikit-bio": (
            lambda m, g: structure.dendrogram(m, list(map(str, range(len(g)))), "average"),
            lambda m, g: str(
                TreeNode.from_linkage_matrix(linkage(squareform(m), "average"), list(map(str, range(len(g)))))
            ),
        ),
        "Assay variation; NumPy": (lambda m, g: groups.assay_variation(m, design_of(g), 999, 0), plain.assay_variation),
    }
    for name, functions in ways.items():
        line(name, [[lambda f=f, given=given: f(*given) for f in functions] for given in inputs])


def run(seed):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        readers(seed, Path(folder))
    cohorts = {f"{events:,} x {d}": list(cohort(seed, n, events, d)) for n, events, d in SHAPES}
    if krieg := public_cohort("krieg_pd1_cytof"):
        cohorts["Krieg (30 samples)"] = prepared(krieg)
    summaries_and_measures(cohorts)
    metrics_on_bins(seed)
    diversities(seed)
    analyses(seed)
