"""Sample names that a job or a reference holds because its recipe gives thresholds by name.

Such a name may be that of no sample yet, or of several. A purge erases it with the last sample that has or had it.
"""

from sqlalchemy import delete, insert, select

from cytodist_worker.records import jobs, references, samples
from cytodist_worker.records.jobs import JobFilter, JobRecord
from cytodist_worker.records.listing import Page
from cytodist_worker.records.references import ReferenceRecord
from cytodist_worker.records.samples import SampleRecord
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.schema import former_names

JOBS_AT_A_TIME = 1000


def jobs_with(tx: Transaction, name: str, limit: int = JOBS_AT_A_TIME) -> list[JobRecord]:
    return jobs.find(tx, JobFilter({("threshold_name", name)}), Page(limit))


def _references_with(tx: Transaction, name: str) -> list[ReferenceRecord]:
    return [record for record in references.all_of(tx) if name in record.frozen.prepare.thresholds_by_sample]


def remember(tx: Transaction, sample: SampleRecord) -> None:
    """Note the name of a sample that is being renamed or deleted, if a recipe has it. A later purge needs it."""
    if jobs_with(tx, sample.name, 1) or _references_with(tx, sample.name):
        tx.connection.execute(
            insert(former_names).values(project=tx.project, sample=sample.id, name=sample.name.encode())
        )


def _is_in_use(tx: Transaction, name: str) -> bool:
    former_holder = select(former_names.c.sample).where(tx.where(former_names, name=name.encode()))
    return bool(samples.find(tx, {("name", name)}, Page(1)) or tx.connection.scalar(former_holder))


def forget(tx: Transaction, sample: str) -> list[str]:
    """Drop a purged sample's names, and return those that no other sample has or had."""
    own = tx.where(former_names, sample=sample)
    names = {name.decode() for name in tx.connection.scalars(select(former_names.c.name).where(own))}
    tx.connection.execute(delete(former_names).where(own))
    return [name for name in names if not _is_in_use(tx, name)]


def remove_from_references(tx: Transaction, name: str) -> None:
    for record in _references_with(tx, name):
        frozen = record.frozen.model_copy(update={"prepare": record.frozen.prepare.without_thresholds_of(name)})
        references.save(tx, record.model_copy(update={"frozen": frozen}))
