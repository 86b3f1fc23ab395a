"""A matrix of distances."""

from collections.abc import Sequence

import numpy as np

from cytodist.analysis.verdict import Yardstick
from cytodist.bundle import Bundle
from cytodist.errors import MeasureError
from cytodist.jobs.briefing import MAIN, check_pairwise, comparison_brief, measure_of
from cytodist.jobs.comparing import Comparing
from cytodist.jobs.measuring import Measuring
from cytodist.jobs.model import Brief, Catalog, Context, Phases, Stage
from cytodist.jobs.preparing import Preparing
from cytodist.jobs.sampling_noise import NoiseFloor
from cytodist.jobs.specimens import check_complete, joined, specimens
from cytodist.jobs.summarising import Summarising
from cytodist.limits import MOST_BINS
from cytodist.notices import Notice, notice_if
from cytodist.specs.jobs import DistancesSpec
from cytodist.specs.pairing import default_measures, joining_key

SMALLEST_COHORT = 10
"""With fewer samples, a real difference is too easily taken for a corruption."""


def brief(spec: DistancesSpec, catalog: Catalog) -> Brief:
    written = comparison_brief(spec, spec.samples + (spec.against or []), catalog)
    summary, metric = measure_of(spec, written)
    cells = len(spec.samples) * len(spec.against or spec.samples)
    catalog.limits.check("max_memory_bytes", 16 * cells, "The matrix would need about {} bytes")
    if spec.noise_floor or spec.against:
        check_pairwise(summary, metric, "a noise floor" if spec.noise_floor else "a rectangle (against)")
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
        self.summarising = summarising = Summarising(Preparing(brief, context), summary)
        key = joining_key(summary)
        self.tubes = specimens(brief.members, key) if key else {}
        count = len(self.tubes or spec.samples)
        columns = range(count, len(brief.members)) if spec.against else None
        self.comparing = Comparing(summarising, self.metric, range(count), columns, self._joined if key else None)
        on_few_bins = summary.form in ("shared_bins", "own_bins") and summarising.size <= MOST_BINS
        self.measuring = Measuring(summarising, default_measures(summary) if on_few_bins else [], count)
        self.noise = NoiseFloor(self.comparing, count if spec.noise_floor else 0, spec.seed)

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
        against = {"against": [m.id for m in others], "against_names": [m.name for m in others]} if others else {}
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
            mostly = (name for name, share in zip(names, result["robust"]["sparse_share"], strict=True) if share > 0.2)
            message = "Over a fifth of these samples was set aside as aberrant, which may hide a real difference"
            warnings += notice_if(mostly, "mostly_sparse", message)
        if self.brief.frozen:
            yardstick, members = Yardstick(self.context.library()), self.brief.members
            far = (m.name for k, m in enumerate(members) if yardstick.strays(self.summarising.summaries([k])[0]))
            warnings += notice_if(
                far, "outside_bins", "Distances understate samples with events far outside the frozen bins"
            )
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
        if self.spec.noise_floor:
            result["noise_floor"], warnings = self.noise.assemble()
            result["warnings"] += warnings
        return result


def phases(brief: Brief, context: Context) -> Phases:
    job = _Distances(brief, context)
    return [
        *job.summarising.preparing.phases(),
        *job.summarising.phases(),
        [job.comparing.stage(), job.noise.stage(), job.measuring.stage()],
        [Stage("assemble", 1, job.assemble, 2e-7 * job.comparing.pairs)],
    ]
