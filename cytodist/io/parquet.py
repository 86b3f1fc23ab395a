"""Read the rows of a Parquet file."""

from collections.abc import Iterator

import polars as pl

from cytodist.io.grid import Batch, Grid, batch_rows, numbered
from cytodist.limits import Limits

BATCHES_PER_READ = 16
"""How many batches' worth of rows are read at once, since each read must decode the file's metadata and seek."""


def parquet_grid(data: bytes, limits: Limits) -> Grid:
    """Open a Parquet file. Booleans become 0 and 1, and whatever else is not a number becomes text."""
    scan = pl.scan_parquet(data)
    names, height = scan.collect_schema().names(), scan.select(pl.len()).collect().item()
    limits.check("max_channels", len(names), "It has {} columns")
    limits.check("max_upload_bytes", 4 * len(names) * height, "Unpacked, it has {} bytes")
    scan = scan.cast({pl.Boolean: pl.UInt8}).cast({~pl.selectors.numeric(): pl.String})

    def batches() -> Iterator[Batch]:
        step = BATCHES_PER_READ * batch_rows(len(names))
        for start in range(0, height, step):
            yield numbered(scan.slice(start, step).collect(), start + 1)

    return Grid(names, batches)
