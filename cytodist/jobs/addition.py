"""Add members to a reference. Its recipe and bins stay as they are."""

from dataclasses import replace

import numpy as np

from cytodist.analysis.library import Library
from cytodist.analysis.search import search, search_seconds
from cytodist.analysis.verdict import Yardstick
from cytodist.bundle import Bundle
from cytodist.errors import NotFoundError
from cytodist.jobs.briefing import frozen_brief
from cytodist.jobs.model import Brief, Catalog, Context, Phases, Stage
from cytodist.jobs.preparing import Preparing
from cytodist.jobs.reference import check_library_size
from cytodist.jobs.summarising import Summarising
from cytodist.notices import notice_if
from cytodist.sample import Member
from cytodist.specs.jobs import AdditionSpec


def brief(spec: AdditionSpec, catalog: Catalog) -> Brief:
    written = frozen_brief(spec, spec.reference, list(dict.fromkeys(spec.samples)), catalog)
    check_library_size(written.library_size + len(written.members), 0, catalog)
    return written


def _extended(library: Library, members: list[Member], summaries: list[Bundle]) -> Library:
    """Add those that are not members yet, and keep every member's nearest distance exact."""
    known = {member.id for member in library.members}
    new = [k for k, member in enumerate(members) if member.id not in known]
    grown = replace(
        library,
        members=library.members + [members[k] for k in new],
        summaries=library.summaries + [summaries[k] for k in new],
        nearest=np.concatenate([library.nearest, np.full(len(new), np.inf)]),
    )
    hashes, old = np.array([member.hash for member in grown.members]), len(library.members)
    for k in range(old, len(hashes)):
        radii = np.where(np.arange(len(hashes)) < old, grown.nearest, 0)
        distances = search(grown, grown.summaries[k], 1, among=hashes != hashes[k], radii=radii)
        grown.nearest[:old] = np.minimum(grown.nearest[:old], distances[:old])
        grown.nearest[k] = distances.min()
    return grown


def phases(brief: Brief, context: Context) -> Phases:
    assert brief.frozen
    summary, metric, members = brief.frozen.summary, brief.frozen.metric, brief.members
    preparing = Preparing(brief, context)
    summarising = Summarising(preparing, summary)
    each = search_seconds(summary, metric, summarising.size, preparing.channels, brief.library_size + len(members))

    def add(library: Library | None) -> Library:
        if library is None:
            raise NotFoundError("The reference was deleted before the samples could be added.")
        return _extended(library, members, summarising.summaries(range(len(members))))

    def assemble(_: int) -> Bundle:
        result, yardstick = summarising.result(), Yardstick(context.library())
        far = (member.name for k, member in enumerate(members) if yardstick.strays(summarising.summaries([k])[0]))
        result["warnings"] += notice_if(
            far, "outside_bins", "These new members have events far outside the frozen bins"
        )
        return result | {"reference": context.keep_library(add)}

    seconds = 3 * each * len(members) + 5e-5 * brief.library_size
    return [*preparing.phases(), *summarising.phases(), [Stage("assemble", 1, assemble, seconds)]]
