"""The library's public functions. Each does the work of one computing endpoint, in this process and with no server."""

from cytodist.analysis.library import Library
from cytodist.api.contrasts import contrast
from cytodist.api.jobs import analyse, distances, diversity, evaluate, explain
from cytodist.api.points import emd
from cytodist.api.preprocessing import preprocess
from cytodist.api.references import (
    build_reference,
    extend_reference,
    neighbors,
    rebuild_reference,
    remove_from_reference,
)
from cytodist.api.tables import save_tables
from cytodist.io.files import from_anndata, from_array, read
from cytodist.sample import Sample

__all__ = [
    "Library",
    "Sample",
    "analyse",
    "build_reference",
    "contrast",
    "distances",
    "diversity",
    "emd",
    "evaluate",
    "explain",
    "extend_reference",
    "from_anndata",
    "from_array",
    "neighbors",
    "preprocess",
    "read",
    "rebuild_reference",
    "remove_from_reference",
    "save_tables",
]
