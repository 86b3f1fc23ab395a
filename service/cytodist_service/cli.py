"""The command line. Each command imports what it needs when it runs, so that the others start quickly."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from cytodist import __version__
from cytodist.errors import CytodistError
from cytodist_service import environment, key_commands, store_commands
from cytodist_service.options import CacheUrl, DatabaseUrl, DataDir, RedisUrl, StorageUrl, settings_of
from cytodist_worker.storage.outages import OutageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(key_commands.commands, name="keys")
app.add_typer(store_commands.commands)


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
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
) -> None:
    """Run the API and its workers, with a Redis of their own unless one is given."""
    urls = {"redis_url": redis_url, "cache_url": cache_url, "database_url": database_url, "storage_url": storage_url}
    settings = settings_of(host=host, port=port, data_dir=data_dir, workers=workers, **urls)
    environment.find_writable_folders(settings.data_dir)
    from cytodist_service import server

    server.serve(settings)


@app.command()
def worker(
    redis_url: RedisUrl = None,
    data_dir: DataDir = None,
    cache_url: CacheUrl = None,
    database_url: DatabaseUrl = None,
    storage_url: StorageUrl = None,
) -> None:
    """Run one worker. Start one for each core."""
    urls = {"redis_url": redis_url, "cache_url": cache_url, "database_url": database_url, "storage_url": storage_url}
    settings = settings_of(data_dir=data_dir, **urls)
    environment.find_writable_folders(settings.data_dir)
    from cytodist_worker.worker import run_worker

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
    group: Annotated[str | None, Option(help="Also find which cells differ by this column of the sheet.")] = None,
    baseline: Annotated[str | None, Option(help="The group that the others are compared with.")] = None,
    batch: Annotated[str | None, Option(help="The column of the batch, which the tests allow for.")] = None,
    subject: Annotated[str | None, Option(help="The column of the donor, if donors have several samples.")] = None,
    server: Annotated[
        str | None, Option(help="Compute on the server at this URL, with the API key in CYTODIST_KEY.")
    ] = None,
) -> None:
    """Compare files, and write their distances, their diversity and a report. With --group, write findings too."""
    from cytodist.text.json import given
    from cytodist_service import compare, engines

    design = given(group=group, baseline=baseline, batch=batch, subject=subject)
    if design and (group is None or sheet is None):
        raise BadParameter("To test groups, give both --sheet and --group.")
    engine: engines.Engine = (
        engines.RemoteEngine(server, os.environ.get("CYTODIST_KEY")) if server else engines.LocalEngine()
    )
    compare.compare(paths, out, sheet, panel, spec, design, engine)


@app.command()
def example(folder: Annotated[Path, Argument(file_okay=False)]) -> None:
    """Write a small simulated study: FCS files and a sample sheet."""
    from cytodist.example import write_study

    write_study(folder)


def main() -> None:
    environment.use_one_native_thread()
    environment.tune_memory()
    try:
        app(prog_name="cytodist")
    except OutageError as error:
        sys.exit(f"Error: {error} {error.reason}")
    except (CytodistError, OSError) as error:
        sys.exit(f"Error: {error}")
