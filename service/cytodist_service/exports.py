"""A stored result as a table, a file of events or a report. These take time, so a child process calls them."""

from pathlib import Path
from typing import NamedTuple

from cytodist import report
from cytodist.errors import InputError
from cytodist.export import write_events
from cytodist.export.events import PreparedEvents
from cytodist.numeric.arrays import Floats
from cytodist.results import AnalysisResult, DistancesResult, PreparationResult, Result
from cytodist.results.events import EventFormat
from cytodist.results.tables import TableFormat
from cytodist.sample import Metadata
from cytodist.tables import files
from cytodist_worker.backend import Project
from cytodist_worker.jobs import results
from cytodist_worker.records import audit, jobs, samples
from cytodist_worker.records.jobs import JobRecord


class ResultTable(NamedTuple):
    row_names: list[str]
    column_names: list[str]
    values: Floats | None
    """None for a matrix, which the API maps from its blob."""


def table_of(project: Project, record: JobRecord) -> ResultTable:
    result = results.load(project, record)
    table = result.table()
    return ResultTable(
        table.row_names, table.column_names, None if isinstance(result, DistancesResult) else table.values
    )


def _metadata_of(project: Project, result: Result) -> list[Metadata]:
    with project.reading() as tx:
        return samples.current_metadata(tx, result.samples)


def table_names(project: Project, record: JobRecord) -> list[str]:
    return list(files.tables_of(results.load(project, record)))


def write_tables(project: Project, record: JobRecord, format: TableFormat, name: str | None, path: Path) -> None:
    result = results.load(project, record)
    with path.open("wb") as file:
        files.write_tables(result, _metadata_of(project, result), format, name, file)


def report_of(project: Project, record: JobRecord) -> str:
    result = results.load(project, record)
    with project.reading() as tx:
        analysed = jobs.existing(tx, result.request.job) if isinstance(result, AnalysisResult) else None
    return report.render(
        result, _metadata_of(project, result), results.matrix_of(project, analysed) if analysed else None
    )


def write_prepared_events(project: Project, record: JobRecord, format: EventFormat, path: Path) -> None:
    """Write a preparation's events to a file. The audit log notes who took them."""
    result = results.load(project, record)
    if not isinstance(result, PreparationResult):
        raise InputError(f"Only a job of /v1/preparations has events to give as {format}. This is a {result.kind} job.")
    with results.prepared_rows(project, record) as read, path.open("w+b") as file:
        write_events(PreparedEvents(result, read, _metadata_of(project, result)), format, file)
    with project.writing() as tx:
        audit.log(tx, "job.download", record.id)
