"""What the API shows of stored samples, gates, references and jobs."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

from pydantic import BaseModel, Field

from cytodist.errors import Problem
from cytodist.prepare.gate_files import Format
from cytodist.results import AnyResult
from cytodist.sample import Kind, Metadata
from cytodist.specs.jobs import JobKind
from cytodist.specs.recipe import FrozenRecipe
from cytodist.text.messages import Notice
from cytodist_worker.records import references
from cytodist_worker.records.gates import GateRecord
from cytodist_worker.records.jobs import Delivery, JobRecord, Status
from cytodist_worker.records.references import ReferenceRecord
from cytodist_worker.records.samples import StoredSample
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.settings import Settings

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def microseconds_of(given: datetime) -> int:
    """Undo `moment`. A time without a zone is in UTC, and one before 1970 gives 0."""
    return max(0, (given.replace(tzinfo=given.tzinfo or UTC) - _EPOCH) // _MICROSECOND)


class Channel(BaseModel, from_attributes=True):
    name: str
    marker: str | None
    kind: Kind
    mean: float | None = Field(description="The mean of the linear, uncompensated values")


class Sample(BaseModel):
    id: str
    name: str
    external_id: str | None
    file: str | None
    sha256: str = Field(description="The hash of the uploaded file")
    created: datetime
    events: int
    channels: list[Channel]
    labels: list[str] = Field(description="The text columns, which can be gated on")
    weighted: bool
    has_spillover: bool
    instrument: str | None
    metadata: Metadata
    warnings: list[Notice]

    @classmethod
    def of(cls, sample: StoredSample) -> Self:
        record, header = sample
        own = {
            "created": moment(record.created),
            "labels": list(header.labels),
            "has_spillover": bool(header.spillover),
            "warnings": header.warnings + record.warnings,
        }
        return cls.model_validate(vars(record) | vars(header) | own)


class GateFile(BaseModel):
    id: str
    name: str | None
    created: datetime
    format: Format
    populations: list[str]
    samples: list[str] = Field(description="The samples that a workspace has gates for")

    @classmethod
    def of(cls, record: GateRecord) -> Self:
        return cls.model_validate(dict(record) | {"created": moment(record.created)})


class Revision(BaseModel):
    revision: int
    created: datetime
    members: int


class Reference(BaseModel):
    id: str
    name: str
    created: datetime
    revision: int = Field(description="The revision whose members are shown. By default that is the latest.")
    samples: list[str]
    subject: str | None = Field(description="The metadata key of the donor")
    frozen: FrozenRecipe

    @classmethod
    def of(cls, tx: Transaction, record: ReferenceRecord, revision: int) -> Self:
        members = [member.sample for member in references.members_of(tx, record.id, revision)]
        own = {"created": moment(record.created), "revision": revision, "samples": members}
        return cls.model_validate(dict(record) | own)


class Progress(BaseModel):
    done: int
    total: int


JobResult = Annotated[AnyResult, Field(discriminator="kind")]


class Job(BaseModel):
    id: str
    kind: JobKind
    name: str | None
    metadata: Metadata
    status: Status
    progress: Progress
    created: datetime
    ended: datetime | None
    expires: datetime | None = Field(description="When the job will be deleted. Null if it is kept, or has not ended.")
    webhook: Delivery | None
    error: Problem | None
    result: JobResult | None = Field(None, description="Null until the job has succeeded, and in lists of jobs")

    @classmethod
    def of(cls, record: JobRecord, settings: Settings) -> Self:
        """Describe a job without its result."""
        expires = record.expires(settings.keep_jobs_days)
        return cls(
            id=record.id,
            kind=record.kind,
            name=record.name,
            metadata=record.metadata,
            status=record.status,
            progress=Progress(done=record.done, total=record.tasks),
            created=moment(record.created),
            ended=moment(record.ended) if record.ended else None,
            expires=moment(expires) if expires else None,
            webhook=record.webhook,
            error=record.error,
        )
