"""Send requests to the service, and wait for its jobs. Each request has an idempotency key, so it is safe to retry."""

from __future__ import annotations

import time
import uuid
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import httpx
import orjson

from cytodist.client.ids import job_id
from cytodist.errors import Problem, ServiceError
from cytodist.text.json import given, to_json

if TYPE_CHECKING:
    from cytodist.results import AnyResult, Result
    from cytodist.results.events import EventFormat
    from cytodist.results.tables import TableFormat
    from cytodist.specs.arguments import Progress

RETRIED_STATUSES = {429, 502, 503, 504}


def _refusal(problem: Problem) -> ServiceError:
    return ServiceError(problem["detail"], problem["code"], problem["status"])


class Connection:
    """The part of `Client` that knows nothing of samples or of the kinds of job."""

    def __init__(self, url: str = "http://127.0.0.1:8000", key: str | None = None, retry_seconds: float = 120) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(600, connect=10))
        self.retry_seconds = retry_seconds

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send any request, and retry it through an outage.

        Parameters
        ----------
        method, path : str
            The HTTP method, and the path from the server's root.
        **options
            Passed to `httpx.Client.request`, such as `params`, `json` or `headers`.

        Returns
        -------
        httpx.Response

        Raises
        ------
        ServiceError
            If the server refuses, or cannot be reached within `retry_seconds`.

        Examples
        --------
        >>> client.request("GET", "/healthz").json()
        {'status': 'ok'}
        """
        return self._send(method, path, is_streamed=False, **options)

    def _send(self, method: str, path: str, *, is_streamed: bool, **options: Any) -> httpx.Response:
        sending = {name: options.pop(name) for name in ("auth", "follow_redirects") if name in options}
        headers = {"Idempotency-Key": uuid.uuid4().hex} | options.pop("headers", {})
        deadline, pause = time.monotonic() + self.retry_seconds, 0.1
        while True:
            try:
                request = self.http.build_request(method, path, headers=headers, **options)
                response = self.http.send(request, stream=True, **sending)
                if not (is_streamed and response.is_success):
                    response.read()
            except httpx.TransportError as error:
                if time.monotonic() + pause > deadline or isinstance(error, httpx.UnsupportedProtocol):
                    raise ServiceError(f"Cannot reach {self.http.base_url}: {error}", "unreachable", 503) from error
            else:
                if response.status_code not in RETRIED_STATUSES or time.monotonic() + pause > deadline:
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

    def _download(self, job: str, format: EventFormat | TableFormat, file: BinaryIO, table: str | None = None) -> None:
        query = given(format=format, table=table)
        with closing(self._send("GET", f"/v1/jobs/{job}/result", is_streamed=True, params=query)) as reply:
            try:
                file.writelines(reply.iter_bytes())
            except httpx.TransportError as error:
                raise ServiceError(f"The download broke off: {error}", "unreachable", 503) from error

    def submit(self, endpoint: str, **fields: object) -> str:
        """Start a job, and return its id without waiting for the result.

        Parameters
        ----------
        endpoint : str
            The path of a computing endpoint.
        **fields
            The body of the request.

        Returns
        -------
        str
            The job's id.

        Examples
        --------
        >>> job = client.submit("/v1/distances", samples=[tube["id"] for tube in tubes])
        """
        return str(self.request("POST", endpoint, content=to_json(fields)).json()["id"])

    def wait(self, job: str, progress: Progress | None = None, timeout: float | None = None) -> AnyResult:
        """Wait for a job's result.

        Parameters
        ----------
        job : str
            The job's id.
        progress : callable, optional
            Called about once a second, with the number of finished tasks and the total number of tasks.
        timeout : float, optional
            Raise TimeoutError after this many seconds. The job keeps running on the server.

        Returns
        -------
        Result
            The subclass for the job's `kind`. Its `job` holds the job's id.

        Raises
        ------
        ServiceError
            If the job fails or is cancelled.

        Examples
        --------
        >>> client.wait(client.submit("/v1/diversity", samples=[tubes[0]["id"]])).kind
        'diversity'
        """
        return self._until_ended(self.request("GET", f"/v1/jobs/{job}"), progress, timeout)

    def run(
        self, endpoint: str, progress: Progress | None = None, timeout: float | None = None, **fields: Any
    ) -> AnyResult:
        """Start a job and wait for its result.

        Parameters
        ----------
        endpoint, **fields
            As in `submit`.
        progress, timeout
            As in `wait`.

        Returns
        -------
        Result

        Examples
        --------
        >>> client.run("/v1/diversity", samples=[tubes[0]["id"]]).names
        ['healthy_1']
        """
        response = self.request("POST", endpoint, content=to_json(fields), headers={"Prefer": "wait=1"})
        return self._until_ended(response, progress, timeout)

    def _until_ended(self, response: httpx.Response, progress: Progress | None, timeout: float | None) -> AnyResult:
        from cytodist.results import read_result

        started = time.monotonic()
        while True:
            job = orjson.loads(response.content)
            if progress:
                progress(job["progress"]["done"], job["progress"]["total"])
            if job["status"] == "succeeded":
                result = read_result(job["kind"], job["result"] | {"job": job["id"]})
                if result.kind == "preparation":
                    result.set_writer(partial(self._download, job["id"]))
                return result
            if job["status"] == "failed":
                raise _refusal(job["error"])
            if job["status"] == "cancelled":
                raise ServiceError("The job was cancelled.", "cancelled", 409)
            if timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"Job {job['id']} is still {job['status']}. Client.wait can wait for it again.")
            response = self.request("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=1"})

    def cancel(self, job: str) -> None:
        """Stop a job. A job that has already ended is not changed.

        Parameters
        ----------
        job : str
            The job's id.

        Examples
        --------
        >>> client.cancel(client.submit("/v1/evaluations", samples=[tube["id"] for tube in tubes]))
        """
        self.request("POST", f"/v1/jobs/{job}/cancel")

    def report(self, job: Result | str) -> str:
        """Fetch the report of a job that has succeeded.

        Parameters
        ----------
        job : Result or str
            The job's result, or its id.

        Returns
        -------
        str
            One page of HTML that needs no network.

        Examples
        --------
        >>> client.report(client.distances(tubes).job).startswith("<!doctype html>")
        True
        """
        return self.request("GET", f"/v1/jobs/{job_id(job)}/report").text

    def save_tables(self, job: Result | str, path: str | PathLike[str], *, table: str | None = None) -> None:
        """Save a job's tables as `cytodist.save_tables` does, with the samples' metadata as it is now.

        Parameters
        ----------
        job : Result or str
            The job's result, or its id.
        path, table
            As in `cytodist.save_tables`.

        Examples
        --------
        >>> client.save_tables(client.distances(tubes), "distances.xlsx")
        """
        from cytodist.results.saving import replacing  # The results' models are slow to import.
        from cytodist.results.tables import format_of

        id, format = job_id(job), format_of(path := Path(path))
        if table is None and format != "xlsx":
            table = self.request("GET", f"/v1/jobs/{id}/tables").json()["tables"][0]
        with replacing(path) as file:
            self._download(id, format, file, table)
