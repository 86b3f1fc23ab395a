"""Blobs in S3. The credentials, the region and the endpoint come from the usual AWS_* variables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from cytodist_worker.storage.blobs import ListedBlob, MissingBlobError
from cytodist_worker.storage.copies import LocalCopies
from cytodist_worker.storage.outages import OutageError

WHAT = "The object store"


@contextmanager
def _translated(key: str | None = None) -> Iterator[None]:
    """Turn obstore's errors into ours. `key` is the blob that is being read, if one is."""
    try:
        yield
    except FileNotFoundError as error:
        if key is None or "NoSuchBucket" in str(error):
            raise OutageError.of(WHAT) from error
        raise MissingBlobError.of(key) from None
    except BaseError as error:
        raise OutageError.of(WHAT) from error


class S3Blobs:
    """obstore hangs in a process that was forked after its first request, so make no request before a fork."""

    def __init__(self, url: str, copies: LocalCopies) -> None:
        self._url, self._copies = url, copies

    @cached_property
    def _store(self) -> S3Store:
        endpoints = (os.environ.get(name, "") for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
        return S3Store.from_url(
            self._url,
            client_options={
                "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints),
                "connect_timeout": timedelta(seconds=3),
                "read_timeout": timedelta(seconds=30),
                "timeout": timedelta(hours=1),
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=5)},
        )

    def put(self, key: str, content: bytes | Path) -> None:
        with _translated():
            self._store.put(key, content, max_concurrency=4)

    def copy(self, source: str, target: str) -> None:
        with _translated(source):
            self._store.copy(source, target)

    def read(self, key: str) -> bytes:
        with _translated(key):
            return bytes(self._store.get(key).bytes())

    def path(self, key: str) -> Path:
        return self._copies.path(key, self.download)

    def download(self, key: str, target: Path) -> None:
        with target.open("wb") as file, _translated(key):
            file.writelines(self._store.get(key).stream())

    def delete(self, keys: Sequence[str]) -> None:
        self._copies.remove(keys)
        if keys:
            with _translated():
                self._store.delete(keys)

    def delete_folder(self, folder: str) -> None:
        self.delete([blob.key for blob in self.under(folder)])

    def under(self, folder: str) -> Iterator[ListedBlob]:
        with _translated():
            for page in self._store.list(folder, chunk_size=1000):
                yield from (ListedBlob(blob["path"], blob["last_modified"].timestamp()) for blob in page)

    def folders_in(self, folder: str) -> list[str]:
        with _translated():
            return list(self._store.list_with_delimiter(folder)["common_prefixes"])
