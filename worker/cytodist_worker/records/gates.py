"""The records of gate files. A gate file's id comes from its content."""

from pydantic import BaseModel
from sqlalchemy import delete, insert

from cytodist.prepare.gate_files import Format
from cytodist_worker.records import blobs, listing
from cytodist_worker.records.listing import Page
from cytodist_worker.records.transaction import Transaction, checked_id, missing
from cytodist_worker.storage.schema import gates


class GateRecord(BaseModel):
    id: str
    name: str | None
    created: int
    format: Format
    populations: list[str]
    samples: list[str]
    """The samples that a workspace has gates for."""
    blob: str = ""


def existing(tx: Transaction, ids: list[str]) -> list[GateRecord]:
    return [GateRecord.model_validate_json(document) for [document] in listing.documents(tx, gates, ids)]


def get(tx: Transaction, id: str) -> GateRecord:
    if not (found := existing(tx, [checked_id("gate file", id)])):
        raise missing("gate file", id)
    return found[0]


def find(tx: Transaction, page: Page) -> list[GateRecord]:
    return existing(tx, listing.ids_at(listing.positions(tx, gates, (), page)))


def add(tx: Transaction, record: GateRecord) -> None:
    row = {"id": record.id, "position": listing.position_of(record), "record": record.model_dump_json().encode()}
    tx.connection.execute(insert(gates).values(project=tx.project, **row))


def remove(tx: Transaction, record: GateRecord) -> None:
    tx.connection.execute(delete(gates).where(tx.where(gates, id=record.id)))
    blobs.discard(tx, record.blob)
