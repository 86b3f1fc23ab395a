"""The hash of a job's request, which a retry under the same idempotency key must match."""

from cytodist.specs.jobs import Candidate, ComparedByAnyRecipe, JobSpec
from cytodist.specs.prepare import Prepare
from cytodist.specs.summaries import Binning
from cytodist.text.json import digest
from cytodist_worker.records.jobs import JobRecord
from cytodist_worker.records.upload_requests import check_retry

DEFAULTS_OF_RELEASE_0_1 = {"center": "mean", "noise_floor": False}
NOT_IN_RELEASE_0_1 = {"name", "metadata", "keep_days", "subject", "revision"}


def request_hash(spec: JobSpec) -> str:
    """Hash a job's request as it was sent, so that a retry matches it whatever the defaults have become."""
    return digest(spec.KIND, spec.model_dump(mode="json", exclude_unset=True))


def _as_release_0_1(value: object) -> object:
    """For each field that the request did not set, use the default of release 0.1, or drop it if 0.1 lacked it."""
    if isinstance(value, list):
        return list(map(_as_release_0_1, value))
    if isinstance(value, Prepare):
        return value.model_dump(mode="json", exclude={"clean"} - value.model_fields_set)
    if not isinstance(value, JobSpec | Candidate | Binning):
        return value
    fields = {name: _as_release_0_1(own) for name, own in value}
    added = NOT_IN_RELEASE_0_1 if isinstance(value, JobSpec) else set()
    if isinstance(value, ComparedByAnyRecipe):
        added = added | {"depth", "job"}
    for name in fields.keys() - value.model_fields_set:
        if name in added or (name == "prepare" and fields[name] is None):
            del fields[name]
        elif name in DEFAULTS_OF_RELEASE_0_1:
            fields[name] = DEFAULTS_OF_RELEASE_0_1[name]
    return fields


def check_same_request(first: JobRecord, spec: JobSpec) -> None:
    """Refuse a retry that differs from a job's request. Release 0.1 hashed a request with its defaults filled in."""
    if first.request != digest(spec.KIND, _as_release_0_1(spec)):
        check_retry(first.request, request_hash(spec))
