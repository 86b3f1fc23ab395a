"""Upgrade a data directory of an earlier format, before an API or a worker starts on it."""

from cytodist_service.parsers import Parsers
from cytodist_worker import logs
from cytodist_worker.backend import Backend
from cytodist_worker.store.intake import UploadOptions, stage
from cytodist_worker.store.upgrade import upgrade

UPLOADS_PER_LOG_LINE = 100


def ensure_upgraded(backend: Backend) -> None:
    """Return once every stored sample has the current format, even if some upload crashes its parser."""
    directory, settings = backend.directory, backend.settings
    if not directory.needs_upgrade():
        return
    logs.configure(settings.log_level)
    with Parsers(1, settings) as parsers:
        steps = upgrade(directory, lambda upload: parsers.submit(stage, upload, UploadOptions(), settings).result())
        for done, total in steps:
            if done % UPLOADS_PER_LOG_LINE == 0:
                logs.event("upgrading stored samples", done=done, uploads=total)
