"""Every setting and its default. Each is also a CYTODIST_* variable."""

import base64
from pathlib import Path

from pydantic import Field, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, SettingsConfigDict

from cytodist.limits import Limits

MIN_SECRET_BYTES = 18


def _is_webhook_secret(text: str) -> bool:
    encoded = text.removeprefix("whsec_")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return False
    return text.startswith("whsec_") and len(key) >= MIN_SECRET_BYTES


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="CYTODIST_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    data_dir: Path = Path("cytodist-data")
    database_url: str | None = Field(None, description="PostgreSQL. If unset, SQLite in the data directory is used.")
    storage_url: str | None = Field(None, description="s3:// or file://. If unset, blobs are in the data directory.")
    workers: int | None = Field(None, ge=0, description="One for each core if unset")
    redis_url: str | None = Field(None, description="If unset, `serve` starts its own Redis and cache")
    cache_url: str | None = Field(None, description="If unset, the cache lives in the queue's Redis")
    cache_bytes: int = Field(2**30, gt=0, description="The size of the cache that `serve` starts")
    cache_seconds: int = Field(86_400, gt=0, description="How long an entry lasts after it is written")
    copy_bytes: int = Field(10 * 2**30, gt=0, description="The disk space for local copies of blobs from S3")
    keep_jobs_days: float | None = Field(None, gt=0, le=36_500, description="If unset, jobs are kept for good")
    inline_seconds: float = Field(0.1, ge=0, description="A job estimated below this needs no worker")
    max_parse_seconds: float = Field(1800, gt=0, description="The time to parse one table or gate file")
    root_path: str = Field("", pattern=r"^(/[\w.~-]+)*/?$", description="The path under which a proxy serves the API")
    print_first_key: bool = Field(True, description="Whether a server beyond loopback makes a key if there is none")
    webhook_hosts: str = Field("", description="The hosts that callbacks may go to, as host or host:port, with commas")
    webhook_secret: str | None = Field(None, description="One secret for all projects, or several with commas")
    log_level: str = Field("INFO", pattern=r"^(DEBUG|INFO|WARNING|ERROR)$")

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        """Kubernetes sets CYTODIST_PORT to the URL of any service that is named cytodist."""
        if isinstance(port, str) and port.startswith("tcp://"):
            raise PydanticUseDefault
        return port

    @field_validator("root_path")
    @classmethod
    def _without_final_slash(cls, path: str) -> str:
        return path.removesuffix("/")

    @field_validator("webhook_secret")
    @classmethod
    def _secrets_decode(cls, secrets: str | None) -> str | None:
        if secrets and not all(_is_webhook_secret(secret.strip()) for secret in secrets.split(",")):
            raise ValueError(f"A secret must be whsec_ followed by at least {MIN_SECRET_BYTES} bytes in base64")
        return secrets

    @property
    def webhook_secrets(self) -> list[str]:
        return [secret.strip() for secret in self.webhook_secret.split(",")] if self.webhook_secret else []

    def as_environment(self) -> dict[str, str]:
        """Return the variables that give a child process the same settings."""
        return {f"CYTODIST_{name.upper()}": str(value) for name, value in self if value is not None}
