"""The database and the blobs of one installation."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from cytodist.errors import InputError
from cytodist.limits import Limits
from cytodist_worker.settings import Settings
from cytodist_worker.storage.blobs import Blobs, LocalBlobs
from cytodist_worker.storage.copies import LocalCopies
from cytodist_worker.storage.database import Database
from cytodist_worker.storage.directory import DataDirectory

WAIT_SECONDS = 30


def _blobs(url: str | None, directory: DataDirectory, copies: LocalCopies) -> Blobs:
    if url is None:
        return LocalBlobs(directory.blobs)
    parts = urlsplit(url)
    if parts.scheme == "s3" and parts.netloc and "@" not in parts.netloc:
        from cytodist_worker.storage.s3 import S3Blobs

        return S3Blobs(url, copies)
    if parts.scheme == "file" and not parts.netloc:
        return LocalBlobs(Path(unquote(parts.path)))
    raise InputError(
        "The storage URL must look like s3://bucket/prefix or file:///folder. For S3, give the server in "
        "AWS_ENDPOINT_URL, and the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )


class Store:
    """Making one touches nothing. `installation` has the functions that set a store up and check it."""

    def __init__(self, settings: Settings, wait_seconds: float = WAIT_SECONDS) -> None:
        self.settings, self.directory = settings, DataDirectory(settings.data_dir)
        self.limits: Limits = settings
        self.scratch = self.directory.scratch
        self.database = Database(settings.database_url, self.directory, wait_seconds)
        self.copies = LocalCopies(self.directory.copies, self.scratch, settings.copy_bytes)
        self.blobs = _blobs(settings.storage_url, self.directory, self.copies)
