"""Save a result's tables for a spreadsheet or a statistics program."""

from os import PathLike
from pathlib import Path

from cytodist.errors import InputError
from cytodist.pipeline.identity import MetadataSource, metadata_by_id
from cytodist.pipeline.local_results import kept_samples
from cytodist.results import AnyResult, Result
from cytodist.results.saving import replacing
from cytodist.results.tables import format_of
from cytodist.tables.files import write_tables


def save_tables(
    result: AnyResult, path: str | PathLike[str], samples: MetadataSource = (), *, table: str | None = None
) -> None:
    """Save a result's tables as an Excel workbook, or one of them as CSV or TSV.

    Parameters
    ----------
    result : Result
        The result of any job.
    path : str or path
        Its ending gives the format: `.xlsx`, `.csv` or `.tsv`.
    samples : iterable of Sample, optional
        The result's samples, or their metadata as `analyse` takes it. Each table of samples gets a column for each key.
    table : str, optional
        The one table to save, by the name of its sheet in the workbook. A text file gets the first by default.

    Examples
    --------
    >>> import cytodist
    >>> tubes = [cytodist.read(f"healthy_{k}.fcs", metadata={"day": k})[0] for k in (1, 2)]
    >>> cytodist.save_tables(cytodist.distances(tubes), "matrix.csv", tubes, table="matrix")
    >>> with open("matrix.csv") as file:
    ...     file.readline().strip()
    'Sample,day,healthy_1,healthy_2'
    """
    if not isinstance(result, Result):
        raise InputError(f"Only the result of a job has tables, but this is a {type(result).__name__}.")
    format = format_of(path := Path(path))
    metadata = metadata_by_id(result, kept_samples(result), samples)
    with replacing(path) as file:
        write_tables(result, [metadata[id] for id in result.samples], format, table, file)
