"""A client for the service. It retries what is safe to retry, which with idempotency keys is everything."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypedDict

import httpx
import orjson

from cytodist.bundle import to_json
from cytodist.errors import ServiceError
from cytodist.results import Result

RETRIED = {429, 502, 503, 504}
Progress = Callable[[int, int], object]


class StoredSample(TypedDict):
    """The fields of a sample that most programs use. The reply has more."""

    id: str
    name: str
    events: int
    sha256: str
    external_id: str | None
    channels: list[dict[str, Any]]
    metadata: dict[str, Any]
    warnings: list[dict[str, str]]


Samples = Sequence[StoredSample | str]
"""Samples as `upload` returned them, or their ids."""


def _ids(samples: Samples) -> list[str]:
    return [sample if isinstance(sample, str) else sample["id"] for sample in samples]


def _refusal(problem: Mapping[str, Any]) -> ServiceError:
    return ServiceError(problem["detail"], problem["code"], problem["status"])


class Client:
    """Keyword arguments of the computing methods are the fields of the request, plus `progress` and `timeout`."""

    def __init__(self, url: str = "http://127.0.0.1:8000", key: str | None = None, retry_seconds: float = 120) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(600, connect=10))
        self.retry_seconds = retry_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send a request, again and again through an outage. Raises ServiceError on a refusal."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} | options.pop("headers", {})
        deadline, pause = time.monotonic() + self.retry_seconds, 0.1
        while True:
            try:
                response = self.http.request(method, path, headers=headers, **options)
            except httpx.TransportError as error:
                if time.monotonic() + pause > deadline or isinstance(error, httpx.UnsupportedProtocol):
                    raise ServiceError(f"Cannot reach {self.http.base_url}: {error}", "unreachable", 503) from error
            else:
                if response.status_code not in RETRIED or time.monotonic() + pause > deadline:
                    break
                asked = response.headers.get("Retry-After", "")
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
            time.sleep(pause)
            pause = min(2 * pause, 10)
        if response.is_success:
            return response
        if response.headers.get("content-type") == "application/problem+json":
            raise _refusal(response.json())
        raise ServiceError(f"The server answered {response.status_code}.", "http_error", response.status_code)

    def _send_file(self, endpoint: str, path: str | PathLike[str], query: Mapping[str, Any]) -> Any:
        with Path(path).open("rb") as file:
            params = {name: value for name, value in query.items() if value is not None}
            return self.request("POST", endpoint, params=params, files={"file": (Path(path).name, file)}).json()

    def upload(
        self, path: str | PathLike[str], metadata: Mapping[str, Any] | None = None, **query: str
    ) -> list[StoredSample]:
        """Upload a file, and return its samples. Takes `name`, `external_id`, `sample_column` and `weight_column`."""
        reply = self._send_file(
            "/v1/samples", path, query | {"metadata": (metadata and to_json(metadata).decode()) or None}
        )
        return list(reply["samples"])

    def upload_sheet(self, path: str | PathLike[str]) -> dict[str, Any]:
        """Apply a sample sheet, and return what did and did not match."""
        return dict(self._send_file("/v1/sample-sheets", path, {}))

    def upload_gates(self, path: str | PathLike[str]) -> dict[str, Any]:
        """Store a Gating-ML file or FlowJo workspace, and return its id and populations."""
        return dict(self._send_file("/v1/gates", path, {}))

    def set_metadata(self, sample: StoredSample | str, metadata: Mapping[str, Any]) -> None:
        """Merge keys into a sample's metadata. None removes a key."""
        self.request("PATCH", f"/v1/samples/{_ids([sample])[0]}", content=to_json({"metadata": metadata}))

    def samples(self, metadata: Mapping[str, Any] | None = None, **filters: str) -> Iterator[StoredSample]:
        """Yield the stored samples that match. Takes `name`, `external_id` and `sha256`."""
        params = filters | {"limit": "1000"} | ({"metadata": to_json(metadata).decode()} if metadata else {})
        while True:
            page = self.request("GET", "/v1/samples", params=params).json()
            yield from page["samples"]
            if not page["next_cursor"]:
                return
            params["cursor"] = page["next_cursor"]

    def submit(self, endpoint: str, **fields: Any) -> str:
        """Start a job, and return its id at once."""
        return str(self.request("POST", endpoint, content=to_json(fields)).json()["id"])

    def _until_ended(self, response: httpx.Response, progress: Progress | None, timeout: float | None) -> Result:
        started = time.monotonic()
        while True:
            job = orjson.loads(response.content)
            if progress:
                progress(job["progress"]["done"], job["progress"]["total"])
            if job["status"] == "succeeded":
                return Result.of(job["result"] | {"job": job["id"]})
            if job["status"] in ("failed", "cancelled"):
                raise _refusal(job["error"] or {"detail": "The job was cancelled.", "code": "cancelled", "status": 409})
            if timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"Job {job['id']} is still {job['status']}. Client.wait can wait for it again.")
            response = self.request("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=1"})

    def wait(self, job: str, progress: Progress | None = None, timeout: float | None = None) -> Result:
        """Wait for a job, and return its result, which holds the job's id as `job`."""
        return self._until_ended(self.request("GET", f"/v1/jobs/{job}"), progress, timeout)

    def run(
        self, endpoint: str, progress: Progress | None = None, timeout: float | None = None, **fields: Any
    ) -> Result:
        """Start a job, and wait for its result."""
        response = self.request("POST", endpoint, content=to_json(fields), headers={"Prefer": "wait=1"})
        return self._until_ended(response, progress, timeout)

    def cancel(self, job: str) -> None:
        self.request("POST", f"/v1/jobs/{job}/cancel")

    def report(self, job: str) -> str:
        """Return a finished job's report as HTML."""
        return self.request("GET", f"/v1/jobs/{job}/report").text

    def distances(self, samples: Samples, against: Samples | None = None, **fields: Any) -> Result:
        return self.run("/v1/distances", samples=_ids(samples), against=against and _ids(against), **fields)

    def diversity(self, samples: Samples, **fields: Any) -> Result:
        return self.run("/v1/diversity", samples=_ids(samples), **fields)

    def explain(self, first: StoredSample | str, second: StoredSample | str, **fields: Any) -> Result:
        if isinstance(fields.get("job"), Result):
            fields["job"] = fields["job"]["job"]
        return self.run("/v1/explanations", samples=_ids([first, second]), **fields)

    def evaluate(self, samples: Samples, **fields: Any) -> Result:
        return self.run("/v1/evaluations", samples=_ids(samples), **fields)

    def analyse(self, job: Result | str, **fields: Any) -> Result:
        return self.run("/v1/analyses", job=job if isinstance(job, str) else job["job"], **fields)

    def build_reference(self, samples: Samples, name: str, **fields: Any) -> str:
        """Freeze a reference, and return its id."""
        return str(self.run("/v1/references", samples=_ids(samples), name=name, **fields)["reference"])

    def extend_reference(self, reference: str, samples: Samples, **fields: Any) -> Result:
        return self.run(f"/v1/references/{reference}/samples", samples=_ids(samples), **fields)

    def rebuild_reference(self, reference: str, **fields: Any) -> str:
        """Make a new reference from an old one's members and recipe, with the default centres, and return its id."""
        return str(self.run(f"/v1/references/{reference}/rebuild", **fields)["reference"])

    def neighbors(self, samples: Samples, reference: str, **fields: Any) -> Result:
        return self.run("/v1/neighbors", samples=_ids(samples), reference=reference, **fields)
