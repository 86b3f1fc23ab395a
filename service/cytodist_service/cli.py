"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

import ctypes
import gc
import os
import platform
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError
from typer import Argument, Option

from cytodist import __version__
from cytodist.errors import CytodistError, InputError
from cytodist.specs.base import explain
from cytodist.text.json import given
from cytodist_worker.settings import Settings

if TYPE_CHECKING:
    from cytodist_worker.store.keys import Keys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
keys = typer.Typer(no_args_is_help=True, help="Make, list and revoke API keys.")
app.add_typer(keys, name="keys")

DataDir = Annotated[Path | None, Option(help="The folder that holds all stored data.", show_default="cytodist-data")]
RedisUrl = Annotated[str | None, Option(help="The Redis that holds the queue.")]
CacheUrl = Annotated[str | None, Option(help="A second Redis for the cache. It may evict keys.")]
ProjectName = Annotated[str, Option(help="The project that the key or secret belongs to.")]


def _settings(**flags: object) -> Settings:
    """Return the settings. A flag overrides its CYTODIST_* variable, which overrides the default."""
    try:
        return Settings.model_validate(given(**flags))
    except ValidationError as error:
        raise InputError(f"A setting is wrong. {explain(error.errors())}") from None


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, Option("--version", help="Show the version.")] = False) -> None:
    """How alike flow cytometry samples are, and how diverse each one is."""
    if version:
        print(__version__)
        raise typer.Exit


@app.command()
def serve(
    host: Annotated[str | None, Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    data_dir: DataDir = None,
    workers: Annotated[
        int | None, Option(help="The number of workers. 0 runs the API alone.", show_default="one for each core")
    ] = None,
    redis_url: RedisUrl = None,
    cache_url: CacheUrl = None,
) -> None:
    """Run the API and its workers, with a Redis of their own unless one is given."""
    from cytodist_service import server

    server.serve(
        _settings(host=host, port=port, data_dir=data_dir, workers=workers, redis_url=redis_url, cache_url=cache_url)
    )


@app.command()
def worker(redis_url: RedisUrl = None, data_dir: DataDir = None, cache_url: CacheUrl = None) -> None:
    """Run one worker, which uses one core."""
    from cytodist_service.upgrading import ensure_upgraded
    from cytodist_worker.backend import Backend
    from cytodist_worker.worker import run_worker

    settings = _settings(redis_url=redis_url, data_dir=data_dir, cache_url=cache_url)
    ensure_upgraded(Backend(settings))
    run_worker(settings)


@app.command()
def compare(
    paths: Annotated[list[Path], Argument(exists=True, metavar="FILE_OR_DIR...")],
    out: Annotated[Path, Option("--out", "-o", file_okay=False, help="The folder for the matrix and the report.")],
    sheet: Annotated[Path | None, Option(exists=True, dir_okay=False, help="A sample sheet of metadata.")] = None,
    panel: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A table of channels and markers.", show_default="the folder's own"),
    ] = None,
    spec: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A JSON file with a body for POST /v1/distances.")
    ] = None,
    server: Annotated[
        str | None, Option(help="Compute on the server at this URL, with the API key in CYTODIST_KEY.")
    ] = None,
) -> None:
    """Compare files, and write distances.csv, diversity.csv, report.html and result.json."""
    from cytodist_service import compare, engines

    engine: engines.Engine = (
        engines.RemoteEngine(server, os.environ.get("CYTODIST_KEY")) if server else engines.LocalEngine()
    )
    compare.compare(paths, out, sheet, panel, spec, engine)


@app.command()
def example(folder: Annotated[Path, Argument(file_okay=False)]) -> None:
    """Write a small simulated study: FCS files and a sample sheet."""
    from cytodist.example import write_study

    write_study(folder)


def _keys(data_dir: Path | None) -> "Keys":
    from cytodist_worker.store.directory import DataDirectory
    from cytodist_worker.store.keys import Keys

    return Keys(DataDirectory(_settings(data_dir=data_dir).data_dir))


@keys.command("create")
def create_key(
    project: ProjectName = "default",
    read_only: Annotated[
        bool, Option("--read-only", help="The key can fetch, but not upload, compute or delete.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Make a new API key and print it. Keep it, because it cannot be shown again."""
    print(_keys(data_dir).create(project, read_only))


@keys.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """Print each key's id, project, access and date."""
    for key in _keys(data_dir).all():
        access = "revoked" if key.revoked else "read-only" if key.read_only else "read-write"
        print(key.id, key.project, access, datetime.fromtimestamp(key.created / 1e6, UTC).date(), sep="\t")


@keys.command("revoke")
def revoke_key(id: str, data_dir: DataDir = None) -> None:
    """Revoke an API key. This takes effect at once, and cannot be undone."""
    _keys(data_dir).revoke(id)


@keys.command("webhook-secret")
def webhook_secret(project: ProjectName = "default", data_dir: DataDir = None) -> None:
    """Print the secret that signs a project's webhooks."""
    from cytodist_worker.webhooks import secret_of

    print(secret_of(_keys(data_dir).directory, project, _settings()))


def main() -> None:
    # Tasks already spread the work over the cores, and it is unsafe to fork while these libraries have threads.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    # Make malloc keep freed blocks for reuse, because getting fresh pages takes longer than the computing done in them.
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((M_MMAP_THRESHOLD, 32 * 2**20), (M_TRIM_THRESHOLD, 64 * 2**20)):
            ctypes.CDLL(None).mallopt(option, size)
    gc.set_threshold(50_000)  # At the default threshold, garbage collection takes a fifth of the start-up time.
    try:
        app(prog_name="cytodist")
    except (CytodistError, OSError) as error:
        sys.exit(f"Error: {error}")
