"""Add members to a reference. Its recipe and bins stay as they are."""

from cytodist.analysis.library import Library
from cytodist.analysis.search import search_seconds
from cytodist.analysis.spacing import extended
from cytodist.bundle import Bundle
from cytodist.errors import NotFoundError
from cytodist.metadata import values_of
from cytodist.pipeline.briefing import reference_brief
from cytodist.pipeline.freezing import outside_warnings, summarising_as_members
from cytodist.pipeline.model import Brief, Catalog, Context, Phases, Stage
from cytodist.pipeline.reference import check_library_size
from cytodist.specs.jobs import AdditionSpec


def brief(spec: AdditionSpec, catalog: Catalog) -> Brief:
    written = reference_brief(spec, spec.reference, list(dict.fromkeys(spec.samples)), catalog)
    check_library_size(written, written.library_size + len(written.members), catalog)
    if subject := catalog.outline(spec.reference).subject:
        values_of(written.members, subject)
    return written


def phases(brief: Brief, context: Context) -> Phases:
    assert brief.frozen
    summary, metric, members = brief.frozen.summary, brief.frozen.metric, brief.members
    summarising = summarising_as_members(brief, context, summary, metric)
    each = search_seconds(summary, metric, summarising.size, summarising.channels, brief.library_size + len(members))

    def add(library: Library | None) -> Library:
        if library is None:
            raise NotFoundError("The reference was deleted before the samples could be added.")
        return extended(library, members, summarising.summaries(range(len(members))))

    def assemble(_: int) -> Bundle:
        result = summarising.result()
        result["warnings"] += outside_warnings(summarising)
        return result | {"reference": context.keep_library(add)}

    seconds = 4 * each * len(members) + 5e-5 * brief.library_size
    return [*summarising.preparing.phases(), *summarising.phases(), [Stage("assemble", 1, assemble, seconds)]]
