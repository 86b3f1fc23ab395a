"""Tell a LIMS that its job has ended, as the Standard Webhooks specification says."""

import base64
import logging
import secrets
from datetime import UTC, datetime

import httpx
import orjson
from pydantic import BaseModel, Field
from standardwebhooks import Webhook

from cytodist.errors import InputError, NotFoundError
from cytodist.specs.jobs import JobKind
from cytodist_worker.backend import Backend
from cytodist_worker.logs import event
from cytodist_worker.settings import Settings
from cytodist_worker.store.directory import DataDirectory, checked_project
from cytodist_worker.store.files import make_folder, now
from cytodist_worker.store.jobs import Ending, JobRecord
from cytodist_worker.store.lifecycle import OwedWebhook
from cytodist_worker.store.project import Project

RETRY_SECONDS = (1, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 86_400)
TIMEOUT_SECONDS = 10


class EndedJob(BaseModel):
    id: str
    kind: JobKind
    status: Ending
    location: str = Field(description="The job's path")


class WebhookBody(BaseModel):
    """It names the job, and holds no sample data."""

    type: str = Field(description="job.succeeded, job.failed or job.cancelled")
    timestamp: datetime = Field(description="When the job ended")
    data: EndedJob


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


def secret_of(directory: DataDirectory, project: str, settings: Settings) -> str:
    """Return the operator's signing secret if one is set, else the project's own, made on first use."""
    if settings.webhook_secret:
        return settings.webhook_secret
    path = directory.projects / checked_project(project) / "webhook-secret"
    with directory.lock():
        if not path.exists():
            make_folder(path.parent)
            directory.scratch.write(path, b"whsec_" + base64.b64encode(secrets.token_bytes(32)))
    return path.read_text()


def _send(project: Project, job: JobRecord, settings: Settings) -> bool:
    """Post the webhook once. Return False if it should be tried again."""
    if not job.callback_url or not is_allowed(job.callback_url, settings):
        return True
    assert job.ending and job.ended
    sent, id = datetime.now(UTC), f"msg_{job.id}_{job.ended}"
    data = EndedJob(id=job.id, kind=job.kind, status=job.ending, location=f"/v1/jobs/{job.id}")
    ended = datetime.fromtimestamp(job.ended / 1e6, UTC)
    body = orjson.dumps(WebhookBody(type=f"job.{job.ending}", timestamp=ended, data=data).model_dump())
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(sent.timestamp())),
        "webhook-signature": Webhook(secret_of(project.directory, project.name, settings)).sign(
            id, sent, body.decode()
        ),
    }
    try:
        with httpx.stream(
            "POST",
            job.callback_url,
            content=body,
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            follow_redirects=False,
            trust_env=False,
        ) as response:
            event("webhook sent", job_id=job.id, status=response.status_code)
            return response.is_success or response.status_code == httpx.codes.GONE
    except httpx.HTTPError as error:
        event("webhook not delivered", logging.WARNING, job_id=job.id, cause=type(error).__name__)
        return False


def deliver(backend: Backend, project: Project, id: str) -> None:
    """Send an owed webhook if its job has ended and its time has come. It may arrive more than once."""
    path = project.marker(project.directory.webhooks, id)
    try:
        owed, job = OwedWebhook.model_validate_json(path.read_bytes()), project.jobs.get(id)
    except FileNotFoundError:
        return
    except NotFoundError:
        with project.lock():  # The job was deleted, unless it is just on its way in.
            if not project.jobs.folder(id).exists():
                path.unlink(missing_ok=True)
        return
    claim = f"{project.prefix}:webhook:{id}:{job.ended}:{owed.attempts}"
    if not job.ending or owed.due > now() or not backend.redis.set(claim, 1, nx=True, ex=2 * TIMEOUT_SECONDS):
        return
    if _send(project, job, backend.settings) or owed.attempts == len(RETRY_SECONDS):
        path.unlink(missing_ok=True)
    else:
        later = OwedWebhook(attempts=owed.attempts + 1, due=now() + RETRY_SECONDS[owed.attempts] * 10**6)
        project.scratch.write(path, later.model_dump_json().encode())
