"""A matrix of distances."""

from collections.abc import Sequence

import numpy as np

from cytodist.analysis.library import Library
from cytodist.bundle import Bundle
from cytodist.errors import MeasureError
from cytodist.limits import MAX_BINS
from cytodist.pipeline.briefing import MAIN, check_pairwise, comparison_brief, measure_of
from cytodist.pipeline.comparing import Comparing
from cytodist.pipeline.freezing import frozen_recipe, outside_warnings
from cytodist.pipeline.measuring import Measuring
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.specimens import check_complete, joined, specimens
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.jobs import DistancesSpec
from cytodist.specs.pairing import default_measures, is_pairwise, joining_key
from cytodist.text.messages import Notice, notice_if

SMALLEST_COHORT = 10
"""With fewer samples, a real difference is too easily taken for a corruption."""
MAX_ERASED = 0.08
"""Robust correlation warns once it sets aside this share of a sample, in parts that the other samples lack."""


def brief(spec: DistancesSpec, catalog: Catalog) -> Brief:
    written = comparison_brief(spec, spec.samples + (spec.against or []), catalog)
    summary, metric = measure_of(spec, written)
    cells = len(spec.samples) * len(spec.against or spec.samples)
    catalog.limits.check("max_memory_bytes", 16 * cells, "The matrix would need about {} bytes")
    if spec.noise_floor or spec.against:
        check_pairwise(summary, metric, "a noise floor" if spec.noise_floor else "a rectangle (against)")
    if spec.noise_floor is None:
        written.spec["noise_floor"] = summary.is_binned and is_pairwise(summary, metric)
    key = joining_key(summary)
    tubes = specimens(written.members, key) if key else {}
    if not metric.NEEDS_COHORT:
        check_complete(tubes, written.recipes[MAIN])
    elif (count := len(tubes or set(spec.samples))) < SMALLEST_COHORT:
        raise MeasureError(
            f"The metric {metric.type} needs at least {SMALLEST_COHORT} samples to tell a corruption from a real "
            f"difference, and there are {count}. Use correlation."
        )
    return written


class _Distances:
    def __init__(self, brief: Brief, context: Context) -> None:
        self.brief, self.context = brief, context
        self.spec = spec = DistancesSpec.model_validate(brief.spec)
        summary, self.metric = measure_of(spec, brief)
        preparing = Preparing(brief, context, depth=spec.depth, seed=spec.seed)
        floor_seed = spec.seed if spec.noise_floor else None
        self.summarising = summarising = Summarising(preparing, summary, self.metric, floor_seed=floor_seed)
        key = joining_key(summary)
        self.tubes = specimens(brief.members, key) if key else {}
        count = len(self.tubes or spec.samples)
        columns = range(count, len(brief.members)) if spec.against else None
        self.comparing = Comparing(summarising, self.metric, range(count), columns, self._joined if key else None)
        on_few_bins = summary.is_binned and summarising.size <= MAX_BINS
        self.measuring = Measuring(summarising, default_measures(summary) if on_few_bins else [], count)

    def _joined(self, places: Sequence[int]) -> list[Bundle]:
        tubes = list(self.tubes.values())
        return [joined(self.summarising.summaries(tubes[place])) for place in places]

    def _labels(self) -> Bundle:
        members, rows = self.brief.members, self.comparing.rows
        if self.tubes:
            ids = [[members[k].id for k in places] for places in self.tubes.values()]
            firsts = [places[0] for places in self.tubes.values()]
            return self.summarising.result(firsts) | {"names": list(self.tubes), "tubes": ids}
        others = members[rows.stop :]
        against: Bundle = (
            {"against": [m.id for m in others], "against_names": [m.name for m in others]} if others else {}
        )
        if others and self.spec.noise_floor:
            against["against_noise_floor"] = self.summarising.floors[rows.stop :]
        return self.summarising.result(rows) | against

    def _warnings(self, result: Bundle) -> list[Notice]:
        names, others = result["names"], result.get("against_names") or result["names"]
        undefined = np.argwhere(~np.isfinite(result["matrix"]))
        undefined = undefined if self.spec.against else undefined[undefined[:, 0] < undefined[:, 1]]
        pairs = (f"{names[i]} and {others[j]}" for i, j in undefined[:8])
        warnings = notice_if(
            pairs, "undefined_values", f"{len(undefined):,} pairs are null because {self.metric.UNDEFINED}"
        )
        if "robust" in result:
            shares = zip(names, result["robust"]["unique_share"], strict=True)
            erased = (f"{name} ({share:.0%})" for name, share in shares if share > MAX_ERASED)
            message = (
                "A part of these samples that the others lack was set aside as aberrant. If it is a real population, "
                "their distances are too small"
            )
            warnings += notice_if(erased, "mostly_sparse", message)
        if self.brief.frozen:
            warnings += outside_warnings(self.summarising)
        return warnings

    def assemble(self, _: int) -> Bundle:
        result = self._labels() | self.comparing.assemble()
        result["warnings"] += self._warnings(result)
        if "by_channel" in result:
            result["by_channel"] = dict(
                zip(result["channels"], np.moveaxis(result["by_channel"], 2, 0).copy(), strict=True)
            )
        if self.measuring.chosen:
            result["diversity"] = self.measuring.assemble()[0]
            result["warnings"] += self.measuring.count_warnings(result["events"])
        members = [member.model_copy(update={"metadata": {}}) for member in self.brief.members]
        frozen = frozen_recipe(self.summarising, self.metric)
        return result | {"library": Library("distances", frozen, self.summarising.model, members)}


def phases(brief: Brief, context: Context) -> Phases:
    job = _Distances(brief, context)
    return [
        *job.summarising.preparing.phases(),
        *job.summarising.phases(),
        [job.comparing.stage(), job.measuring.stage()],
        [Stage("assemble", 1, job.assemble, 2e-7 * job.comparing.pairs)],
    ]
