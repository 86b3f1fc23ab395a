"""A stored result as a table or as a report. These parse the whole result, so a child process calls them."""

from typing import NamedTuple

from cytodist import report
from cytodist.numeric.arrays import Floats
from cytodist.results import AnalysisResult, DistancesResult
from cytodist_worker.backend import Project
from cytodist_worker.jobs import results
from cytodist_worker.records import jobs, samples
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


def report_of(project: Project, record: JobRecord) -> str:
    result = results.load(project, record)
    with project.reading() as tx:
        analysed = jobs.existing(tx, result.request.job) if isinstance(result, AnalysisResult) else None
        metadata = samples.current_metadata(tx, result.samples)
    return report.render(result, metadata, results.matrix_of(project, analysed) if analysed else None)
