"""Which samples a job names. A purge of any of them deletes the job."""

from cytodist.pipeline import resolved
from cytodist_worker.records import jobs
from cytodist_worker.records.transaction import Transaction


def threshold_names_of(job: resolved.ResolvedJob) -> list[str]:
    """Return the names that the job's recipe gives thresholds for. They need not be those of its own samples."""
    if isinstance(job, resolved.AnalysisJob):
        return []
    prepare = job.frozen.prepare if isinstance(job, resolved.RemovalJob) else job.cohort.preparation.spec
    return sorted(set(prepare.thresholds_by_sample) - {sample.id for sample in resolved.samples_read_by(job)})


def link_samples(tx: Transaction, id: str, job: resolved.ResolvedJob) -> None:
    if isinstance(job, resolved.AnalysisJob):
        jobs.link_samples(tx, id, (each["sample"] for each in job.provenance["inputs"]), reads_events=False)
    elif isinstance(job, resolved.RemovalJob):
        jobs.link_samples(tx, id, [job.member.id], reads_events=False)
    else:
        jobs.link_samples(tx, id, (sample.id for sample in resolved.samples_read_by(job)), reads_events=True)
