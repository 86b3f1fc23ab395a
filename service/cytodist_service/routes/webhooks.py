"""The webhook that the service sends, declared here so that the API's description has it."""

from typing import Annotated

from fastapi import APIRouter, Header, Response

from cytodist_worker.webhooks import WebhookBody

routes = APIRouter(tags=["jobs"])


@routes.post(
    "job-ended",
    response_class=Response,
    response_description="Any 2xx status acknowledges the webhook. Any other status except 410 leads to a retry.",
    responses={410: {"description": "Stop sending this webhook"}},
)
def job_ended(
    body: WebhookBody,
    webhook_id: Annotated[str, Header(description="The webhook's id, which is the same in every retry")],
    webhook_timestamp: Annotated[str, Header(description="When the webhook was sent, in seconds since 1970")],
    webhook_signature: Annotated[
        str, Header(description="The signature that the Standard Webhooks specification defines")
    ],
) -> None:
    """This webhook is sent to a job's `callback_url` when the job ends. It can arrive more than once."""
