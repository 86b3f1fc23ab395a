"""What jobs that make or use a frozen recipe have in common."""

from cytodist.analysis.library import FrozenRecipe
from cytodist.analysis.verdict import yardstick_of
from cytodist.pipeline.model import Brief, Context
from cytodist.pipeline.preparing import Preparing
from cytodist.pipeline.summarising import Summarising
from cytodist.specs.metrics import Metric
from cytodist.specs.summaries import Summary
from cytodist.text.messages import Notice, notice_if


def frozen_recipe(summarising: Summarising, metric: Metric) -> FrozenRecipe:
    """Return all that a job did to its samples, with nothing left to choose."""
    preparing = summarising.preparing
    markers_clash = any(warning.code == "markers_differ" for warning in preparing.recipe.warnings)
    return FrozenRecipe(
        prepare=preparing.resolved(),
        summary=summarising.fitting.resolved(),
        metric=metric,
        channels=preparing.recipe.names,
        markers=[None if markers_clash else marker for marker in preparing.recipe.markers],
        is_linear=preparing.recipe.is_linear,
        is_mass=preparing.recipe.is_mass,
    )


def summarising_as_members(brief: Brief, context: Context, summary: Summary, metric: Metric) -> Summarising:
    """Summarise samples with all that a library keeps of its members and needs of its queries."""
    return Summarising(Preparing(brief, context), summary, metric, floor_seed=0, with_levels=True)


def outside_warnings(summarising: Summarising) -> list[Notice]:
    """Name the samples that have events far outside a reference's bins."""
    yardstick, members = yardstick_of(summarising.context.library()), summarising.members
    far = (member.name for k, member in enumerate(members) if yardstick.strays(summarising.summaries([k])[0]))
    consequence = "" if summarising.spec.has_own_centres else ", so their distances are understated"
    return notice_if(far, "outside_bins", f"These samples have events far outside the frozen bins{consequence}")
