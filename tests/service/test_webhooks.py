import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from cytodist_worker.settings import Settings
from cytodist_worker.webhooks import is_allowed
from tests.samples import upload_cohort
from tests.stack import CYTODIST, eventually


@pytest.fixture
def receiver():
    """Answers the first request with a redirect to itself, and the rest with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(
                (self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"])))
            )
            self.send_response(307 if len(server.received) == 1 else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_is_signed_retried_and_never_redirected(served, receiver):
    with served.client(served.key("hooked")) as client:
        url = f"http://127.0.0.1:{receiver.server_port}/done"
        job = client.diversity(upload_cohort(client, 0, 1, 50, 2), callback_url=url).job
    eventually(lambda: len(receiver.received) == 2 and not list((served.data / "webhooks").iterdir()))
    secret = subprocess.check_output(
        [*CYTODIST, "keys", "webhook-secret", "--project", "hooked", "--data-dir", served.data], text=True
    )
    for path, headers, body in receiver.received:
        message = Webhook(secret.strip()).verify(body, headers)
        assert (path, message["type"], message["data"]["id"]) == ("/done", "job.succeeded", job)
    assert len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 1


def test_an_unlisted_host_is_refused_before_anything_runs(client, receiver):
    body = {"samples": upload_cohort(client, 0, 1, 50, 2), "callback_url": f"http://localhost:{receiver.server_port}/"}
    assert "CYTODIST_WEBHOOK_HOSTS" in client.http.post("/v1/diversity", json=body).json()["detail"]
    assert client.http.get("/v1/jobs").json()["jobs"] == receiver.received == []


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://LIMS.example/hook", True),
        ("http://other.example:8443/", True),
        ("http://other.example/", False),
        ("https://lims.example.test/", False),
        ("https://lims.example@third.example/", False),
        ("https://user:secret@lims.example/", False),
        ("ftp://lims.example/", False),
        ("http://", False),
    ],
)
def test_hosts_match_exactly(url, allowed):
    assert is_allowed(url, Settings(webhook_hosts="lims.example, other.example:8443")) == allowed
    assert not is_allowed(url, Settings())
