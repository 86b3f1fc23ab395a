"""Each sample's nearest members of a reference."""

import numpy as np

from cytodist.analysis.search import search, search_seconds
from cytodist.analysis.verdict import Yardstick, predict
from cytodist.bundle import Bundle
from cytodist.jobs.briefing import frozen_brief
from cytodist.jobs.model import Brief, Catalog, Context, Phases, Stage
from cytodist.jobs.preparing import Preparing
from cytodist.jobs.schedule import batches
from cytodist.jobs.summarising import Summarising
from cytodist.notices import notice_if
from cytodist.specs.jobs import NeighborsSpec


def brief(spec: NeighborsSpec, catalog: Catalog) -> Brief:
    written = frozen_brief(spec, spec.reference, spec.samples, catalog)
    found = len(spec.samples) * min(spec.k, written.library_size)
    catalog.limits.check("max_memory_bytes", 600 * found, "The result would need about {} bytes")
    return written


def phases(brief: Brief, context: Context) -> Phases:
    assert brief.frozen
    spec, summary, metric = NeighborsSpec.model_validate(brief.spec), brief.frozen.summary, brief.frozen.metric
    preparing = Preparing(brief, context)
    summarising = Summarising(preparing, summary)
    each = search_seconds(summary, metric, summarising.size, preparing.channels, brief.library_size, spec.k)
    runs = batches([each] * len(brief.members))

    def answer(k: int, yardstick: Yardstick) -> Bundle:
        library, [query] = context.library(), summarising.summaries([k])
        distances = search(library, query, spec.k)
        solved = np.flatnonzero(np.isfinite(distances))
        nearest = solved[np.argsort(distances[solved], kind="stable")[: spec.k]]
        members = [library.members[place] for place in nearest]
        neighbors = [
            {"sample": member.id, "name": member.name, "distance": distances[place]}
            for member, place in zip(members, nearest, strict=True)
        ]
        values = [context.metadata(member).get(spec.predict) for member in members] if spec.predict else []
        own = {"sample": brief.members[k].id, "name": brief.members[k].name, "neighbors": neighbors}
        return own | yardstick.judge(query, float(distances.min())) | predict(values) | {"solved": len(solved)}

    def run(task: int) -> Bundle:
        yardstick = Yardstick(context.library())
        return {"queries": [answer(k, yardstick) for k in runs[task]], "limit": yardstick.distance_limit}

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
        stats = {"pairs_solved": solved, "pairs_cached": 0, "summaries_cached": summarising.cached}
        return result | {"queries": queries, "distance_limit": outputs[0]["limit"], "stats": stats}

    return [
        *preparing.phases(),
        *summarising.phases(),
        [Stage("search", len(runs), run, each * len(brief.members))],
        [Stage("assemble", 1, assemble, 0)],
    ]
