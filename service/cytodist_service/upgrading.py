"""Upgrade a data directory of an earlier format, before the API starts on it."""

from collections import Counter
from functools import partial

from cytodist.errors import ReadError
from cytodist_service.processes import ProcessPool, ProcessStoppedError
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.format_1 import upgrade
from cytodist_worker.intake import StagedSample, Upload, UploadOptions, stage

RECORDS_PER_LOG_LINE = 100


def ensure_upgraded(backend: Backend) -> None:
    """Return once everything stored has today's format. An upload that crashes its parser does not stop that."""
    settings, moved = backend.settings, Counter[str]()
    with ProcessPool(backend, 1, 1) as pool:

        def read(upload: Upload) -> list[StagedSample]:
            try:
                return pool.call(partial(stage, upload, UploadOptions(), settings), settings.max_parse_seconds)
            except ProcessStoppedError:
                raise ReadError("Its parser stopped.") from None

        for kind in upgrade(backend, read):
            moved[kind] += 1
            if moved[kind] % RECORDS_PER_LOG_LINE == 1:
                logs.event("upgrading stored data", kind=kind, done=moved[kind])
