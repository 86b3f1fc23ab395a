"""A job's result as one HTML page that needs no network and runs no script."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cytodist.analysis.structure import dendrogram, ordination
from cytodist.bundle import Bundle
from cytodist.report import figures, tables
from cytodist.report.methods import methods
from cytodist.sample import Metadata

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
"""The page's content security policy."""

TITLES = {
    "distances": "Distances between samples",
    "diversity": "Diversity of samples",
    "explanation": "Why two samples differ",
    "neighbors": "Nearest members of a reference",
    "reference": "A new reference",
    "addition": "Samples added to a reference",
    "evaluation": "Candidate measures compared",
    "analysis": "Batch or biology",
}

pages = Environment(loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
pages.globals["policy"] = POLICY
pages.filters["cell"] = tables.cell


def render(kind: str, result: Bundle, metadata: Sequence[Metadata] = ()) -> str:
    """Render a result, given each sample's metadata. An analysis's result may be given its `matrix` too."""
    names, matrix = result["names"], result.get("matrix")
    traits = figures.traits(metadata)
    tree, axes = result.get("dendrogram"), result.get("ordination")
    if matrix is not None and not tree and "against" not in result and len(names) > 1 and np.isfinite(matrix).all():
        tree, axes = dendrogram(matrix, names, "average"), ordination(matrix, 2)
    colourings: Sequence[figures.Trait | None] = traits[:4]
    colourings = colourings or [None]
    view: dict[str, Any] = {
        "heat_map": None
        if matrix is None
        else figures.heat_map(matrix, names, result.get("against_names"), tree, traits),
        "scatters": [figures.scatter(axes, names, trait) for trait in colourings] if axes else [],
    }
    return pages.get_template("report.html").render(
        view,
        title=TITLES[kind],
        result=result,
        traits=traits,
        tables=tables.of(kind, result),
        methods=methods(kind, result),
    )
