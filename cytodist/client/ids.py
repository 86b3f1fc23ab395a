"""Turn the arguments of the client's methods into the ids of the samples, jobs and references on the server."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cytodist.client.replies import StoredSample
from cytodist.errors import InputError

if TYPE_CHECKING:
    from cytodist.results import Result


def sample_id(sample: StoredSample | str) -> str:
    if isinstance(sample, str):
        return sample
    if not isinstance(sample, dict):
        raise InputError(
            f"A sample must be an id, or one item of the list that `upload` returns, but got {type(sample).__name__}."
        )
    return sample["id"]


def sample_ids(samples: Iterable[StoredSample | str]) -> list[str]:
    if isinstance(samples, str | dict):
        raise InputError("Expected a list of samples, but got a single one.")
    return list(map(sample_id, samples))


def job_id(job: "Result | str") -> str:
    if isinstance(job, str):
        return job
    if not isinstance(job, dict) or "job" not in job:
        raise InputError("A job must be an id, or a result that came through the client.")
    return str(job["job"])


def reference_id(reference: str) -> str:
    if not isinstance(reference, str):
        raise InputError("On a server, a reference is the id that the client's `build_reference` returned.")
    return reference
