"""Each sample's diversity."""

from cytodist.bundle import Bundle
from cytodist.measures.subject import check_pairwise
from cytodist.pipeline.briefing import MAIN, check_summary, describe, recipe_for, written
from cytodist.pipeline.measuring import Measuring, visits_pairs
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.jobs import DiversitySpec
from cytodist.specs.pairing import chosen_measures


def brief(spec: DiversitySpec, catalog: Catalog) -> Brief:
    chosen = chosen_measures(spec.summary, spec.measures)
    samples = describe(spec.samples, catalog)
    recipe = recipe_for(spec.prepare, samples, catalog)
    job = written(spec, samples, {MAIN: recipe}, measures=chosen)
    check_summary(spec.summary, job.members, recipe)
    shrinks = spec.depth or spec.prepare.gate or spec.prepare.thresholds or recipe.is_boolean
    if any(map(visits_pairs, chosen)) and spec.summary.form == "events" and not shrinks:
        check_pairwise(spec.summary.size(max(member.events for member in job.members), len(recipe.names)))
    return job


def phases(brief: Brief, context: Context) -> Phases:
    spec = DiversitySpec.model_validate(brief.spec)
    preparing = Preparing(brief, context, depth=spec.depth, seed=spec.seed)
    summarising = Summarising(preparing, spec.summary)
    measuring = Measuring(summarising, spec.measures or [], len(brief.members))

    def assemble(_: int) -> Bundle:
        result = summarising.result()
        result["diversity"], warnings = measuring.assemble()
        result["warnings"] += warnings + measuring.count_warnings(result["events"])
        return result | {"stats": {"summaries_cached": summarising.cached}}

    return [*preparing.phases(), *summarising.phases(), [measuring.stage()], [Stage("assemble", 1, assemble, 0)]]
