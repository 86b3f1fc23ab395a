"""What the API shows of stored samples, gates, references and jobs."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from cytodist.errors import Problem
from cytodist.prepare.gate_files import Format
from cytodist.results import AnyResult
from cytodist.sample import Kind, Metadata
from cytodist.specs.jobs import JobKind
from cytodist.specs.recipe import FrozenRecipe
from cytodist.text.messages import Notice
from cytodist_worker.store.gates import GateRecord
from cytodist_worker.store.jobs import JobRecord
from cytodist_worker.store.project import Project
from cytodist_worker.store.references import ReferenceRecord
from cytodist_worker.store.samples import SampleRecord

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def _moment(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds / 1e6, UTC)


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
    sha256: str = Field(description="The SHA-256 hash of the uploaded file")
    created: datetime
    events: int
    channels: list[Channel]
    labels: list[str] = Field(description="The names of the text columns, which a label gate can use")
    weighted: bool
    has_spillover: bool
    instrument: str | None
    metadata: Metadata
    warnings: list[Notice]

    @classmethod
    def of(cls, record: SampleRecord) -> Self:
        header = record.header
        own = {
            "created": _moment(record.created),
            "labels": list(header.labels),
            "has_spillover": bool(header.spillover),
        }
        return cls.model_validate(dict(record) | dict(header) | own)


class GateFile(BaseModel):
    id: str
    name: str | None
    created: datetime
    format: Format
    populations: list[str]
    samples: list[str] = Field(description="The samples that a FlowJo workspace has gates for")

    @classmethod
    def of(cls, record: GateRecord) -> Self:
        return cls.model_validate(dict(record) | {"created": _moment(record.created)})


class Reference(BaseModel):
    id: str
    name: str
    created: datetime
    samples: list[str]
    subject: str | None = Field(description="The metadata key of the donor")
    frozen: FrozenRecipe

    @classmethod
    def of(cls, record: ReferenceRecord) -> Self:
        return cls.model_validate(dict(record) | {"created": _moment(record.created)})


class Progress(BaseModel):
    done: int
    total: int


JobResult = Annotated[AnyResult, Field(discriminator="kind")]


class Job(BaseModel):
    id: str
    kind: JobKind
    status: Status
    progress: Progress
    created: datetime
    ended: datetime | None
    error: Problem | None
    result: JobResult | None = Field(None, description="Null until the job has succeeded, and in lists of jobs")

    @classmethod
    def of(cls, project: Project, record: JobRecord) -> Self:
        """Describe a job without its result."""
        if record.ending:
            done: int | None = record.tasks if record.ending == "succeeded" else 0
        else:
            done = project.claims(record.id).progress()
        return cls(
            id=record.id,
            kind=record.kind,
            status=record.ending or ("queued" if done is None else "running"),
            progress=Progress(done=min(done or 0, record.tasks), total=record.tasks),
            created=_moment(record.created),
            ended=_moment(record.ended) if record.ended else None,
            error=record.error,
        )
