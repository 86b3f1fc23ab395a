"""The idempotency keys of uploads. A job's key is in the job's own record, and so lasts as long as the job."""

from pydantic import BaseModel
from sqlalchemy import insert, select

from cytodist.errors import ConflictError
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.schema import upload_requests


class UploadRequest(BaseModel):
    request: str
    """A hash of the request."""
    samples: list[str]


def check_retry(first: str, again: str) -> None:
    """Refuse a key that comes back with another request. Both requests are given as hashes."""
    if first != again:
        raise ConflictError("This Idempotency-Key was used for a different request. Use a new key.")


def existing(tx: Transaction, idempotency: str) -> UploadRequest | None:
    query = select(upload_requests.c.record).where(tx.where(upload_requests, idempotency=idempotency))
    document = tx.connection.scalar(query)
    return UploadRequest.model_validate_json(document) if document else None


def add(tx: Transaction, idempotency: str, request: UploadRequest) -> None:
    row = {"project": tx.project, "idempotency": idempotency, "record": request.model_dump_json().encode()}
    tx.connection.execute(insert(upload_requests), row)
