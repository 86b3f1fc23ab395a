"""`cytodist compare`: read files, compare their samples, and write the matrix, the findings and the reports."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from cytodist import report
from cytodist.errors import CytodistError, InputError
from cytodist.io.files import match_key, reading
from cytodist.io.sheet_matching import KnownSample, NameIndex, match_rows
from cytodist.limits import DEFAULT_LIMITS
from cytodist.results import AnyResult, ContrastResult, DistancesResult, DiversityResult
from cytodist.results.saving import replacing
from cytodist.results.tables import format_of
from cytodist.sample import Metadata
from cytodist.specs.arguments import Progress as ProgressCallback
from cytodist.specs.base import Form, parse
from cytodist.specs.jobs import ContrastSpec, DistancesSpec, DiversitySpec
from cytodist.specs.pairing import default_measures
from cytodist.specs.prepare import PanelTable
from cytodist.tables.files import write_tables
from cytodist.text.json import given
from cytodist.text.json_objects import json_object
from cytodist.text.messages import listed
from cytodist_service.engines import Engine, LoadedSample

INSTRUMENT_FILES = (".fcs", ".lmd", ".mqd")
TABLES = (".csv", ".tsv", ".xlsx", ".parquet", ".h5ad")
CONTRAST_OUTPUTS = ("findings.csv", "findings.xlsx", "findings.html", "findings.json")
OUTPUTS = ("distances.csv", "diversity.csv", "tables.xlsx", "report.html", "result.json", *CONTRAST_OUTPUTS)
FINDINGS_PRINTED = 10
USUAL_PANELS = ("panel", "markers")
USUAL_SHEETS = ("samples", "sample_sheet", "samplesheet", "metadata", *USUAL_PANELS)
"""A table with one of these names describes a folder's samples, so it is not read as a sample itself."""

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _files_in(folder: Path, others: Sequence[Path]) -> list[Path]:
    """Return a folder's instrument files, or its tables if it has no such files. Files in `others` are left out."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name[0] not in ".~")
    files = [path for path in files if path.name not in OUTPUTS and not any(map(path.samefile, others))]
    for suffixes in (INSTRUMENT_FILES, TABLES):
        found = [path for path in files if path.name.lower().removesuffix(".gz").endswith(suffixes)]
        if found := [path for path in found if suffixes != TABLES or match_key(path.name) not in USUAL_SHEETS]:
            if skipped := [path.name for path in files if path not in found]:
                console.print(f"Not read as samples: {listed(skipped)}")
            return found
    raise InputError(f"{folder} has no FCS files or tables.")


def _request(file: Path | None) -> DistancesSpec:
    """Read the request from the --spec file, if there is one. `samples` is a placeholder until they are loaded."""
    fields = json_object(file.read_bytes(), str(file)) if file else {}
    return parse(DistancesSpec, fields | {"samples": ["unknown"], "against": None})


def _panel_in(paths: Sequence[Path]) -> Path | None:
    """Find a table named `panel` or `markers` in the folders. If there are several, they must be identical."""
    files = (file for path in paths if path.is_dir() for file in sorted(path.iterdir()) if file.is_file())
    found = [file for file in files if file.suffix.lower() in TABLES and match_key(file.name) in USUAL_PANELS]
    if len({file.read_bytes() for file in found}) > 1:
        raise InputError(f"There are several panels: {listed(found)}. Choose one with --panel.")
    return found[0] if found else None


def _with_panel(spec: DistancesSpec, panel: Path) -> DistancesSpec:
    from cytodist.io.panel import panel_text, read_panel  # Polars is slow to import.
    from cytodist.io.table import read_table

    with reading(str(panel)):
        table = PanelTable(table=panel_text(read_panel(read_table(panel.read_bytes(), DEFAULT_LIMITS))))
    console.print(f"Marker names are taken from {panel}.")
    fields = spec.model_dump(exclude_unset=True)
    return parse(DistancesSpec, fields | {"prepare": spec.prepare.model_copy(update={"panel": table})})


def _apply_sheet(sheet: Path, samples: Sequence[LoadedSample], engine: Engine) -> None:
    from cytodist.io.sheet import read_sheet

    index = NameIndex(KnownSample(sample.id, sample.id, [sample.name, sample.file]) for sample in samples)
    metadata, unmatched = match_rows(read_sheet(sheet, sheet.name, DEFAULT_LIMITS), index.find)
    for sample in samples:
        if sample.id in metadata:
            engine.set_metadata(sample, metadata[sample.id])
    if rows := [f"{row.key} (line {row.line})" for row in unmatched]:
        console.print(f"Sheet rows that do not match exactly one sample: {listed(rows)}")
    if missing := [sample.name for sample in samples if sample.id not in metadata]:
        console.print(f"Samples with no row in the sheet: {listed(missing)}")


def _diversity(distances: DistancesResult, engine: Engine, progress: ProgressCallback) -> DiversityResult | None:
    """Measure diversity for a result that has none. If that cannot be done, print the reason and return None."""
    if distances.tubes:
        console.print("There is no diversity.csv, because the cells of joined tubes are not measured together.")
        return None
    recipe, request = distances.recipe, distances.request
    keeps_summary = default_measures(recipe.summary) and recipe.summary.form is not Form.EVENTS
    summary = recipe.summary if keeps_summary else None
    fields = given(samples=request.samples, prepare=recipe.prepare, summary=summary, depth=request.depth)
    try:
        return engine.diversity(parse(DiversitySpec, fields | {"seed": request.seed}), progress)
    except CytodistError as error:
        if error.status != InputError.status:
            raise
        console.print(f"There is no diversity.csv, because diversity could not be measured. {error}")
        return None


def _write(path: Path, chunks: Iterable[bytes] | None) -> None:
    """Write an output file. If `chunks` is None, delete any older file, which could be mistaken for this run's."""
    if chunks is None:
        path.unlink(missing_ok=True)
        return
    with path.open("wb") as file:
        file.writelines(chunks)


def _write_tables(path: Path, result: AnyResult, metadata: Sequence[Metadata]) -> None:
    """A workbook that would be too large is left out, with the reason."""
    try:
        with replacing(path) as file:
            write_tables(result, metadata, format_of(path), None, file)
    except InputError as error:
        path.unlink(missing_ok=True)
        console.print(f"There is no {path.name}. {error}")


def _write_contrast(out: Path, result: ContrastResult, metadata: Sequence[Metadata]) -> None:
    _write_tables(out / "findings.csv", result, metadata)
    _write_tables(out / "findings.xlsx", result, metadata)
    _write(out / "findings.html", [report.render(result, metadata).encode()])
    _write(out / "findings.json", [result.to_json()])
    console.print(result.summary)
    for number, finding in enumerate(result.findings[:FINDINGS_PRINTED], 1):
        console.print(f"{number}. {finding['description']}")
    console.print(f"See {out / 'findings.html'}")


def compare(
    paths: Sequence[Path],
    out: Path,
    sheet: Path | None,
    panel: Path | None,
    spec_file: Path | None,
    design: Mapping[str, object],
    engine: Engine,
) -> None:
    """Write the files that `OUTPUTS` names. `design` holds the fields of a contrast, and is empty for none."""
    spec = _request(spec_file)
    if panel := panel or (None if spec.reference or spec.prepare.panel else _panel_in(paths)):
        spec = _with_panel(spec, panel)
    others = [path for path in (sheet, panel) if path]
    files = [file for path in paths for file in (_files_in(path, others) if path.is_dir() else [path])]
    out.mkdir(parents=True, exist_ok=True)
    with Progress(console=console) as progress:

        def bar(description: str) -> ProgressCallback:
            task = progress.add_task(description)
            return lambda done, total: progress.update(task, completed=done, total=total)

        loaded = progress.track(engine.load(files), len(files), description="Reading")
        samples = [sample for of_one_file in loaded for sample in of_one_file]
        if sheet:
            _apply_sheet(sheet, samples, engine)
        spec, contrast = spec.model_copy(update={"samples": [sample.id for sample in samples]}), None
        if design:  # This goes first, so that a design that cannot be tested is refused at once.
            fields = {"samples": spec.samples, "prepare": spec.prepare, **design}
            contrast = engine.contrast(parse(ContrastSpec, fields), bar("Testing"))
        result = engine.distances(spec, bar("Comparing"))
        diversity = result if result.diversity else _diversity(result, engine, bar("Diversity"))
    metadata = {sample.id: sample.metadata for sample in samples}
    _write(out / "distances.csv", result.to_text())
    _write(out / "diversity.csv", diversity.to_text(part="diversity") if diversity else None)
    of_rows = [metadata[id] for id in result.samples]
    _write_tables(out / "tables.xlsx", result, of_rows)
    _write(out / "report.html", [report.render(result, of_rows).encode()])
    _write(out / "result.json", [result.to_json()])
    for message in dict.fromkeys(
        own["message"] for own in (*result.warnings, *(contrast.warnings if contrast else ()))
    ):
        console.print(f"Warning: {message}")
    console.print(f"Compared {len(result.names)} samples on {len(result.channels)} channels. See {out / 'report.html'}")
    if contrast:
        _write_contrast(out, contrast, [metadata[id] for id in contrast.samples])
