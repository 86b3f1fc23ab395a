"""Tell a LIMS that its job has ended, as the Standard Webhooks specification says."""

import logging
import ssl
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import httpx
import orjson
from pydantic import BaseModel, Field
from sqlalchemy import Connection
from standardwebhooks import Webhook

from cytodist.errors import InputError
from cytodist.sample import Metadata
from cytodist.specs.jobs import JobKind
from cytodist_worker.backend import Project
from cytodist_worker.logs import event
from cytodist_worker.records import jobs, webhook_secrets
from cytodist_worker.records.jobs import Delivery, Ending, JobRecord
from cytodist_worker.settings import Settings
from cytodist_worker.storage import schema
from cytodist_worker.storage.files import now

RETRY_SECONDS = (1, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)
TIMEOUT_SECONDS = 10


class EndedJob(BaseModel):
    id: str
    kind: JobKind
    status: Ending
    location: str = Field(description="The job's path")
    name: str | None
    metadata: Metadata = Field(description="The job's own metadata")


class WebhookBody(BaseModel):
    """A webhook names its job, and holds nothing of the job's samples."""

    type: str = Field(description="job.succeeded, job.failed or job.cancelled")
    timestamp: datetime = Field(description="When the job ended")
    data: EndedJob


class _Failure(NamedTuple):
    cause: str
    is_final: bool = False


def is_allowed(url: str, settings: Settings) -> bool:
    """Tell whether the operator has listed a URL's host. httpx parses it, since httpx is what will send to it."""
    try:
        parsed = httpx.URL(url)
        host = f"[{parsed.host}]" if ":" in parsed.host else parsed.host
    except (httpx.InvalidURL, UnicodeError):
        return False
    port = parsed.port or {"http": 80, "https": 443}.get(parsed.scheme)
    listed = {entry.strip().lower() for entry in settings.webhook_hosts.split(",")} - {""}
    return parsed.scheme in ("http", "https") and not parsed.userinfo and bool({host, f"{host}:{port}"} & listed)


def check_callback(url: str | None, settings: Settings) -> None:
    if url is not None and not is_allowed(url, settings):
        raise InputError(
            "callback_url must be an http or https URL, without a password, on a host that the operator has listed "
            "in CYTODIST_WEBHOOK_HOSTS."
        )


@cache
def trusted_authorities() -> ssl.SSLContext:
    """Return the certificates to trust: those in SSL_CERT_FILE or SSL_CERT_DIR if set, or else the usual ones."""
    return httpx.create_ssl_context(trust_env=True)


def _secrets_of(project: Project) -> list[str]:
    if project.settings.webhook_secrets:
        return project.settings.webhook_secrets
    with project.writing() as tx:
        return webhook_secrets.valid_or_new(tx)


def _send(project: Project, job: JobRecord) -> _Failure | None:
    """Post the webhook once."""
    if not job.callback_url or not is_allowed(job.callback_url, project.settings):
        return _Failure("The receiver's host is no longer in CYTODIST_WEBHOOK_HOSTS.", is_final=True)
    assert job.ended
    sent, id = datetime.now(UTC), f"msg_{job.id}_{job.ended}"
    data = EndedJob.model_validate(dict(job) | {"location": f"{project.settings.root_path}/v1/jobs/{job.id}"})
    ended = datetime.fromtimestamp(job.ended / 1e6, UTC)
    body = orjson.dumps(WebhookBody(type=f"job.{job.status}", timestamp=ended, data=data).model_dump())
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(sent.timestamp())),
        "webhook-signature": " ".join(Webhook(secret).sign(id, sent, body.decode()) for secret in _secrets_of(project)),
    }
    try:
        with httpx.stream(
            "POST",
            job.callback_url,
            content=body,
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            follow_redirects=False,
            verify=trusted_authorities(),
            trust_env=False,
        ) as response:
            status = response.status_code
    except httpx.HTTPError as error:
        event("webhook not delivered", logging.WARNING, job_id=job.id, cause=type(error).__name__)
        return _Failure(f"{type(error).__name__}: {error}")
    event("webhook sent", job_id=job.id, status=status)
    if httpx.codes.is_success(status):
        return None
    return _Failure(f"The receiver answered {status}.", is_final=status == httpx.codes.GONE)


def due_jobs(connection: Connection, limit: int) -> list[JobRecord]:
    return jobs.matching(connection, schema.jobs.c.webhook_due <= now(), limit=limit)


def deliver(project: Project, id: str) -> None:
    """Send a job's webhook if its time has come. It may arrive more than once."""
    with project.writing() as tx:
        job = jobs.existing(tx, id)
        if not (job and job.webhook_due and job.webhook_due <= now()):
            return
        job.webhook_due = now() + 2 * TIMEOUT_SECONDS * 10**6  # If this process dies, another sends it then.
        jobs.save(tx, job)
    failure, attempts = _send(project, job), (job.webhook or Delivery()).attempts + 1
    with project.writing() as tx:
        if not (job := jobs.existing(tx, id)):
            return
        job.webhook, job.webhook_due = Delivery(state="delivered", attempts=attempts), None
        if failure and (failure.is_final or attempts > len(RETRY_SECONDS)):
            job.webhook = Delivery(state="failed", attempts=attempts, last_error=failure.cause)
        elif failure:
            job.webhook = Delivery(state="pending", attempts=attempts, last_error=failure.cause)
            job.webhook_due = now() + RETRY_SECONDS[attempts - 1] * 10**6
        jobs.save(tx, job)
