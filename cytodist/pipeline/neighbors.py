"""Each sample's nearest members of a reference."""

import numpy as np

from cytodist.analysis.search import search, search_seconds
from cytodist.analysis.verdict import library_warnings, predict, yardstick_of
from cytodist.bundle import Bundle
from cytodist.errors import PreparationError
from cytodist.metadata import check_spellings, value_of
from cytodist.pipeline.briefing import reference_brief
from cytodist.pipeline.freezing import summarising_as_members
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.schedule import batches
from cytodist.prepare.steps import Tally
from cytodist.specs.jobs import NeighborsSpec
from cytodist.text.messages import Notice, notice_if

NO_DRIFT = Notice(
    code="no_drift",
    message="Drift is null, because the reference has only one distinct member, or was built by cytodist 0.1 "
    "and must be rebuilt to have it.",
)


def brief(spec: NeighborsSpec, catalog: Catalog) -> Brief:
    written = reference_brief(spec, spec.reference, spec.samples, catalog)
    found = len(spec.samples) * min(spec.k, written.library_size)
    catalog.limits.check("max_memory_bytes", 600 * found, "The result would need about {} bytes")
    return written


def phases(brief: Brief, context: Context) -> Phases:
    assert brief.frozen
    spec, summary, metric = NeighborsSpec.model_validate(brief.spec), brief.frozen.summary, brief.frozen.metric
    summarising = summarising_as_members(brief, context, summary, metric)
    preparing = summarising.preparing
    each = search_seconds(summary, metric, summarising.size, preparing.channels, brief.library_size, spec.k)
    runs = batches([each] * len(brief.members))

    def answer(k: int) -> Bundle:
        library, [query] = context.library(), summarising.summaries([k])
        if library.has_members_of_format_1 and Tally(*query["counts"]).matrices_skipped:
            raise PreparationError(
                f"'{brief.members[k].name}' is compensated already. The reference was built by cytodist 0.1, which "
                "compensated such files twice, so the two cannot be compared. Build the reference anew."
            )
        distances = search(library, query, spec.k)
        solved = np.flatnonzero(np.isfinite(distances))
        nearest = solved[np.argsort(distances[solved], kind="stable")[: spec.k]]
        members = [library.members[place] for place in nearest]
        neighbors = [
            {"sample": member.id, "name": member.name, "distance": distances[place]}
            for member, place in zip(members, nearest, strict=True)
        ]
        values = [value_of(context.metadata(member), spec.predict) for member in members] if spec.predict else []
        check_spellings(filter(None, values), spec.predict or "")
        own = {"sample": brief.members[k].id, "name": brief.members[k].name, "neighbors": neighbors}
        verdict = yardstick_of(library).judge(query, float(distances.min()))
        return own | verdict | predict(values) | {"solved": len(solved)}

    def run(task: int) -> Bundle:
        yardstick = yardstick_of(context.library())
        limits = {"distance_limit": yardstick.distance_limit, "drift_limit": yardstick.drift.limit}
        return {"queries": [answer(k) for k in runs[task]], "limits": limits}

    def assemble(_: int) -> Bundle:
        result, outputs = summarising.result(), [context.output("search", task) for task in range(len(runs))]
        queries = [dict(query) for output in outputs for query in output["queries"]]
        solved = sum(query.pop("solved") for query in queries)
        selves = (q["name"] for q in queries if any(near["sample"] == q["sample"] for near in q["neighbors"]))
        unknown = (q["name"] for q in queries if spec.predict and q["prediction"] is None)
        unlike = (q["name"] for q in queries if spec.predict and q["unlike_any"])
        result["warnings"] += [
            *notice_if(selves, "own_neighbor", "These are members of the reference, and so their own neighbours"),
            *notice_if(unknown, "no_prediction", f"No neighbour has the metadata key '{spec.predict}' for"),
            *notice_if(unlike, "unlike_any", "Do not rely on the prediction for a sample that is unlike any member"),
        ]
        result["warnings"] += library_warnings(context.library())
        result["warnings"] += [NO_DRIFT] if queries[0]["drift"] is None else []
        stats = {"pairs_solved": solved, "pairs_cached": 0, "pairs_reused": 0, "summaries_cached": summarising.cached}
        return result | {"queries": queries, **outputs[0]["limits"], "stats": stats}

    return [
        *preparing.phases(),
        *summarising.phases(),
        [Stage("search", len(runs), run, each * len(brief.members))],
        [Stage("assemble", 1, assemble, 0)],
    ]
