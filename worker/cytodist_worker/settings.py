"""Every setting and its default. Each is also a CYTODIST_* variable."""

from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from cytodist.limits import Limits


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="CYTODIST_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    data_dir: Path = Path("cytodist-data")
    workers: int | None = Field(None, ge=0, description="One for each core if unset")
    redis_url: str | None = Field(None, description="If unset, `serve` starts its own Redis and cache")
    cache_url: str | None = Field(None, description="If unset, the cache lives in the queue's Redis")
    cache_bytes: int = Field(2**30, gt=0, description="The size of the cache that `serve` starts")
    cache_seconds: int = Field(86_400, gt=0, description="How long an entry lasts after it is written")
    inline_seconds: float = Field(0.1, ge=0, description="A job estimated below this runs in the API")
    max_parse_seconds: float = Field(1800, gt=0, description="The time to parse one table or gate file")
    webhook_hosts: str = Field("", description="The hosts that callbacks may go to, as host or host:port, with commas")
    webhook_secret: str | None = Field(None, pattern=r"^whsec_([A-Za-z0-9+/]{4}){6,}[A-Za-z0-9+/=]{0,4}$")
    log_level: str = Field("INFO", pattern=r"^(DEBUG|INFO|WARNING|ERROR)$")

    def as_environment(self) -> dict[str, str]:
        """Return the variables that give a child process the same settings."""
        return {f"CYTODIST_{name.upper()}": str(value) for name, value in self if value is not None}
