"""A job's result as one HTML page that needs no network and runs no script."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from cytodist.analysis.structure import dendrogram, ordination
from cytodist.numeric.arrays import Floats
from cytodist.report import figures
from cytodist.report.methods import methods
from cytodist.results import AnalysisResult, AnyResult, DistancesResult
from cytodist.results.analysis import Dendrogram, Ordination
from cytodist.sample import Metadata
from cytodist.specs.jobs import JobKind
from cytodist.tables.shown import cell, shown_tables

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
"""The page's content security policy."""
MAX_SCATTER_PLOTS = 4

TITLES: dict[JobKind, str] = {
    "distances": "Distances between samples",
    "diversity": "Diversity of samples",
    "explanation": "Why two samples differ",
    "neighbors": "Nearest members of a reference",
    "reference": "A new reference",
    "addition": "Samples added to a reference",
    "removal": "A member removed from a reference",
    "evaluation": "Candidate measures compared",
    "analysis": "Batch or biology",
    "preparation": "Prepared events",
    "contrast": "Which cells differ",
}

pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
pages.globals["policy"] = POLICY
pages.filters["cell"] = cell


def _structure(result: AnyResult) -> tuple[Dendrogram | None, Ordination | None]:
    """Return the dendrogram and the principal coordinates to draw, or None for each if there are none.

    An analysis has its own. For a distances job they are computed here, if its matrix is square and has no nulls.
    """
    if isinstance(result, AnalysisResult):
        return result.dendrogram, result.ordination
    if not isinstance(result, DistancesResult) or not result.can_be_clustered:
        return None, None
    return dendrogram(result.matrix, result.names, "average"), ordination(result.matrix, 2)


def render(result: AnyResult, metadata: Sequence[Metadata] = (), analysed_matrix: Floats | None = None) -> str:
    """Render a result as HTML, given each sample's metadata.

    For an analysis, pass the distances that it analysed as `analysed_matrix` to get a heat map of them.
    """
    traits, (tree, coordinates) = figures.traits(metadata), _structure(result)
    matrix, against = (result.matrix, result.against_names) if result.kind == "distances" else (analysed_matrix, None)
    colourings: Sequence[figures.Trait | None] = traits[:MAX_SCATTER_PLOTS]
    return pages.get_template("report.html").render(
        title=TITLES[result.kind],
        result=result,
        traits=traits,
        heat_map=None if matrix is None else figures.heat_map(matrix, result.names, against, tree, traits),
        scatters=[figures.scatter(coordinates, result.names, trait) for trait in colourings or [None] if coordinates],
        tables=shown_tables(result),
        methods=methods(result),
    )
