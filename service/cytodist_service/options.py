"""The flags that several commands share, and the settings that follow from them."""

from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Option

from cytodist.errors import InputError
from cytodist.specs.base import explain
from cytodist.text.json import given
from cytodist_service.environment import keep_files_private
from cytodist_worker.settings import Settings

DataDir = Annotated[Path | None, Option(help="The folder for all that is kept locally.", show_default="cytodist-data")]
DatabaseUrl = Annotated[
    str | None, Option(help="postgresql://user:password@host/database", show_default="SQLite in the data directory")
]
StorageUrl = Annotated[
    str | None, Option(help="s3://bucket/prefix or file:///folder", show_default="files in the data directory")
]
RedisUrl = Annotated[str | None, Option(help="The Redis that holds the queue.")]
CacheUrl = Annotated[str | None, Option(help="A second Redis for the cache. It may evict keys.")]


def settings_of(**flags: object) -> Settings:
    """Return the settings of a command that uses the store. A flag overrides its CYTODIST_* variable."""
    keep_files_private()
    try:
        return Settings.model_validate(given(**flags))
    except ValidationError as error:
        raise InputError(f"A setting is wrong. {explain(error.errors())}") from None
