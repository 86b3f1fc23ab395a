"""`cytodist compare`: files in, matrix and report out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from cytodist import report
from cytodist.bundle import to_json
from cytodist.errors import CytodistError, InputError
from cytodist.io.files import match_key, reading
from cytodist.limits import DEFAULT_LIMITS
from cytodist.pipeline.local import cores
from cytodist.results import Result
from cytodist.specs.base import json_object, parse
from cytodist.specs.jobs import DistancesSpec
from cytodist.specs.pairing import default_measures
from cytodist.text.messages import listed
from cytodist_service.engines import Engine, Entry

INSTRUMENT_FILES = (".fcs", ".lmd", ".mqd")
TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
OUTPUTS = ("distances.csv", "diversity.csv", "report.html", "result.json")
USUAL_PANELS = ("panel", "markers")
USUAL_SHEETS = ("samples", "sample_sheet", "samplesheet", "metadata", *USUAL_PANELS)
"""Tables by these names describe a folder's samples, and are not among them."""

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _files_in(folder: Path, others: Sequence[Path]) -> list[Path]:
    """Return a folder's instrument files or, if it has none, its tables, but none of `others`."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] not in ".~")
    files = [path for path in files if path.name not in OUTPUTS and not any(map(path.samefile, others))]
    for suffixes in (INSTRUMENT_FILES, TABLES):
        found = [path for path in files if path.name.lower().removesuffix(".gz").endswith(suffixes)]
        if found := [path for path in found if suffixes != TABLES or match_key(path.name) not in USUAL_SHEETS]:
            if skipped := [path.name for path in files if path not in found]:
                console.print(f"Not read as samples: {listed(skipped)}")
            return found
    raise InputError(f"{folder} has no FCS files or tables.")


def _request(spec: Path | None) -> dict[str, Any]:
    fields = json_object(spec.read_bytes(), str(spec)) if spec else {}
    return {name: value for name, value in fields.items() if name not in ("samples", "against")}


def _panel_in(paths: Sequence[Path]) -> Path | None:
    """Find a table named `panel` or `markers` in the folders. Several must say the same."""
    files = (file for path in paths if path.is_dir() for file in sorted(path.iterdir()) if file.is_file())
    found = [file for file in files if file.suffix.lower() in TABLES and match_key(file.name) in USUAL_PANELS]
    if len({file.read_bytes() for file in found}) > 1:
        raise InputError(f"There are several panels: {listed(found)}. Choose one with --panel.")
    return found[0] if found else None


def _with_panel(fields: dict[str, Any], panel: Path) -> dict[str, Any]:
    from cytodist.io.panel import panel_text, read_panel
    from cytodist.io.table import read_table

    with reading(str(panel)):
        text = panel_text(read_panel(read_table(panel.read_bytes(), DEFAULT_LIMITS)))
    console.print(f"Markers are as {panel} names them.")
    return fields | {"prepare": fields.get("prepare", {}) | {"panel": {"table": text}}}


def _apply_sheet(sheet: Path, entries: Sequence[Entry], engine: Engine) -> None:
    from cytodist.io.sheet import match_rows, read_sheet

    known: dict[str, dict[str, str]] = defaultdict(dict)
    for place, entry in enumerate(entries):
        for name in (entry.name, entry.file):
            known[match_key(name)][str(place)] = str(place)
    metadata, unmatched = match_rows(read_sheet(sheet, sheet.name, DEFAULT_LIMITS), lambda text: known[match_key(text)])
    for found, values in metadata.items():
        engine.set_metadata(entries[int(found)], values)
    if unmatched:
        console.print(
            f"Sheet rows that fit no one sample: {listed(f'{row.key} (line {row.line})' for row in unmatched)}"
        )
    if missing := [entry.name for place, entry in enumerate(entries) if str(place) not in metadata]:
        console.print(f"Samples with no row in the sheet: {listed(missing)}")


def _loaded(files: list[Path], engine: Engine, progress: Progress) -> Iterator[Entry]:
    pool = ThreadPoolExecutor(cores())
    try:
        for entries in progress.track(pool.map(engine.load, files), len(files), description="Reading"):
            yield from entries
    finally:
        pool.shutdown(cancel_futures=True)


def _diversity(
    distances: Result, samples: list[Any], engine: Engine, progress: Callable[[int, int], None]
) -> Result | None:
    """Measure diversity for a matrix that came without it. Where that cannot be done, say so and go on."""
    used = distances.get("frozen") or distances["spec"]
    if "tubes" in distances:
        console.print("There is no diversity.csv, because the cells of joined tubes are not measured together.")
        return None
    summary = parse(DistancesSpec, {"samples": ["any"], "summary": used["summary"]}).summary
    fields = {"summary": used["summary"]} if default_measures(summary) and summary.form != "events" else {}
    fields |= {name: distances["spec"][name] for name in ("depth", "seed")}
    try:
        return engine.diversity(samples, progress=progress, prepare=used["prepare"], **fields)
    except CytodistError as error:
        if error.status != InputError.status:
            raise
        console.print(f"There is no diversity.csv, because diversity could not be measured. {error}")
        return None


def compare(
    paths: Sequence[Path], out: Path, sheet: Path | None, panel: Path | None, spec: Path | None, engine: Engine
) -> None:
    """Write distances.csv, diversity.csv, report.html and result.json."""
    fields = _request(spec)
    asked = parse(DistancesSpec, fields | {"samples": ["any"]})
    if panel := panel or (None if asked.reference or asked.prepare.panel else _panel_in(paths)):
        fields = _with_panel(fields, panel)
    others = [path for path in (sheet, panel) if path]
    files = [file for path in paths for file in (_files_in(path, others) if path.is_dir() else [path])]
    out.mkdir(parents=True, exist_ok=True)
    with Progress(console=console) as progress:

        def bar(description: str) -> Callable[[int, int], None]:
            task = progress.add_task(description)
            return lambda done, total: progress.update(task, completed=done, total=total)

        entries = list(_loaded(files, engine, progress))
        if sheet:
            _apply_sheet(sheet, entries, engine)
        samples = [entry.handle for entry in entries]
        result = engine.distances(samples, progress=bar("Comparing"), **engine.with_gate_files(fields))
        diversity = result if "diversity" in result else _diversity(result, samples, engine, bar("Diversity"))
    metadata = {entry.name: entry.metadata for entry in entries}
    page = report.render("distances", result, [metadata.get(name, {}) for name in result["names"]])
    diversities = diversity.to_text(part="diversity") if diversity else None
    texts = (result.to_text(), diversities, [page.encode()], [to_json(result)])
    for name, chunks in zip(OUTPUTS, texts, strict=True):
        if chunks is None:
            (out / name).unlink(missing_ok=True)  # One of an earlier run would pass for this run's.
            continue
        with (out / name).open("wb") as file:
            file.writelines(chunks)
    for warning in result["warnings"]:
        console.print(f"Warning: {warning['message']}")
    console.print(
        f"Compared {len(result['names'])} samples on {len(result['channels'])} channels. See {out / 'report.html'}"
    )
