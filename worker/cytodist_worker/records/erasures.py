"""The purges that have been asked for and are not finished."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.schema import erasures, installation


class Erasure(NamedTuple):
    project: str
    sample: str
    key: str | None
    """The id of the API key that asked for the purge."""
    round: int | None
    """Set once no record names the sample. Every host must then confirm this round."""


def pending(connection: Connection) -> list[Erasure]:
    return [Erasure(row.project, row.sample, row.key, row.round) for row in connection.execute(select(erasures))]


def any_pending(tx: Transaction, samples: Sequence[str]) -> bool:
    return not set(tx.connection.scalars(select(erasures.c.sample).where(tx.where(erasures)))).isdisjoint(samples)


def add(tx: Transaction, sample: str) -> None:
    tx.connection.execute(insert(erasures).values(project=tx.project, sample=sample, key=tx.key))


def latest_round(connection: Connection) -> int:
    return int(connection.execute(select(installation.c.erasure_round)).scalar_one())


def start_round(tx: Transaction, sample: str) -> int:
    tx.connection.execute(update(installation).values(erasure_round=installation.c.erasure_round + 1))
    round = latest_round(tx.connection)
    tx.connection.execute(update(erasures).where(tx.where(erasures, sample=sample)).values(round=round))
    return round


def remove(tx: Transaction, erasure: Erasure) -> bool:
    """Return False if another process has finished the erasure already."""
    own = tx.where(erasures, sample=erasure.sample, round=erasure.round)
    return tx.connection.execute(delete(erasures).where(own)).rowcount > 0
