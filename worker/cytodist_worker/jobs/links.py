"""Which samples a job names. A purge of any of them deletes the job."""

from cytodist.pipeline import resolved
from cytodist.specs.prepare import Prepare
from cytodist_worker.records import jobs, samples
from cytodist_worker.records.transaction import Transaction


def named_in_thresholds(tx: Transaction, prepare: Prepare) -> list[str]:
    """Return the samples whose names a recipe gives thresholds for. They need not be among the job's own."""
    return samples.find_any(tx, (("name", name) for name in prepare.thresholds_by_sample))


def link_samples(tx: Transaction, id: str, job: resolved.ResolvedJob) -> None:
    read = {sample.id for sample in resolved.samples_read_by(job)}
    if isinstance(job, resolved.AnalysisJob):
        named = [each["sample"] for each in job.provenance["inputs"]]
    elif isinstance(job, resolved.RemovalJob):
        named = [job.member.id, *named_in_thresholds(tx, job.frozen.prepare)]
    else:
        named = named_in_thresholds(tx, job.cohort.preparation.spec)
    jobs.link_samples(tx, id, read, reads_events=True)
    jobs.link_samples(tx, id, set(named) - read, reads_events=False)
