"""Jobs, their results and their reports."""

from collections.abc import AsyncIterator, Callable
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from cytodist import report
from cytodist.errors import InputError, NotFoundError, UnavailableError
from cytodist.results.events import SUFFIXES, EventFormat
from cytodist.results.tables import LabelledTable, TableFormat
from cytodist.specs.base import Spec
from cytodist_service import exports
from cytodist_service.delegation import Delegate
from cytodist_service.dependencies import OwnProject, Paging, TheDelegate, TheWatcher, Wait, metadata_in_query, router
from cytodist_service.replies import JSON, chunked, file_chunks, job_response
from cytodist_service.views import Job, JobResult, microseconds_of
from cytodist_worker.backend import Project
from cytodist_worker.changes import deleting
from cytodist_worker.jobs import results
from cytodist_worker.records import jobs
from cytodist_worker.records.jobs import JobFilter, JobRecord, JobState, Status
from cytodist_worker.records.listing import cursor_before, metadata_filters
from cytodist_worker.storage.blobs import npy_header

routes = router("jobs")
PlainFormat = Literal["csv", "tsv", "npy"]
KINDS_WITH_A_PLAIN_TABLE = ("distances", "diversity", "analysis")
MEDIA_TYPES = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "npy": "application/octet-stream",
    "parquet": "application/vnd.apache.parquet",
    "h5ad": "application/x-hdf5",
    "fcs": "application/zip",
}
PAGE_HEADERS = {"Content-Security-Policy": report.POLICY}
KEEP_ALIVE_SECONDS = 15


class JobQuery(Paging):
    kind: str | None = None
    status: Status | None = None
    name: str | None = None
    sample: str | None = Field(None, description="The id of a sample that the job names")
    created_before: datetime | None = None
    metadata: str | None = Field(None, description="A JSON object of the job's own keys and values that must all match")


class ResultQuery(Spec):
    format: Literal["json", TableFormat, "npy", EventFormat] = "json"
    table: str | None = Field(None, description="For csv, tsv and xlsx, one of the names in `/v1/jobs/{id}/tables`")


class TableNames(BaseModel):
    tables: list[str]


class JobPage(BaseModel):
    jobs: list[Job]
    next_cursor: str | None


def stored_job(project: Project, id: str) -> JobRecord:
    with project.reading() as tx:
        return jobs.get(tx, id)


@routes.get("/v1/jobs")
def list_jobs(query: Annotated[JobQuery, Query()], project: OwnProject) -> JobPage:
    """List jobs, newest first and without their results."""
    terms = set(query.model_dump(include={"kind", "name"}, exclude_none=True).items())
    terms |= metadata_filters(metadata_in_query(query.metadata))
    page = query.page(newest_first=True)
    if query.created_before and page.cursor is None:  # A later page's cursor is before that time already.
        page = page._replace(cursor=cursor_before(microseconds_of(query.created_before)))
    with project.reading() as tx:
        found = jobs.find(tx, JobFilter(terms, [query.status] if query.status else [], query.sample), page)
    records, cursor = query.cut(found, lambda record: record)
    return JobPage(jobs=[Job.of(record, project.settings) for record in records], next_cursor=cursor)


@routes.get("/", response_class=HTMLResponse)
def recent_jobs(project: OwnProject) -> Response:
    """Show recent jobs to a person."""
    recent, prefix = list_jobs(JobQuery(limit=50), project).jobs, project.settings.root_path
    page = report.pages.get_template("jobs.html").render(
        title="cytodist", jobs=recent, root=f"{prefix}/" if prefix else ""
    )
    return HTMLResponse(page, headers=PAGE_HEADERS)


@routes.get("/v1/jobs/{id}", response_model=Job)
async def get_job(id: str, project: OwnProject, watcher: TheWatcher, wait: Wait) -> Response:
    """Get a job, with its result once it has succeeded."""
    if wait and not (await run_in_threadpool(stored_job, project, id)).has_ended:
        await watcher.wait_for_end(id, wait)
    return await run_in_threadpool(lambda: job_response(project, stored_job(project, id)))


@routes.post("/v1/jobs/{id}/cancel")
def cancel_job(id: str, project: OwnProject) -> Job:
    """Stop a job. One that has ended stays as it is."""
    return Job.of(deleting.cancel_job(project, id), project.settings)


@routes.delete("/v1/jobs/{id}", status_code=204)
def delete_job(id: str, project: OwnProject) -> None:
    """Stop a job if it is running, and remove it with its result."""
    deleting.delete_job(project, id)


@routes.get("/v1/jobs/{id}/events", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def job_events(id: str, project: OwnProject, watcher: TheWatcher) -> Response:
    """Stream the job without its result, as server-sent events, each time it changes and until it ends."""

    async def events(record: JobRecord) -> AsyncIterator[bytes]:
        while True:
            yield format_sse_event(data_str=Job.of(record, project.settings).model_dump_json())
            if record.has_ended or watcher.is_stopping():
                return
            await watcher.wait(id, KEEP_ALIVE_SECONDS, JobState(record.status, record.done).__ne__)
            try:
                record = await run_in_threadpool(stored_job, project, id)
            except UnavailableError:
                continue
            except NotFoundError:
                return

    first = await run_in_threadpool(stored_job, project, id)
    return EventSourceResponse(events(first), headers={"X-Accel-Buffering": "no"})


def _table_response(project: Project, record: JobRecord, table: exports.ResultTable, format: PlainFormat) -> Response:
    values = results.matrix_of(project, record) if table.values is None else table.values
    assert values is not None
    if format == "npy":
        chunks = chain([npy_header(values.dtype, values.shape)], (row.tobytes() for row in values))
    else:
        chunks = chain(
            LabelledTable(table.row_names, table.column_names, values).lines("," if format == "csv" else "\t")
        )
    headers = {"Content-Disposition": f'attachment; filename="{record.id}.{format}"'}
    return chunked(chunks, MEDIA_TYPES[format], headers=headers)


async def _file_response(
    project: Project, name: str, format: str, write: Callable[[Path], None], delegate: Delegate
) -> Response:
    """The file is removed as soon as it is open, so that nothing is left of it however the download ends."""
    with project.store.scratch.folder() as folder:
        path = folder / name
        await delegate.run(project, partial(write, path))
        headers = {
            "Content-Disposition": f'attachment; filename="{path.name}"',
            "Content-Length": str(path.stat().st_size),
        }
        return StreamingResponse(file_chunks(path.open("rb")), headers=headers, media_type=MEDIA_TYPES[format])


@routes.get(
    "/v1/jobs/{id}/result",
    response_model=JobResult,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
async def get_result(
    id: str, query: Annotated[ResultQuery, Query()], project: OwnProject, delegate: TheDelegate
) -> Response:
    """Get a result whole as JSON, or its tables.

    xlsx gives every table, and `table` picks one. Those have the samples' metadata as it is now. Without `table`, csv,
    tsv and npy give the plain matrix, diversities or coordinates. For other jobs, csv and tsv give the first table.

    A preparation's events come as parquet, as h5ad, or as fcs, which is a zip archive with a file for each sample.
    """
    record, format = await run_in_threadpool(stored_job, project, id), query.format
    is_plain = query.table is None and record.kind in KINDS_WITH_A_PLAIN_TABLE
    if format == "xlsx" or (format in ("csv", "tsv") and not is_plain):
        write = partial(exports.write_tables, project, record, format, query.table)
        return await _file_response(project, f"{record.id}.{format}", format, write, delegate)
    if query.table is not None:
        raise InputError("`table` needs the format csv, tsv or xlsx.")
    if format == "json":
        return await run_in_threadpool(lambda: chunked(results.as_json(project, record), JSON))
    if format in ("parquet", "h5ad", "fcs"):
        write = partial(exports.write_prepared_events, project, record, format)
        return await _file_response(project, f"{record.id}{SUFFIXES[format]}", format, write, delegate)
    table = await delegate.run(project, partial(exports.table_of, project, record))
    return await run_in_threadpool(_table_response, project, record, table, format)


@routes.get("/v1/jobs/{id}/tables")
async def list_tables(id: str, project: OwnProject, delegate: TheDelegate) -> TableNames:
    """List the names of a result's tables."""
    record = await run_in_threadpool(stored_job, project, id)
    return TableNames(tables=await delegate.run(project, partial(exports.table_names, project, record)))


@routes.get("/v1/jobs/{id}/report", response_class=HTMLResponse)
async def get_report(id: str, project: OwnProject, delegate: TheDelegate) -> Response:
    """Get a result as one self-contained page, with the samples' metadata as it is now."""
    record = await run_in_threadpool(stored_job, project, id)
    return HTMLResponse(await delegate.run(project, partial(exports.report_of, project, record)), headers=PAGE_HEADERS)
