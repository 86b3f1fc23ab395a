"""Why two samples differ, and whether that is more than counting noise."""

import numpy as np

from cytodist import summaries
from cytodist.analysis.explanation import largest_moves, marker_shares
from cytodist.analysis.noise import distance_between, split_distance
from cytodist.bundle import Bundle
from cytodist.errors import InputError, MeasureError
from cytodist.metrics import emd
from cytodist.metrics.pairs import Pairs
from cytodist.numeric.weighted_events import WeightedEvents
from cytodist.pipeline.briefing import comparison_brief, describe, frozen_brief, measure_of
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.schedule import batches, side_by_side
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.jobs import ExplanationSpec
from cytodist.specs.metrics import Emd
from cytodist.specs.summaries import SumOfSquares, Supervised
from cytodist.summaries.pool import alone
from cytodist.text.messages import quoted
from cytodist.text.names import short_name

P_VALUE_MEANS = (
    "Counting noise only: cells were permuted between the two samples, so technical replicates get the smallest "
    "value too. Claims about groups need PERMANOVA over samples."
)


def _brief_within(spec: ExplanationSpec, job: str, catalog: Catalog) -> Brief:
    """Brief the explanation of one pair of a distances job. That job's depth and seed are the defaults."""
    result, samples = catalog.distances(job), describe(spec.samples, catalog)
    compared = {*result["samples"], *result.get("against", ())}
    if others := [sample.member.name for sample in samples if sample.member.id not in compared]:
        raise InputError(f"The distances job did not compare {quoted(others)}. Explain two of its samples.")
    inherited = {name: result["spec"].get(name) for name in {"depth", "seed"} - spec.model_fields_set}
    return frozen_brief(spec.model_copy(update=inherited), catalog.frozen_of(job), samples, catalog)


def brief(spec: ExplanationSpec, catalog: Catalog) -> Brief:
    written = _brief_within(spec, spec.job, catalog) if spec.job else comparison_brief(spec, spec.samples, catalog)
    summary, metric = measure_of(spec, written)
    if not isinstance(metric, Emd) or summary.form == "marginals":
        raise MeasureError("An explanation reads a transport plan, so it needs emd on a binning, events or a density.")
    return written


class _PermutationTest:
    """Deals the cells of two samples out again at random, and compares the parts.

    Bins that were fitted on the two samples follow their chance differences, which the random parts do not share.
    So the test has bins of its own, fitted on the merged cells with no regard to where each came from.
    """

    def __init__(self, summarising: Summarising, metric: Emd, spec: ExplanationSpec) -> None:
        self.preparing, self.context = summarising.preparing, summarising.context
        self.metric, self.spec, summary = metric, spec, summarising.spec
        self.summary = SumOfSquares(center=summary.center) if isinstance(summary, Supervised) else summary
        self._reading = float(summarising.seconds.sum())
        self._each = 2 * self._reading + metric.pair_seconds(self.summary, summarising.size, summarising.channels)
        self._runs = batches([self._each] * spec.permutations)

    def _clouds(self) -> tuple[WeightedEvents, WeightedEvents, WeightedEvents]:
        first, second = (self.preparing.prepared(k).cloud for k in (0, 1))
        return first, second, WeightedEvents(*(np.concatenate(parts) for parts in zip(first, second, strict=True)))

    def _fit(self, _: int) -> Bundle:
        """Return the test's bins, with the samples' own distance on them as `observed`."""
        (first, second, both), summary = self._clouds(), self.summary
        model = summaries.fit(summary, alone(both, getattr(summary, "bins", 0), 0)) if summary.is_fitted else {}
        return model | {"observed": distance_between(summary, self.metric, model, first, second)}

    def _permute(self, task: int) -> Bundle:
        """Tell which permutations are as far apart as the samples. NaN if the weights are shares."""
        (first, _, both), model = self._clouds(), dict(self.context.output("merge", 0))
        observed, count = model.pop("observed"), int(first.weights.sum())
        seeds = ([self.spec.seed, k] for k in self._runs[task])
        permuted = np.array([split_distance(self.summary, self.metric, model, both, count, seed) for seed in seeds])
        return {"as_far": np.where(np.isnan(permuted), np.nan, permuted >= observed * (1 - 1e-9))}

    def phases(self) -> Phases:
        return [
            [Stage("merge", 1 if self._runs else 0, self._fit, 3 * self._reading)],
            [Stage("permute", len(self._runs), self._permute, self._each * self.spec.permutations)],
        ]

    def p_value(self) -> float:
        as_far = sum(self.context.output("permute", task)["as_far"].sum() for task in range(len(self._runs)))
        return float(1 + as_far) / (1 + self.spec.permutations) if self._runs else np.nan


def phases(brief: Brief, context: Context) -> Phases:
    spec = ExplanationSpec.model_validate(brief.spec)
    summary, metric = measure_of(spec, brief)
    assert isinstance(metric, Emd)
    preparing = Preparing(brief, context, depth=spec.depth, seed=spec.seed)
    summarising = Summarising(preparing, summary, metric, floor_seed=spec.seed)
    test = _PermutationTest(summarising, metric, spec)

    def assemble(_: int) -> Bundle:
        result, p, floors = summarising.result(), float(metric.ground_p), np.array(summarising.floors)
        pair = Pairs(
            summary, summarising.model, preparing.channels, summarising.summaries([0, 1]), *np.array([[0], [1]])
        )
        moves = emd.moves(metric, summarising.model, *emd.point_sets(pair))
        names, markers = result["channels"], result["markers"]
        labels = list(map(short_name, names, markers))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = moves.distance / floors.mean()
        return (
            {"distance": moves.distance, "distance_over_noise": ratio}
            | result
            | {
                "noise_floor": floors.mean(),
                "noise_floors": floors,
                "p_value": test.p_value(),
                "p_value_means": P_VALUE_MEANS,
                "markers": marker_shares(moves, p, names, markers),
                "moves": largest_moves(moves, p, labels if len(set(labels)) == len(labels) else names, spec.moves),
            }
        )

    return [
        *preparing.phases(),
        *side_by_side([summarising.phases(), test.phases()]),
        [Stage("assemble", 1, assemble, metric.pair_seconds(summary, summarising.size, preparing.channels))],
    ]
