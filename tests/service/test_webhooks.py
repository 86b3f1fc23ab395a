import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from cytodist_worker.settings import Settings
from cytodist_worker.webhooks import is_allowed
from tests.processes import eventually
from tests.samples import upload_cohort


@contextmanager
def receiving(statuses, certificate=None):
    """Answers requests with these statuses in turn, and then with 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.received.append((self.path, dict(self.headers), body))
            self.send_response(statuses.pop(0) if statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.received, server.url = [], f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}/done"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def receiver():
    with receiving([307]) as server:
        yield server


def delivery(client, job, is_reached=lambda webhook: webhook["state"] != "pending"):
    def reached():
        webhook = client.http.get(f"/v1/jobs/{job}").json()["webhook"]
        return is_reached(webhook) and webhook

    return eventually(reached)


def hooked_job(client, receiver, **options):
    return client.diversity(upload_cohort(client, 0, 1, 50, 2), callback_url=receiver.url, **options).job


def test_a_webhook_is_signed_retried_and_never_redirected(served, receiver):
    with served.client(served.key("hooked")) as client:
        job = hooked_job(client, receiver, name="run 7", metadata={"order": 12})
        assert delivery(client, job) == {"state": "delivered", "attempts": 2, "last_error": None}
    secret = served.command("keys", "webhook-secret", "--project", "hooked").stdout.strip()
    for path, headers, body in receiver.received:
        message = Webhook(secret).verify(body, headers)
        assert (path, message["type"], message["data"]["id"]) == ("/done", "job.succeeded", job)
        assert (message["data"]["name"], message["data"]["metadata"]) == ("run 7", {"order": 12})
    assert len(receiver.received) == 2 and len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 1


def test_after_a_rotation_both_secrets_sign_until_the_overlap_ends(served):
    def secret(*words):
        return served.command("keys", "webhook-secret", "--project", "rotated", *words).stdout.strip()

    def verifies(secret):
        _, headers, body = receiver.received[-1]
        with suppress(WebhookVerificationError):
            return bool(Webhook(secret).verify(body, headers))
        return False

    with served.client(served.key("rotated")) as client, receiving([]) as receiver:
        secrets = [secret(), secret("--rotate")]
        delivery(client, hooked_job(client, receiver))
        assert secrets[0] != secrets[1] and list(map(verifies, secrets)) == [True, True]
        secrets.append(secret("--rotate", "--overlap-hours", "0"))
        delivery(client, hooked_job(client, receiver))
        assert list(map(verifies, secrets)) == [False, False, True]


def test_a_private_authority_is_trusted_and_a_failure_shows_on_the_job(local_stack, tmp_path):
    def certificate(name):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        options = f"-x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1".split()
        subprocess.run(
            ["openssl", "req", *options, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
        )
        return files

    ours, strange = certificate("ours"), certificate("strange")
    local_stack.variables["SSL_CERT_FILE"], local_stack.settings["webhook_hosts"] = str(ours[0]), "127.0.0.1"
    with local_stack.start(workers=0).client() as client, receiving([204, 410], ours) as trusted:
        assert delivery(client, hooked_job(client, trusted))["state"] == "delivered"
        gone = delivery(client, hooked_job(client, trusted))
        assert gone == {"state": "failed", "attempts": 1, "last_error": "The receiver answered 410."}
        with receiving([], strange) as untrusted:
            waiting = delivery(client, hooked_job(client, untrusted), lambda webhook: webhook["attempts"])
        assert waiting["state"] == "pending" and "CERTIFICATE_VERIFY_FAILED" in waiting["last_error"]


@pytest.mark.parametrize("secret", ["whsec_" + "A" * 25, "whsec_AAAA", "A" * 32, "whsec_" + "A" * 32 + ",oops"])
def test_a_secret_that_cannot_be_decoded_is_refused_at_the_start(local_stack, secret):
    run = local_stack.command("serve", webhook_secret=secret)
    assert run.returncode == 1 and "webhook_secret" in run.stderr and secret not in run.stderr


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
