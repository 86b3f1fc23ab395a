"""Take a member out of a reference. Its recipe and bins stay as they are."""

from cytodist.analysis.library import Library
from cytodist.errors import ConflictError, InputError
from cytodist.pipeline import estimates
from cytodist.pipeline.interfaces import Catalog, TaskInputs
from cytodist.pipeline.provenance import provenance_of
from cytodist.pipeline.resolved import JobOutput, RemovalJob
from cytodist.pipeline.schedule import Schedule
from cytodist.pipeline.stages.respacing import Respacing
from cytodist.results.references import RemovalResult
from cytodist.specs.jobs import RemovalSpec

LAST_MEMBER = "That is the reference's last member. Delete the reference instead."


def resolve(spec: RemovalSpec, catalog: Catalog) -> RemovalJob:
    library = catalog.outline(spec.reference)
    if spec.sample not in catalog.member_ids(spec.reference):
        raise InputError(f"The reference has no member '{spec.sample}'.")
    if library.size == 1:
        raise ConflictError(LAST_MEMBER)
    return RemovalJob(spec=spec, member=catalog.member(spec.sample), frozen=library.frozen, library_size=library.size)


def schedule(job: RemovalJob, inputs: TaskInputs) -> Schedule:
    def without_member(library: Library) -> Library:
        revised = library.without_member(job.member.id)
        if not revised.members:  # Other jobs have removed the others since this one was accepted.
            raise ConflictError(LAST_MEMBER)
        return revised

    costs = estimates.SummaryCosts(job.frozen.summary, len(job.frozen.channels), job.member.events)
    respacing = Respacing(inputs, without_member, 1, costs.search_seconds(job.frozen.metric, job.library_size))

    def assemble() -> JobOutput:
        revised = respacing.next_revision()
        result = RemovalResult(
            kind="removal",
            spec=job.spec.as_json(),
            samples=[job.member.id],
            names=[job.member.name],
            channels=job.frozen.channels,
            warnings=[],
            provenance=provenance_of([job.member], job.spec.reference, (revised or inputs.library()).revision),
            reference=job.spec.reference,
        )
        return JobOutput(result, library=revised)

    return Schedule(respacing.phases(), assemble, estimates.library_saving_seconds(job.library_size))
