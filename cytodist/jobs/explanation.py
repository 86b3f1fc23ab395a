"""Why two samples differ, and whether that is more than counting noise."""

import numpy as np

from cytodist.analysis.explanation import largest_moves, marker_shares
from cytodist.bundle import Bundle
from cytodist.cloud import Cloud
from cytodist.errors import MeasureError
from cytodist.jobs.briefing import comparison_brief, measure_of
from cytodist.jobs.comparing import Comparing
from cytodist.jobs.model import Brief, Catalog, Context, Phases, Stage
from cytodist.jobs.preparing import Preparing
from cytodist.jobs.sampling_noise import NoiseFloor, random_split
from cytodist.jobs.schedule import batches
from cytodist.jobs.summarising import Summarising
from cytodist.metrics import emd
from cytodist.metrics.pairs import Pairs
from cytodist.names import without_metal
from cytodist.specs.jobs import ExplanationSpec
from cytodist.specs.metrics import Emd

P_VALUE_MEANS = (
    "Counting noise only: cells were permuted between the two samples, so technical replicates get the smallest "
    "value too. Claims about groups need PERMANOVA over samples."
)


def brief(spec: ExplanationSpec, catalog: Catalog) -> Brief:
    written = comparison_brief(spec, spec.samples, catalog)
    summary, metric = measure_of(spec, written)
    if not isinstance(metric, Emd) or summary.form == "marginals":
        raise MeasureError("An explanation reads a transport plan, so it needs emd on a binning, events or a density.")
    return written


def phases(brief: Brief, context: Context) -> Phases:
    spec = ExplanationSpec.model_validate(brief.spec)
    summary, metric = measure_of(spec, brief)
    assert isinstance(metric, Emd)
    preparing = Preparing(brief, context)
    summarising = Summarising(preparing, summary)
    comparing = Comparing(summarising, metric, range(2))
    noise = NoiseFloor(comparing, 2, spec.seed)
    seconds = [2 * sum(summarising.seconds) + comparing.pair_seconds] * spec.permutations
    runs = batches(seconds)

    def permute(task: int) -> Bundle:
        first, second = (preparing.prepared(k).cloud for k in (0, 1))
        both = Cloud(*(np.concatenate(parts) for parts in zip(first, second, strict=True)))
        count = int(first.weights.sum()) if first.counts_events else 0
        return {"values": np.array([random_split(comparing, both, count, [spec.seed, k]) for k in runs[task]])}

    def assemble(_: int) -> Bundle:
        result, p = summarising.result(), float(metric.ground_p)
        pair = Pairs(
            summary, summarising.model, preparing.channels, summarising.summaries([0, 1]), *np.array([[0], [1]])
        )
        moves = emd.moves(metric, summarising.model, *emd.point_sets(pair))
        floors, warnings = noise.assemble()
        permuted = np.concatenate(
            [context.output("permute", task)["values"] for task in range(len(runs))] or [[np.nan]]
        )
        as_far = np.where(np.isnan(permuted), np.nan, permuted >= moves.distance * (1 - 1e-9)).sum()
        names, markers = result["channels"], result["markers"]
        labels = [without_metal(marker or name) or name for name, marker in zip(names, markers, strict=True)]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = moves.distance / floors.mean()
        return (
            {"distance": moves.distance, "distance_over_noise": ratio}
            | result
            | {
                "noise_floor": floors.mean(),
                "noise_floors": floors,
                "p_value": (1 + as_far) / (1 + spec.permutations),
                "p_value_means": P_VALUE_MEANS,
                "markers": marker_shares(moves, p, names, markers),
                "moves": largest_moves(moves, p, labels if len(set(labels)) == len(labels) else names, spec.moves),
                "warnings": result["warnings"] + warnings,
            }
        )

    return [
        *preparing.phases(),
        *summarising.phases(),
        [noise.stage(), Stage("permute", len(runs), permute, sum(seconds))],
        [Stage("assemble", 1, assemble, comparing.pair_seconds)],
    ]
