"""The secrets that sign each project's webhooks."""

import base64
import secrets

from sqlalchemy import insert, or_, select, update

from cytodist_worker.records import audit
from cytodist_worker.records.transaction import Transaction
from cytodist_worker.storage.files import now
from cytodist_worker.storage.schema import webhook_secrets


def add(tx: Transaction, secret: str | None = None) -> str:
    """Store a secret, by default a new one, and return it."""
    secret = secret or f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    tx.connection.execute(insert(webhook_secrets).values(project=tx.project, created=now(), secret=secret))
    return secret


def valid(tx: Transaction) -> list[str]:
    """Return the secrets that still sign, newest first."""
    is_valid = or_(webhook_secrets.c.expires.is_(None), webhook_secrets.c.expires > now())
    query = select(webhook_secrets.c.secret).where(tx.where(webhook_secrets), is_valid)
    return list(tx.connection.scalars(query.order_by(webhook_secrets.c.created.desc())))


def valid_or_new(tx: Transaction) -> list[str]:
    """Like `valid`, but make the project's first secret if it has none."""
    return valid(tx) or [add(tx)]


def rotate(tx: Transaction, overlap_hours: float) -> str:
    """Make a new secret. The older ones go on signing beside it for a while, so that a receiver can switch over."""
    end, expires = now() + int(overlap_hours * 3600e6), webhook_secrets.c.expires
    lasts_longer = or_(expires.is_(None), expires > end)
    tx.connection.execute(update(webhook_secrets).where(tx.where(webhook_secrets), lasts_longer).values(expires=end))
    audit.log(tx, "webhook_secret.rotate", tx.project)
    return add(tx)
